"""`apply --interactive`."""

from dataclasses import replace
from io import BytesIO, TextIOWrapper
from pathlib import Path

import pytest
from cli.project import DETACH, FAULTY, FORWARD, HOOKED, RETAIN, SOUND, UNSAFE, broken, notebook
from review.terminal import Terminal

from gradfix._cli.interactive import Review
from gradfix._results import FileChange, Finding, Fix, GradfixError, Place, Result

CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.fixture
def terminal(project):
    project.write("train.py", FAULTY)
    with Terminal(project, "apply", "--interactive") as terminal:
        yield terminal


def test_each_fix_comes_with_its_story_and_a_coloured_diff(project, terminal):
    first = terminal.question()
    assert "GF101 missing-detach" in first and "`G` builds a graph here" in first
    assert "\x1b[32m+    loss_d = D(fake.detach())" in first
    assert "(1/3) Make this fix?" in first
    terminal.type("y\n")
    assert "GF104" in terminal.question()
    terminal.type("YES\n")
    assert "(3/3)" in terminal.question()
    assert project.read("train.py") == FAULTY
    terminal.type("y\n")
    status, rest = terminal.end()
    assert (status, project.read("train.py")) == (0, SOUND)
    assert "Fixed 3 findings in 1 file; none left." in rest


def test_no_also_drops_the_fix_that_builds_on_it(project, terminal):
    terminal.answer("n")
    second = terminal.question()
    assert "That also drops the fix at train.py:12:21: GF104" in second
    assert "GF105" in second and "(2/2)" in second
    terminal.type("y\n")
    status, rest = terminal.end()
    assert (status, project.read("train.py")) == (1, broken(DETACH, RETAIN))
    assert "declined: Detach `fake`" in rest


@pytest.mark.parametrize(
    ("answers", "status", "left"),
    [
        ("a", 0, []),
        ("q", 1, [DETACH, RETAIN, FORWARD]),
        ("yq", 1, [RETAIN, FORWARD]),
        ("yna", 1, [RETAIN]),
        ("nn", 1, [DETACH, RETAIN, FORWARD]),
    ],
)
def test_only_what_was_accepted_is_written(project, terminal, answers, status, left):
    terminal.answer(*answers)
    assert (terminal.end()[0], project.read("train.py")) == (status, broken(*left))


def test_ctrl_c_writes_nothing(project, terminal):
    terminal.answer("y", "y")
    terminal.question()
    terminal.type(CTRL_C)
    status, rest = terminal.end()
    assert (status, project.snapshot()) == (130, {"train.py": FAULTY.encode()})
    assert "interrupted" in rest and "Traceback" not in rest


def test_ctrl_d_quits(project, terminal):
    terminal.answer("y")
    terminal.question()
    terminal.type(CTRL_D)
    assert (terminal.end()[0], project.read("train.py")) == (1, broken(RETAIN, FORWARD))


@pytest.mark.parametrize("answer", ["?", "", "yesterday"])
def test_any_other_answer_gets_help(terminal, answer):
    terminal.answer(answer)
    again = terminal.question()
    assert "write those accepted so far" in again and "(1/3)" in again


def test_a_file_edited_during_the_review_is_left(project, terminal):
    terminal.question()
    project.write("train.py", FAULTY + "# mine\n")
    terminal.type("a\n")
    status, rest = terminal.end()
    assert (status, project.read("train.py")) == (2, FAULTY + "# mine\n")
    assert "it changed since it was read" in rest


def test_a_prerequisite_further_down_is_asked_first(project):
    early_step = (
        "    loss_d.backward(retain_graph=True)\n    opt_d.step()\n"
        "    opt_g.zero_grad()\n    loss_g = -score.mean()\n"
    )
    start, end = SOUND.index("    loss_d ="), SOUND.index("    loss_g.backward")
    shared = "    score = D(fake)\n    loss_d = score.mean() - D(real).mean()\n"
    project.write("train.py", SOUND[:start] + shared + early_step + SOUND[end:])
    findings = project.run("check", "--output-format", "json").json["findings"]
    (root,) = [finding for finding in findings if not finding["fix"]["requires"]]
    assert root["line"] > min(finding["line"] for finding in findings)
    with Terminal(project, "apply", "-i") as terminal:
        assert f"train.py:{root['line']}:{root['column']}:" in terminal.question()


def test_a_notebook_is_shown_as_code(project):
    project.write("gan.ipynb", notebook(FAULTY))
    with Terminal(project, "apply", "-i") as terminal:
        first = terminal.question()
        assert "gan.ipynb, cell 3" in first and '\\n",' not in first
        terminal.type("a\n")
        assert (terminal.end()[0], project.read("gan.ipynb")) == (0, notebook(SOUND))


def test_unsafe_fixes_are_offered_only_on_request(project):
    project.write("train.py", UNSAFE)
    assert "Make this fix?" not in project.run("apply", "-i", stdin=b"y\n").err
    done = project.run("apply", "-i", "--unsafe-fixes", stdin=b"n\n")
    assert "declined" in done.err and "with --unsafe-fixes" not in done.err
    assert project.run("apply", "-i", "--unsafe-fixes", stdin=b"y\n").status == 0
    assert project.read("train.py") == HOOKED


def test_in_a_pipe_standard_output_is_the_patch_of_what_was_written(project):
    project.write("train.py", FAULTY)
    done = project.run("apply", "-i", stdin=b"y\nn\ny\n")
    assert project.read("train.py") == broken(RETAIN)
    project.git("apply", "--reverse", stdin=done.out)
    assert project.read("train.py") == FAULTY


@pytest.mark.parametrize("other", [["-"], ["--dry-run"], ["--patch", "fixes.patch"]])
def test_what_it_cannot_be_combined_with(project, other):
    done = project.run("apply", "-i", *other)
    assert (done.status, done.out) == (2, b"")


def _finding(name, after=b"new\n"):
    change = FileChange(path="a.py", location=Path("a.py"), before=b"old\n", after=after)
    return Finding(
        id=name,
        code="GF101",
        rule="missing-detach",
        severity="error",
        message=name,
        place=Place(path="a.py", line=1, column=1, end_line=1, end_column=2),
        fix=Fix(safety="safe", description="Mend", diff="", effect="", changes=(change,)),
        included=True,
    )


def _settle(monkeypatch, answers, first, later):
    def plan(rejected):
        return Result(findings=tuple(replace(f, included=f.id not in rejected) for f in later))

    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(answers)))
    result = Review(Result(findings=first), plan).settle()
    return [finding.id for finding in result.findings if finding.included]


def test_an_accepted_fix_that_a_new_plan_alters_is_asked_again(monkeypatch, capsys):
    first, later = (_finding("a"), _finding("b")), (_finding("a", b"other\n"), _finding("b"))
    assert _settle(monkeypatch, b"y\nn\nn\n", first, later) == []
    assert capsys.readouterr().err.count("Make this fix?") == 3


def test_quitting_declines_fixes_that_only_a_new_plan_brings(monkeypatch):
    first = (_finding("a"), _finding("b"))
    assert _settle(monkeypatch, b"y\nq\n", first, (*first, _finding("c"))) == ["a"]


def test_an_engine_that_ignores_a_no_stops_the_review(monkeypatch):
    result = Result(findings=(_finding("a"),))
    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(b"n\n")))
    with pytest.raises(GradfixError, match="nothing written"):
        Review(result, lambda rejected: result).settle()
