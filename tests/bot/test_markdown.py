"""The text of a pull request."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gradfix._bot.markers import read_marker
from gradfix._report.markdown import render_markdown
from gradfix._results import FileChange, Finding, Fix, Place, Result, Skipped
from gradfix._rules.catalog import NAMES

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"`\\*_~|$&!#@:[]()<> \n\r\t\x1b\u202e\u2028",
    *["```", "@lab", "#1", "Fixes #1", "closes o/r#2", "GH-1", "<b>", "&#64;lab", "[a](b)", "a"],
    *["https://a.test", "www.a.test", ":tada:", "\n/close", "\n::error::", "##[error]", "\n# "],
    "\n<!-- gradfix:v1 text= fixes=1 -->\n",
]


def place(path="train.py", message="", cell=None):
    return Place(path=path, line=3, column=1, end_line=3, end_column=2, message=message, cell=cell)


def finding(text=None, **fields):
    before = f"D(fake)\n{text or 'step()'}\n".encode()
    after = before.replace(b"(fake)", b"(fake.detach())", 1)
    change = FileChange(
        path=text or "train.py", location=Path("/train.py"), before=before, after=after
    )
    fix = Fix(
        safety="safe",
        description=text or "Detach `fake`",
        diff="",
        effect=text or "It raises without.",
        changes=(change,),
    )
    usual = Finding(
        id="1",
        code="GF101",
        rule="missing-detach",
        severity="error",
        message=text or "this loss runs into `G`",
        place=place(change.path),
        related=(place(change.path, text or "`G` builds a graph"),),
        raises=text or "RuntimeError: twice",
        fix=fix,
        included=True,
    )
    return replace(usual, **fields)


def result(*findings, skipped=()):
    changes = {change for each in findings if each.included for change in each.fix.changes}
    return Result(findings=findings, changes=tuple(changes), skipped=skipped, files_checked=2)


def test_the_whole_text():
    fix, left = finding().fix, {"included": False}
    unsafe = replace(fix, safety="unsafe", effect="Its numbers change.")
    whole = result(
        finding(),
        finding(fix=unsafe, place=place("a.ipynb", cell=2), **left),
        finding(fix=None, advice="Step later.", **left),
        finding(id="2", **left),
        skipped=(Skipped(path="old.py", reason="Python 2"),),
    )
    assert (
        render_markdown(whole, declined={"2"})
        == """\
gradfix repairs 1 autograd mistake in 1 file, and leaves 3 for you to judge. \
**As it stands, training crashes.** 3 causes of that will remain. No backward pass is in sight.

## Fixes

### 1. GF101 missing-detach in `train.py:3`

**What went wrong:** this loss runs into `G`

1. `train.py:3`: `G` builds a graph

**PyTorch raises:** RuntimeError: twice

**The repair:** Detach `fake`

**Why it works:** The backward pass now stops at the cut, and leaves the other network's graph \
alone.

**Effect on training:** It raises without.

```diff
@@ -1,2 +1,2 @@
-D(fake)
+D(fake.detach())
 step()
```

## Found and left

- `a.ipynb:cell 2:3` GF101 missing-detach: this loss runs into `G`
  - With `--unsafe-fixes`: Detach `fake` (Its numbers change.)

- `train.py:3` GF101 missing-detach: this loss runs into `G`
  - Advice: Step later.

- `train.py:3` GF101 missing-detach: this loss runs into `G`
  - Its fix was in a pull request that was closed, so it is not proposed again.

## Not analysed

- `old.py`: Python 2
"""
    )


@pytest.mark.parametrize("code", NAMES)
def test_every_rule_says_why_its_repair_works(code):
    assert "**Why it works:**" in render_markdown(result(finding(code=code)))


def test_nothing_found():
    assert (
        render_markdown(result())
        == "gradfix found nothing in 2 files. No backward pass is in sight.\n"
    )


def structure(markdown):
    tokens = PARSER.parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    markup = [token.type for token in inline if token.type not in ("text", "code_inline")]
    prose = "\n".join(token.content for token in inline if token.type == "text")
    return [token.type for token in tokens], markup, prose


@settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip))
@example("".join(PIECES))
@example("`a` @lab `")
def test_the_repositorys_text_stays_text(text):
    def rendered(text):
        left = finding(text, included=False, fix=None, advice=text)
        return render_markdown(
            result(finding(text), left, skipped=(Skipped(path=text, reason=text),))
        )

    markdown = rendered(text)
    *shape, prose = structure(markdown)
    assert shape == list(structure(rendered("plain"))[:2])
    assert not re.search(r"[@#!~$&]\w|GH-\d|://|www\.|:\w+:", prose)
    assert not re.search(r"(?im)(fixes|closes) \S*#\d|^/|^\s*::|##\[|[\r\x1b\u202e]", markdown)
    assert read_marker(markdown) is None


@pytest.mark.parametrize(
    ("limit", "entries", "missing"),
    [(18_000, 50, "the diffs are"), (2_050, 4, "the diffs and the remaining entries are")],
)
def test_a_cut_drops_diffs_first_and_whole_entries_then(limit, entries, missing):
    text = render_markdown(result(*(finding(id=str(n)) for n in range(50))), limit=limit)
    assert len(text.encode()) <= limit
    assert text.count("###") == text.count("**Effect on training:**") == entries
    assert "```" not in text
    assert f"cut to fit the forge's limit:** {missing} left out" in text


def test_a_text_that_just_fits_is_whole():
    text = render_markdown(result(finding("é")))
    assert render_markdown(result(finding("é")), limit=len(text.encode())) == text
    assert "cut" in render_markdown(result(finding("é")), limit=len(text.encode()) - 1)
