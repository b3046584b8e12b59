"""What the commands promise, with the real engine, real files and real git."""

import textwrap

import pytest
from cli.project import DETACH, FAULTY, FORWARD, HOOKED, RETAIN, SOUND, UNSAFE, broken, notebook

COMMANDS = ["check", "diff", "apply"]
SPELLINGS = {
    "plain.py": str.encode,
    "crlf.py": lambda text: text.replace("\n", "\r\n").encode(),
    "cr.py": lambda text: text.replace("\n", "\r").encode(),
    "tabs.py": lambda text: text.replace("    ", "\t").encode(),
    "bom and no end.py": lambda text: text.rstrip("\n").encode("utf-8-sig"),
    "latin.py": lambda text: f"# coding: latin-1\n\f\n{text}# é\n".encode("latin-1"),
    "训练/gan.ipynb": lambda text: notebook(text).encode(),
    "one line.ipynb": lambda text: notebook(text, indent=None).encode(),
}


@pytest.mark.parametrize(
    ("source", "statuses"),
    [(SOUND, [0, 0, 0]), (FAULTY, [1, 1, 0]), (UNSAFE, [1, 0, 1])],
    ids=["sound", "safe fixes", "an unsafe fix"],
)
def test_exit_status(project, source, statuses):
    project.write("train.py", source)
    assert [project.run(command).status for command in COMMANDS] == statuses


@pytest.mark.parametrize("arguments", [["missing.py"], ["--select", "GF999"], ["--ignore", "x"]])
def test_a_wrong_call_changes_nothing(project, arguments):
    project.write("train.py", FAULTY)
    done = project.run("apply", "train.py", *arguments)
    assert (done.status, done.out, project.read("train.py")) == (2, b"", FAULTY)


def test_git_apply_of_the_diff_gives_the_bytes_of_apply_and_then_nothing_is_left(project):
    for name, spelled in SPELLINGS.items():
        project.write(name, spelled(FAULTY))
    before, wanted = project.snapshot(), {name: s(SOUND) for name, s in SPELLINGS.items()}
    project.run("check")
    patch = project.run("diff").out
    assert project.run("apply", "--dry-run").out == patch
    assert project.snapshot() == before

    project.git("apply", stdin=patch)
    assert project.snapshot() == wanted
    project.git("apply", "--reverse", stdin=patch)
    assert project.run("apply").out == patch
    assert project.snapshot() == wanted

    again = project.run("apply")
    assert (again.status, again.out, project.snapshot()) == (0, b"", wanted)


def test_a_patch_made_in_a_subfolder_applies_there(project):
    project.write("gan/train.py", FAULTY)
    project.git("apply", stdin=project.run("diff", folder="gan").out, folder="gan")
    assert project.read("gan/train.py") == SOUND


def test_mode_and_links_are_kept(project):
    target = project.write("train.py", FAULTY)
    target.chmod(0o751)
    (project.root / "link.py").symlink_to("train.py")
    assert project.run("apply", "link.py").status == 0
    assert (project.read("train.py"), target.stat().st_mode & 0o777) == (SOUND, 0o751)
    assert (project.root / "link.py").is_symlink()


def test_the_code_is_never_run(project):
    project.write("helper.py", "open('ran', 'w')\n")
    project.write("train.py", "import helper\nopen('ran', 'w')\n" + FAULTY)
    assert project.run("apply").status == 0
    assert sorted(project.snapshot()) == ["helper.py", "train.py"]


def test_json(project):
    project.write("gan/train.py", broken(DETACH))
    project.write("old.py", "print 'old'\n")
    report = project.run("check", "--output-format", "json").json
    (finding,), (skipped,) = report["findings"], report["skipped"]
    assert (report["version"], skipped["path"], sorted(skipped)) == (
        1,
        "old.py",
        ["path", "reason"],
    )
    fields = [finding[key] for key in ("code", "rule", "severity", "path", "line", "column")]
    assert fields == ["GF101", "missing-detach", "error", "gan/train.py", 11, 16]
    assert "`G`" in finding["message"] and "a second time" in finding["raises"]
    assert [place["line"] for place in finding["related"]] == [9, 12, 16]
    assert (finding["fix"]["safety"], finding["fix"]["description"]) == ("safe", "Detach `fake`")
    project.git("apply", stdin=finding["fix"]["diff"].encode())
    assert project.read("gan/train.py") == SOUND


def test_a_finding_in_a_notebook_gives_cell_and_line(project):
    project.write("gan.ipynb", notebook(broken(DETACH)))
    assert project.run("check").text.startswith("gan.ipynb:cell 3:5:16: error GF101")
    (finding,) = project.run("check", "--output-format", "json").json["findings"]
    assert (finding["cell"], finding["line"]) == (3, 5)


@pytest.mark.parametrize(
    ("name", "spelled"),
    [("a.py", str), ("a.py", lambda text: textwrap.indent(text, "    ")), ("a.ipynb", notebook)],
    ids=["script", "indented", "notebook"],
)
def test_standard_input(project, name, spelled):
    arguments, stdin = ["-", "--stdin-filename", name], spelled(FAULTY).encode()
    assert project.found(*arguments, stdin=stdin)[0] == (name, "GF101")
    assert project.run("diff", *arguments, stdin=stdin).text.startswith(f"--- a/{name}\n")
    done = project.run("apply", *arguments, stdin=stdin)
    assert (done.status, done.text, project.snapshot()) == (0, spelled(SOUND), {})


