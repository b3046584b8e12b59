"""What gradfix finds in one project, and whether its patches apply and settle."""

import ast
import json
import shutil
import subprocess
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

from .build import Build, Crash

_SOURCES = (".py", ".ipynb")
_SETTINGS = ("pyproject.toml", ".gitignore")


def copy_project(original: Path, copy: Path) -> Path:
    """Copy what gradfix reads into a new repository, which also marks the project's root."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if not _is_wanted(Path(folder, name))]

    shutil.copytree(original, copy, ignore=left_out)
    subprocess.run(["git", "init", "--quiet", copy], check=True)
    return copy


def _is_wanted(path: Path) -> bool:
    if path.is_symlink():
        return False
    if path.is_dir():
        return path.name != ".git"
    return path.suffix.lower() in _SOURCES or path.name in _SETTINGS


def survey(build: Build, project: Path) -> dict:
    crashes, bad_patches = [], []
    report = {"findings": [], "skipped": []}
    start = time.perf_counter()
    try:
        report = build.check(project)
    except Crash as crash:
        crashes.append(str(crash))
        with suppress(ValueError):  # an internal error in one file leaves the others' findings
            report = json.loads(crash.output)
    seconds = time.perf_counter() - start

    safeties = {finding["fix"]["safety"] for finding in report["findings"] if finding["fix"]}
    for safety in [] if crashes else sorted(safeties):
        try:
            if fault := patch_fault(build, project, safety):
                bad_patches.append(f"the {safety} patch {fault}")
        except Crash as crash:
            crashes.append(str(crash))
    return {
        "files": sum(path.suffix.lower() in _SOURCES for path in project.rglob("*")),
        "seconds": round(seconds, 2),
        "findings": report["findings"],
        "skipped": report["skipped"],
        "crashes": crashes,
        "bad_patches": bad_patches,
    }


def patch_fault(build: Build, project: Path, safety: str) -> str | None:
    flag = "--unsafe-fixes" if safety == "unsafe" else "--no-unsafe-fixes"
    patch = build.run(project, "diff", flag)
    if not patch:
        # A safe fix may wait for an unsafe one, but with both allowed nothing holds a fix back.
        return "is empty, though `check` offers fixes" if safety == "unsafe" else None
    with tempfile.TemporaryDirectory() as scratch:
        copy = copy_project(project, Path(scratch, project.name))
        git = subprocess.run(["git", "apply"], cwd=copy, input=patch, capture_output=True)
        if git.returncode:
            return f"is rejected by git: {git.stderr.decode(errors='replace').strip()}"
        for path in sorted(project.rglob("*")):
            name = path.relative_to(project)
            if path.suffix.lower() in _SOURCES and path.is_file() and _broke(path, copy / name):
                return f"breaks the syntax of {name.as_posix()}"
        if again := build.run(copy, "diff", flag):
            return f"does not settle:\n{again.decode(errors='replace')}"
    return None


def _broke(before: Path, after: Path) -> bool:
    return before.read_bytes() != after.read_bytes() and _parses(before) and not _parses(after)


def _parses(path: Path) -> bool:
    parse = json.loads if path.suffix.lower() == ".ipynb" else ast.parse
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return False
    return True
