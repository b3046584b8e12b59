"""`check --output-format concise`, `github` and `gitlab`."""

from cli.project import DETACH, FAULTY, SOUND, broken, notebook


def check(project, output_format, *arguments, **options):
    return project.run("check", "--output-format", output_format, *arguments, **options)


def test_concise(project):
    project.write("train.py", FAULTY)
    done = check(project, "concise")
    *lines, total = done.text.splitlines()
    assert [line.split(": ")[:2] for line in lines] == [
        ["train.py:11:16", "warning GF101 missing-detach"],
        ["train.py:12:21", "warning GF104 needless-retain-graph"],
        ["train.py:23:8", "warning GF105 direct-forward-call"],
    ]
    assert (done.status, total.startswith("Found ")) == (1, True)


def test_github_names_files_from_the_repository_root(project):
    project.write("gan/train.py", broken(DETACH))
    done = check(project, "github", folder="gan")
    (line,) = done.text.splitlines()
    assert line.startswith(
        "::error file=gan/train.py,line=11,endLine=11,col=16,endColumn=20,"
        "title=GF101 missing-detach::"
    )
    assert "%0A1. train.py:9:12: " in line and "%0AFix: Detach `fake`." in line
    assert done.status == 1


def test_github_keeps_a_path_from_becoming_a_command(project):
    project.write("50%,x::y\n::warning ##[group].py", broken(DETACH))
    project.write("\n::warning ##[group]old.py", "print 'old'\n")
    done = check(project, "github")
    finding, skipped = done.text.splitlines()
    assert finding.startswith("::error file=50%25%2Cx%3A%3Ay%0A%3A%3Awarning ##[group].py,line=11,")
    assert skipped.startswith("::notice file=%0A%3A%3Awarning ")
    assert not any("##[" in line.split("::", 2)[2] for line in (finding, skipped))
    assert done.err == ""


def test_in_a_notebook_an_annotation_stands_on_the_line_of_the_json(project):
    text = notebook(broken(DETACH))
    project.write("gan.ipynb", text)
    line = next(n for n, row in enumerate(text.split("\n"), 1) if "loss_d = " in row)
    github = check(project, "github").text
    assert f"line={line},endLine={line},title=GF101 missing-detach::cell 3, line 5: " in github
    assert check(project, "gitlab").json[0]["location"]["lines"]["begin"] == line
    piped = check(project, "gitlab", "-", "--stdin-filename", "new.ipynb", stdin=text.encode())
    assert piped.json[0]["location"]["lines"]["begin"] == line
    project.write("gan.ipynb", notebook(broken(DETACH), indent=None))
    assert check(project, "gitlab").json[0]["location"]["lines"]["begin"] == 1


def test_gitlab(project):
    project.write("train.py", broken(DETACH))
    (issue,) = check(project, "gitlab").json
    assert issue.pop("description").startswith("GF101: ")
    fingerprint = issue.pop("fingerprint")
    assert issue == {
        "check_name": "missing-detach",
        "severity": "critical",
        "location": {"path": "train.py", "lines": {"begin": 11, "end": 11}},
    }
    project.write("train.py", "# Lines shift.\n" + broken(DETACH))
    project.write("twin/train.py", broken(DETACH))
    project.write("twin/pyproject.toml", "")
    shifted, twin = check(project, "gitlab", "train.py", "twin").json
    assert shifted["fingerprint"] == fingerprint != twin["fingerprint"]


def test_nothing_found_and_a_report_in_a_file(project):
    project.write("train.py", SOUND)
    assert check(project, "github").out == b""
    done = check(project, "gitlab", "--output", "quality.json")
    assert (done.status, done.out, project.read("quality.json")) == (0, b"", "[]\n")
