"""Whether gradfix undoes a mutation.

A mutant is restored if plain `apply` turns it into a program equivalent to the original. Real
code has faults of its own, so what `apply` makes of the original is accepted as well. Nothing
else counts; the other outcomes only say how near gradfix came.
"""

import difflib
from functools import cache
from pathlib import Path

from .build import Build, Crash
from .equivalence import are_equivalent
from .mutants import Mutant

RESTORED = "restored"
CRASHED = "crashed"


def try_mutant(build: Build, project: Path, mutant: Mutant) -> dict:
    original = (project / mutant.path).read_bytes()
    broken = mutant.edit.made_in(original)
    try:
        outcome, detail = _outcome(build, project, mutant.path, original, broken)
    except Crash as crash:
        outcome, detail = CRASHED, str(crash)
    except SyntaxError as error:
        outcome, detail = CRASHED, f"the result does not parse: {error}"
    return {
        "project": mutant.project,
        "path": mutant.path,
        "line": mutant.edit.line,
        "offset": mutant.edit.start,
        "kind": mutant.edit.kind,
        "code": broken.splitlines()[mutant.edit.line - 1].decode().strip(),
        "outcome": outcome,
        "detail": detail,
    }


def _outcome(
    build: Build, project: Path, path: str, original: bytes, broken: bytes
) -> tuple[str, str]:
    def applied(source: bytes, flag: str = "--no-unsafe-fixes") -> bytes:
        return _applied(build, project, path, source, flag)

    def is_restored(flag: str) -> bool:
        result = applied(broken, flag)
        if are_equivalent(result, broken):
            return False
        return are_equivalent(result, original) or are_equivalent(result, applied(original, flag))

    def messages(source: bytes) -> set[str]:
        report = build.check(project, "-", "--stdin-filename", path, stdin=source)
        return {f"line {f['line']}: {f['code']} {f['message']}" for f in report["findings"]}

    if is_restored("--no-unsafe-fixes"):
        return RESTORED, ""
    if is_restored("--unsafe-fixes"):
        return "needs unsafe fixes", ""
    if _changed_lines(broken, applied(broken)) != _changed_lines(original, applied(original)):
        return "edited otherwise", "\n".join(_changed_lines(applied(original), applied(broken)))
    if new := messages(broken) - messages(original):
        return "only reported", "\n".join(sorted(new))
    return "missed", ""


@cache
def _applied(build: Build, project: Path, path: str, source: bytes, flag: str) -> bytes:
    # On standard input the source stands in for the file in its project, and nothing is written.
    return build.run(project, "apply", "-", "--stdin-filename", path, flag, stdin=source)


def _changed_lines(before: bytes, after: bytes) -> list[str]:
    old, new = (source.decode(errors="replace").splitlines() for source in (before, after))
    lines = list(difflib.unified_diff(old, new, n=0))[2:]
    return [f"{line[0]} {line[1:].strip()}" for line in lines if line[0] in "+-"]
