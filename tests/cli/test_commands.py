"""The commands, on results built by hand."""

import io
import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from gradfix._cli import main, progress
from gradfix._engine.options import Options
from gradfix._results import FileChange, Finding, Fix, GradfixError, Note, Place, Result, Skipped
from gradfix._version import __version__

BEFORE = b"# coding: latin-1\r\nD(fake)  # \xe9\x1b\r\n"
AFTER = BEFORE.replace(b"fake", b"fake.detach()")
PATCH = (
    b"--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n # coding: latin-1\r\n"
    b"-D(fake)  # \xe9\x1b\r\n+D(fake.detach())  # \xe9\x1b\r\n"
)


class Engine:
    result = Result(files_checked=1)
    error = None

    def run(self, *arguments):
        *self.input, self.options = arguments
        if self.options.on_progress:
            self.options.on_progress(1, 2)
        if self.error:
            raise self.error
        return self.result

    run_source = run

    def finds(self, *findings):
        changes = tuple(c for f in findings if f.included for c in f.fix.changes)
        self.result = Result(findings=findings, changes=changes, files_checked=1)


@pytest.fixture(autouse=True)
def engine(monkeypatch, tmp_path):
    engine = Engine()
    monkeypatch.setitem(sys.modules, "gradfix._engine.pipeline", engine)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    for name in ("NO_COLOR", "GRADFIX_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    return engine


@pytest.fixture
def gradfix(monkeypatch):
    def run(*arguments, stdin=b"", terminal=False, encoding="utf-8"):
        class Stream(io.TextIOWrapper):
            def isatty(self):
                return terminal

        streams = [Stream(io.BytesIO(data), encoding) for data in (stdin, b"", b"")]
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            for name, stream in zip(("stdin", "stdout", "stderr"), streams, strict=True):
                patch.setattr(sys, name, stream)
            main(arguments)
        out, err = (stream.buffer.getvalue() for stream in streams[1:])
        return SimpleNamespace(status=ending.value.code, out=out, err=err.decode(encoding))

    return run


def finding(name="a.py", safety="safe", requires=()):
    Path(name).write_bytes(BEFORE)
    change = FileChange(path=name, location=Path(name).absolute(), before=BEFORE, after=AFTER)
    words = {"description": "Detach it", "diff": "", "effect": "The numbers change."}
    return Finding(
        id=name,
        code="GF101",
        rule="missing-detach",
        severity="error",
        message="G is not trained",
        place=Place(path=name, line=2, column=3, end_line=2, end_column=7, excerpt="D(fake)  # é"),
        fix=Fix(safety=safety, changes=(change,), requires=requires, **words),
        included=safety == "safe",
    )


@pytest.mark.parametrize("command", ["check", "diff", "apply"])
def test_nothing_found(gradfix, engine, command):
    done = gradfix(command)
    assert done.status == 0
    assert "Nothing found in 1 file." in (done.out.decode() if command == "check" else done.err)
    assert (engine.input, engine.options) == ([[Path()]], Options())


def test_options_reach_the_engine(gradfix, engine):
    rules = ["--select", "GF101,stale-output", "--select", "GF2", "--ignore", "GF104"]
    gradfix("check", "a", "b", *rules, "--no-unsafe-fixes", "--workers", "3")
    assert engine.input == [[Path("a"), Path("b")]]
    assert engine.options == Options(
        select=("GF101", "stale-output", "GF2"), ignore=("GF104",), unsafe_fixes=False, workers=3
    )


def test_check(gradfix, engine):
    engine.finds(finding(), finding("b.py", "unsafe"))
    done = gradfix("check", encoding="ascii")
    assert done.status == 1
    assert b" 2 | D(fake)  # \\xe9\n" in done.out
    assert done.out.endswith(
        b"Found 2 errors in 1 file. `gradfix apply` fixes 1. 1 can be fixed with --unsafe-fixes."
        b" No backward pass is in sight.\n"
    )
    assert len(json.loads(gradfix("check", "--output-format", "json").out)["findings"]) == 2
    assert Path("a.py").read_bytes() == BEFORE


@pytest.mark.parametrize("command", [["diff"], ["apply", "--dry-run"]])
def test_diff_prints_only_the_patch(gradfix, engine, command):
    engine.finds(finding())
    done = gradfix(*command)
    assert (done.status, done.out) == (1, PATCH)
    assert done.err == (
        "would fix a.py:2:3: GF101 missing-detach: G is not trained\n    Detach it\n"
        "Would fix 1 finding in 1 file; none left. No backward pass is in sight.\n"
    )
    assert Path("a.py").read_bytes() == BEFORE


def test_an_unsafe_fix_is_no_change_but_is_left(gradfix, engine):
    engine.finds(finding(safety="unsafe"))
    assert gradfix("diff").status == 0
    done = gradfix("apply")
    assert (done.status, done.out) == (1, b"")
    assert "with --unsafe-fixes: Detach it\n    The numbers change." in done.err


def test_apply(gradfix, engine):
    engine.finds(finding())
    done = gradfix("apply")
    assert (done.status, done.out) == (0, PATCH)
    assert done.err.endswith(
        "Fixed 1 finding in 1 file; none left. No backward pass is in sight.\n"
    )
    assert Path("a.py").read_bytes() == AFTER


def test_apply_leaves_a_stale_file_and_what_depends_on_it(gradfix, engine):
    engine.finds(finding(), finding("b.py"), finding("c.py", requires=("b.py",)))
    Path("b.py").write_text("edited")
    done = gradfix("apply")
    assert (done.status, done.out) == (2, PATCH)
    assert [Path(f"{name}.py").read_bytes() for name in "abc"] == [AFTER, b"edited", BEFORE]
    assert "could not fix b.py: it changed since it was read" in done.err
    assert "Fixed 1 finding in 1 file; 2 left." in done.err


def test_apply_on_standard_input_prints_the_source(gradfix, engine):
    assert gradfix("apply", "-", stdin=BEFORE).out == BEFORE
    engine.finds(finding())
    assert gradfix("apply", "-", "--stdin-filename", "a.py", stdin=BEFORE).out == AFTER
    assert engine.input == [BEFORE, "a.py"]
    assert Path("a.py").read_bytes() == BEFORE


def test_a_terminal_gets_colour_and_no_control_characters(gradfix, engine, monkeypatch):
    engine.finds(finding())
    assert "\x1b[31m-D(fake)  # é\\x1b\x1b[0m\n" in gradfix("diff", terminal=True).out.decode()
    monkeypatch.setenv("NO_COLOR", "1")
    done = gradfix("diff", terminal=True)
    assert "\x1b" not in done.out.decode() + done.err


def test_progress_shows_on_a_terminal_after_a_while(gradfix, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 3600)
    assert gradfix("check", terminal=True).err == ""
    monkeypatch.setattr(progress, "_DELAY", 0)
    assert gradfix("check").err == ""
    assert gradfix("check", terminal=True).err == f"\r\x1b[K1/2 [{'#' * 15:30}]\r\x1b[K"


@pytest.mark.parametrize("command", ["check", "diff", "apply"])
@pytest.mark.parametrize(("failure", "status"), [(False, 0), (True, 2)])
def test_a_skipped_file_is_named(gradfix, engine, command, failure, status):
    engine.result = Result(skipped=(Skipped(path="old.py", reason="Python 2", failure=failure),))
    done = gradfix(command)
    assert done.status == status
    assert "old.py: Python 2" in done.err


def test_notes_need_verbose(gradfix, engine):
    engine.result = replace(engine.result, notes=(Note(place=finding().place, message="escapes"),))
    assert gradfix("check").err == ""
    assert gradfix("check", "--verbose").err == "note a.py:2:3: escapes\n"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (GradfixError("no such rule"), 2, "error: no such rule\n"),
        (EOFError("a worker died"), 2, "error: internal error: EOFError: a worker died"),
        (KeyboardInterrupt(), 130, "error: interrupted\n"),
    ],
)
def test_failures_end_in_one_line(gradfix, engine, error, status, message):
    engine.error = error
    done = gradfix("check")
    assert (done.status, done.out, done.err.count("\n")) == (status, b"", 1)
    assert done.err.startswith(message)


