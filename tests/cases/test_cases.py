"""Every program in fixtures/cases gets what fixtures/README.md demands for its kind."""

import ast
import io
import re
import shutil
import tokenize
import tomllib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

import pytest
from cases.observing import observe
from verify.warm import CONTEXT

import gradfix

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
LABELS = {
    path.parent.name: tomllib.loads(path.read_text(encoding="utf-8"))
    for path in sorted(CASES.glob("*/case.toml"))
}


def each(kind):
    names = [name for name, label in LABELS.items() if label["kind"] == kind]
    return pytest.mark.parametrize("name", names)


@pytest.fixture(scope="module")
def worker():
    with ProcessPoolExecutor(1, mp_context=CONTEXT) as pool:
        yield pool


@pytest.fixture
def train(worker, tmp_path):
    def run(*layers):
        copy = Path(mkdtemp(dir=tmp_path))
        for layer in layers:
            shutil.copytree(layer, copy, dirs_exist_ok=True)
        return worker.submit(observe, copy).result()

    return run


@pytest.fixture
def project(name, tmp_path, monkeypatch):
    folder = shutil.copytree(CASES / name / "before", tmp_path / "project")
    monkeypatch.chdir(folder)
    return folder


def sources(*layers):
    return {p.relative_to(top): p.read_bytes() for top in layers for p in top.rglob("*.py")}


def accepted(name):
    """Each repair as layers of folders, since it may hold only the files that it changes."""
    return [(CASES / name / "before", after) for after in sorted((CASES / name).glob("after*"))]


def trees(*layers):
    return {path: ast.unparse(ast.parse(code)) for path, code in sources(*layers).items()}


def comments(code):
    tokens = tokenize.tokenize(io.BytesIO(code).readline)
    return Counter(token.string.rstrip() for token in tokens if token.type == tokenize.COMMENT)


def habits(code):
    line_ends = set(re.findall(rb"\r\n|\r|\n", code))
    indents = set(re.findall(rb"(?m)^[ \t]", code))
    return line_ends, indents, code.startswith(b"\xef\xbb\xbf"), code.endswith(b"\n")


def forward_calls(*layers):
    return sum(code.count(b".forward(") for code in sources(*layers).values())


def repair(*, unsafe=False):
    result = gradfix.fix_paths(unsafe_fixes=unsafe)
    assert result.skipped == ()
    assert result.changes, [finding.message for finding in result.findings] or "nothing found"
    for change in result.changes:
        assert comments(change.before) <= comments(change.after)
        assert habits(change.after) == habits(change.before)
    assert gradfix.check_paths(unsafe_fixes=unsafe).changes == ()
    return result


def assert_trains_as_accepted(name, project, train):
    ours, objections = train(project), []
    assert ours.error is None
    if trees(project) in [trees(*layers) for layers in accepted(name)]:
        return ours  # the same program need not run twice
    for layers in accepted(name):
        theirs = train(*layers)
        costs = {
            "matrix products": (ours.products, theirs.products),
            "retained graphs": (ours.retained, theirs.retained),
            "`.forward(` calls": (forward_calls(project), forward_calls(*layers)),
        }
        excess = [f"has {a} {what}, not {b}" for what, (a, b) in costs.items() if a > b]
        objection = ours.difference(theirs) or ", ".join(excess)
        if not objection:
            return ours
        objections.append(f"against {layers[-1].name}, it {objection}")
    pytest.fail("; ".join(objections))


def test_every_folder_is_a_case_of_a_known_kind():
    assert set(LABELS) == {path.name for path in CASES.iterdir()}
    kinds = {label["kind"] for label in LABELS.values()}
    assert kinds == {"crash", "waste", "silent", "clean", "hidden", "fragment"}


@each("crash")
def test_crash(name, project, train):
    assert LABELS[name]["error"] in (train(project).error or "")
    if not LABELS[name].get("by_hand"):
        repair()
        assert_trains_as_accepted(name, project, train)
        return
    result = gradfix.fix_paths()
    assert any(finding.severity == "error" for finding in result.findings)
    if result.changes:
        ours = train(project)
        assert any(ours.difference(train(*layers)) is None for layers in accepted(name))


@each("waste")
def test_waste(name, project, train):
    original = train(project)
    result = repair()
    # A hoarded graph shows in no count of work.
    assert set(LABELS[name]["rules"]) <= {f.rule for f in result.findings if f.included}
    repaired = assert_trains_as_accepted(name, project, train)
    original.printed = repaired.printed  # a hook that now runs may print
    assert repaired.difference(original) is None


@each("silent")
def test_silent(name, project, train):
    original = train(project)
    assert original.error is None
    result = gradfix.fix_paths()
    assert any(not finding.included for finding in result.findings), "it is not reported"
    if result.changes:
        assert train(project).difference(original) is None
    if LABELS[name].get("by_hand"):
        assert any(finding.severity == "error" and finding.advice for finding in result.findings)
        return
    repair(unsafe=True)
    assert assert_trains_as_accepted(name, project, train).difference(original) is not None


@each("clean")
def test_clean(name, project, train):
    assert train(project).error is None
    result = gradfix.fix_paths(unsafe_fixes=True)
    assert [f"{f.path}:{f.line} {f.rule}" for f in result.findings] == []
    assert result.skipped == ()
    assert sources(project) == sources(CASES / name / "before")


@each("hidden")
def test_hidden(name, project, train):
    original = train(project)
    assert original.error is None
    result = gradfix.fix_paths()
    assert all(finding.assumptions for finding in result.findings)
    if result.changes:
        assert train(project).difference(original) is None


@each("fragment")
def test_fragment(name, project):
    repair()
    assert trees(project) in [trees(*layers) for layers in accepted(name)]
