"""Files as people save them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from run.programs import GAN, NETWORKS

from gradfix import fix_source

EXPORTS = Path(__file__).parents[2] / "fixtures/faults/exports"
EDITS = [
    (b"generator.forward(", b"generator("),
    (b"discriminator(fake), zeros", b"discriminator(fake.detach()), zeros"),
    (b"retain_graph=True", b""),
    (b"async=", b"non_blocking="),
]


@pytest.mark.parametrize("export", sorted(EXPORTS.iterdir()), ids=lambda path: path.name)
def test_an_export_is_repaired_and_keeps_its_other_bytes(export, gradfix, tmp_path):
    shutil.copy(export, tmp_path)
    assert gradfix("apply", export.name).status == 0
    wanted = export.read_bytes()
    for old, new in EDITS:
        wanted = wanted.replace(old, new)
    assert (tmp_path / export.name).read_bytes() == wanted


def prompted(code):
    return "".join(
        f"{'...' if line[0] == ' ' else '>>>'} {line}"
        for line in code.splitlines(True)
        if line.strip()
    )


def test_a_moved_line_gets_the_prompt_of_its_new_place():
    code = NETWORKS + "fake = G(z)\nfor _ in range(9):\n    opt_g.zero_grad()\n"
    code += "    fake.sum().backward()\n    opt_g.step()\n"
    assert fix_source(code) != code
    output = "Traceback (most recent call last):\n  File <stdin>\n"
    assert fix_source(prompted(code) + output) == prompted(fix_source(code)) + output


@pytest.mark.parametrize(
    "frame",
    [
        "It fails:\n```bash\nls -l\n```\n```python\n{}```\nWhy? Thanks!\n",
        "%%time\n%matplotlib inline\n{}!ls -l\n",
    ],
    ids=["prose", "magics"],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_what_stands_round_the_code_stays(frame, end):
    before, after = (frame.format(code).replace("\n", end) for code in (GAN, fix_source(GAN)))
    assert fix_source(before) == after != before


@pytest.mark.parametrize("way", ["from steps import update", "import steps; update = steps.update"])
def test_a_later_cell_may_need_what_a_written_module_retains(way, write, gradfix):
    cells = [
        "%%writefile steps.py\ndef update(loss):\n    loss.backward(retain_graph=True)",
        f"{NETWORKS}{way}\nloss = G(z).sum()\nupdate(loss)\nloss.backward()\nopt_g.step()",
    ]
    write({"a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": c} for c in cells]})})
    assert gradfix("diff").out == ""


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("print 'a'\n", "port the file to Python 3"),
        ("x = t'a' 'b'\n", "install gradfix under a newer one"),
        ("for x in y:\nx.backward()\n", "copy the code again"),
        ("if x:\n\xa0\xa0x.backward()\n", "plain spaces"),
    ],
)
def test_a_message_has_the_cause_and_the_cure(text, cure, write, gradfix):
    write({"a.py": text})
    done = gradfix("check", "a.py")
    assert (done.status, cure in done.err) == (2, True)


def test_an_oversized_notebook(gradfix, tmp_path):
    with (tmp_path / "a.ipynb").open("wb") as file:
        file.truncate(65 << 20)
    assert "clear its outputs" in gradfix("check", "a.ipynb").err


def test_a_list_of_targets_in_utf_16(gradfix, tmp_path):
    (tmp_path / "list.txt").write_text("project\n", encoding="utf-16")
    done = gradfix("pr", "--dry-run", "--targets-file", "list.txt")
    assert (done.status, "save it as UTF-8" in done.err) == (2, True)


def test_what_git_tracks_is_checked_though_it_is_ignored(write, commit, gradfix):
    write({"models/gan.py": GAN})
    commit()
    write({".gitignore": "models/\n", "models/scratch.py": GAN})
    assert {f["path"] for f in gradfix("check", "--output-format", "json").findings} == {
        "models/gan.py"
    }
    subprocess.run(["git", "rm", "-q", "--cached", "models/gan.py"], check=True)
    assert gradfix("check").status == 0


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_patch_without_its_last_newline(end, write, gradfix, tmp_path):
    write({})
    (tmp_path / "a.py").write_text(GAN, newline=end)
    gradfix("diff", "--output", "fix.patch")
    patch = tmp_path / "fix.patch"
    patch.write_bytes(patch.read_bytes().rstrip(b"\r\n"))
    assert gradfix("apply", "--patch", "fix.patch").status == 0
    assert (tmp_path / "a.py").read_bytes() == fix_source(GAN).replace("\n", end).encode()