@pytest.mark.parametrize(
    "arguments",
    [
        ["mend"],
        ["apply", ""],
        ["check", "-", "a.py"],
        ["check", "--stdin-filename", "a.py"],
        ["check", "--select", ","],
        ["check", "--workers", "0"],
        ["check", "--workers", "many"],
        ["check", "--output-format", "xml"],
    ],
)
def test_a_wrong_call(gradfix, arguments):
    done = gradfix(*arguments)
    assert (done.status, done.out) == (2, b"")
    assert "error" in done.err.lower()


def test_version(gradfix):
    done = gradfix("--version")
    assert (done.status, done.out.decode()) == (0, f"gradfix {__version__}\n")


def test_explain(gradfix, monkeypatch):
    rule = SimpleNamespace(
        code="GF101", name="missing-detach", summary="Short.", explanation="Long.\n\n    + x\n"
    )
    monkeypatch.setitem(sys.modules, "gradfix._rules.catalog", SimpleNamespace(RULES=(rule,)))
    assert gradfix("explain").out == b"GF101  missing-detach  Short.\n"
    assert (
        gradfix("explain", "gf101").out == b"GF101 missing-detach\n\nShort.\n\nLong.\n\n    + x\n"
    )
    done = gradfix("explain", "detach")
    assert done.status == 2
    assert "did you mean `missing-detach`?" in done.err