def test_standard_input_that_does_not_parse_comes_back_whole(project):
    done = project.run("apply", "-", stdin=b"x.backward(\n")
    assert (done.status, done.out) == (2, b"x.backward(\n")


@pytest.mark.parametrize(
    ("line", "comment", "left"),
    [
        ("(1, 3)))", "ignore[direct-forward-call]", [FORWARD]),
        ("(1, 3)))", "ignore[GF101]", []),
        (
            "D(real).mean()",
            "ignore[missing-detach]",
            [DETACH, RETAIN],
        ),  # the second needs the first
        ("import nn", "ignore-file", [DETACH, RETAIN, FORWARD]),
    ],
)
def test_suppressions(project, line, comment, left):
    source = SOUND.replace(line, f"{line}  # gradfix: {comment}")
    project.write("train.py", broken(DETACH, RETAIN, FORWARD, source=source))
    assert project.run("apply").status == 0
    assert project.read("train.py") == broken(*left, source=source)


@pytest.mark.parametrize(
    ("settings", "arguments", "codes"),
    [
        ('select = ["direct-forward-call"]', [], ["GF105"]),
        ('select = ["GF105"]', ["--select", "missing-detach"], ["GF101"]),
        ('ignore = ["GF105"]', ["--ignore", "needless-retain-graph"], ["GF101"]),
        ('per-file-ignores = {"gan/" = ["GF104", "GF105"], "x.py" = ["GF1"]}', [], ["GF101"]),
        ('exclude = ["gan/"]', [], []),
        ('exclude = ["gan/"]', ["gan/train.py"], ["GF101", "GF104", "GF105"]),
        ('exclude = ["gan/"]', ["gan/train.py", "--force-exclude"], []),
        ('exclude = ["gan/"]', ["-", "--stdin-filename", "gan/train.py", "--force-exclude"], []),
    ],
)
def test_settings(project, settings, arguments, codes):
    project.write("pyproject.toml", f"[tool.gradfix]\n{settings}\n")
    project.write("gan/train.py", FAULTY)
    assert [code for _, code in project.found(*arguments, stdin=FAULTY.encode())] == codes


def test_unsafe_fixes_by_setting(project):
    project.write("pyproject.toml", "[tool.gradfix]\nunsafe-fixes = true\n")
    project.write("train.py", UNSAFE)
    assert (project.run("apply", "--no-unsafe-fixes").status, project.read("train.py")) == (
        1,
        UNSAFE,
    )
    assert (project.run("apply").status, project.read("train.py")) == (0, HOOKED)


def test_a_mistyped_setting_suggests_the_right_one(project):
    project.write("pyproject.toml", "[tool.gradfix]\nunsafe_fixes = true\n")
    done = project.run("check")
    assert (done.status, "did you mean `unsafe-fixes`?" in done.err) == (2, True)


def test_ignored_files_and_environments_are_passed_over(project):
    project.write(".gitignore", "runs/\n")
    project.write("tools/pyvenv.cfg", "")
    for name in ("runs/train.py", "tools/train.py", "env/train.py"):
        project.write(name, broken(DETACH))
    assert project.found() == [("env/train.py", "GF101")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("old.py", "print 'old'\n", "Python 2"),
        ("binary.py", b"\x00\x01", "binary"),
        ("latin.py", b"# \xe9\n", "bad encoding"),
        ("deep.py", "(" * 500 + "x.backward()" + ")" * 500, "nest"),
        ("huge.py", "x.backward()\n" * 200_000, "too large"),
        ("cut.ipynb", '{"cells": [', "invalid JSON"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_unreadable_file_fails_the_run_if_it_is_named_or_trains(project, name, content, cause):
    project.write(name, content)
    for arguments, status in (([], 2 * ("backward" in str(content))), ([name, "train.py"], 2)):
        project.write("train.py", FAULTY)
        done = project.run("apply", *arguments)
        assert (done.status, project.read("train.py")) == (status, SOUND)
        assert cause in next(line for line in done.err.splitlines() if f" {name}: " in line)


def test_link_loops_and_import_cycles_end(project):
    project.write("a.py", "import b\n" + broken(DETACH))
    project.write("b.py", "import a\n")
    (project.root / "again").symlink_to(".")
    (project.root / "self.py").symlink_to("self.py")
    assert project.found() == [("a.py", "GF101")]


@pytest.mark.parametrize("command", [["check", "--output-format", "json"], ["diff", "--verbose"]])
def test_the_output_is_the_same_for_any_number_of_workers(project, command):
    for number, source in enumerate([FAULTY, UNSAFE, SOUND, broken(FORWARD)] * 3):
        project.write(f"run_{number}.py", source)
    runs = []
    for workers in ("1", "2", "5"):
        project.environment["PYTHONHASHSEED"] = workers
        runs.append(project.run(*command, "--workers", workers))
    assert runs[0].status == 1 and runs[0] == runs[1] == runs[2]


def test_every_listed_rule_is_explained(project):
    codes = [line.split()[0] for line in project.run("explain").text.splitlines()]
    assert {"GF101", "GF102", "GF103", "GF104", "GF105", "GF201"} <= set(codes)
    explained = project.run("explain", "GF").text
    assert all(f"{code} " in explained for code in codes)
