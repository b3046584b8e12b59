"""Reports lead with what matters, and a user can ask for only that."""

import json
import shutil
from pathlib import Path

import pytest
from run.programs import GAN, NETWORKS

from gradfix import check_source

FAULTS = Path(__file__).parents[2] / "fixtures/faults"
WASTE = NETWORKS + "G.forward(z)\nD.forward(z)\n"
SILENT = NETWORKS + "for _ in range(9):\n    G(z).sum().backward()\n    opt_g.step()\n"
MIXED = {"a.py": WASTE, "b.py": SILENT, "c.py": GAN}
EARLY = (
    NETWORKS
    + """\
loss = D(G(z)).sum()  # reuse this after the critic's update
D(z).mean().backward()
opt_d.step()
loss.backward()
opt_g.step()
"""
)


@pytest.mark.parametrize("form", ["text", "concise", "json", "github", "gitlab"])
def test_crashes_then_wrong_training_then_waste(form, write, gradfix):
    write(MIXED)
    out = gradfix("check", "--output-format", form).out
    assert out.index("GF101") < out.index("GF301") < out.index("GF105")


def test_markdown_says_that_training_crashes_and_groups_like_fixes(write, gradfix):
    write(MIXED)
    out = gradfix("diff", "--output-format", "markdown").out
    assert "training crashes" in out.partition("\n")[0]
    assert out.index("### 1. GF101") < out.index("### 2. GF105 direct-forward-call in 2 places")


@pytest.mark.parametrize("as_setting", [False, True])
def test_errors_only(as_setting, write, gradfix, tmp_path):
    write({**MIXED, "pyproject.toml": "[tool.gradfix]\nerrors-only = true\n" * as_setting})
    flag = [] if as_setting else ["--errors-only"]
    assert "GF105" not in gradfix("check", *flag).out + gradfix("apply", *flag).err
    assert (tmp_path / "a.py").read_text() == WASTE
    assert (tmp_path / "c.py").read_text() != GAN
    assert "GF105" in gradfix("check", "--no-errors-only").out


def test_one_fix_by_its_id_with_those_that_it_needs(write, gradfix, tmp_path):
    retained = GAN.replace("mean().backward()", "mean().backward(retain_graph=True)")
    write({**MIXED, "c.py": retained})
    ids = {f["code"]: f["id"] for f in gradfix("check", "--output-format", "json").findings}
    assert gradfix("apply", "--id", ids["GF104"]).status == 0
    assert (tmp_path / "c.py").read_text() == GAN.replace("D(fake).mean", "D(fake.detach()).mean")
    assert (tmp_path / "a.py").read_text() == WASTE
    for wanted, cause in ((ids["GF301"], "--unsafe-fixes"), ("0000", "no finding has")):
        done = gradfix("apply", "--id", wanted)
        assert (done.status, cause in done.err) == (2, True)


def test_a_move_is_named_and_shown_with_its_surroundings(write, gradfix):
    write({"train.py": EARLY})
    out = gradfix("check").out
    assert "`loss = D(G(z)).sum()` goes " in out
    assert "sees the weights as the step before it has updated them" in out
    assert "The comment on line 9 may no longer be true" in out
    assert "         opt_d.step()\n        + loss = D(G(z)).sum()" in out


@pytest.mark.parametrize(("comment", "is_told"), [("retain it for later", True), ("update", False)])
def test_only_a_comment_about_the_edit_is_pointed_out(comment, is_told):
    source = f"{NETWORKS}# {comment}\nG(z).sum().backward(retain_graph=True)\nopt_g.step()\n"
    (finding,) = check_source(source).findings
    assert ("comment on line 9" in finding.fix.effect) == is_told


def test_alternatives_share_a_box(gradfix, tmp_path):
    shutil.copytree(FAULTS / "alternative-networks", tmp_path, dirs_exist_ok=True)
    assert ">A or B</text>" in gradfix("diff", "--output-format", "html").out


def test_a_change_anywhere_in_the_story_counts(gradfix, commit, write, tmp_path):
    shutil.copytree(FAULTS / "changed-helper", tmp_path, dirs_exist_ok=True)
    faulty = (tmp_path / "losses.py").read_text()
    write({"losses.py": faulty.replace("return G(z)", "return G(z).detach()")})
    commit()
    write({"losses.py": faulty})
    assert gradfix("check", "--changed-since", "HEAD").status == 1


def test_github_is_told_of_what_it_will_not_show(write, gradfix):
    write({"a.py": NETWORKS + "G.forward(z)\n" * 12})
    assert gradfix("check", "--output-format", "github").out.startswith(
        "::notice title=More findings::2 "
    )


def test_sarif_has_the_fingerprint_that_github_reads(write, gradfix):
    write({"a.py": WASTE})
    results = json.loads(gradfix("check", "--output-format", "sarif").out)["runs"][0]["results"]
    assert len({r["partialFingerprints"]["primaryLocationLineHash"] for r in results}) == 2


def test_an_id_whose_fix_holds_only_after_another_warning(write, gradfix, tmp_path):
    loop = """\
total = 0
for _ in range(9):
    loss = G.forward(z).sum()
    opt_g.zero_grad()
    loss.backward(retain_graph=True)
    opt_g.step()
    total += loss
print(loss.numpy())
"""
    write({"a.py": NETWORKS + loop})
    ids = {f["code"]: f["id"] for f in gradfix("check", "--output-format", "json").findings}
    assert gradfix("apply", "--id", ids["GF303"]).status == 0
    text = (tmp_path / "a.py").read_text()
    assert "total += loss.detach()" in text and "G.forward(z)" in text
