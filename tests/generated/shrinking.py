"""Makes a disagreeing program smaller, by taking statements out."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from generated.properties import Trial, examine
from generated.runner import run
from generated.trees import names, parse, positions


def shrink(trial: Trial, name: str, attempts: int) -> Trial:
    """Keeps the violation of one property and PyTorch's outcome, and which rules report."""

    def attempt(**changes: str) -> bool:
        nonlocal trial, attempts
        program = replace(trial.program, **changes)
        if attempts <= 0 or run(program.source).outcome != trial.outcome:
            return False
        attempts -= 1
        smaller = examine(program, [name])
        if name not in smaller.violations or smaller.codes != trial.codes:
            return False
        trial = smaller
        return True

    if not name.startswith("wrapping") and trial.program.layout != "script":
        attempt(layout="script")
    for index in reversed(range(len(list(positions(parse(trial.program.script)))))):
        any(attempt(script=script) for script in _without(trial.program.script, index))
    return trial


def _without(script: str, index: int) -> Iterator[str]:
    """The script without one statement; then without only its header."""
    for keeps_body in (False, True):
        statements = parse(script)
        within, at = list(positions(statements))[index]
        gone = within[at]
        if gone is statements[-1] or (
            keeps_body and not isinstance(gone, ast.If | ast.For | ast.With)
        ):
            return
        within[at : at + 1] = gone.body if keeps_body else []
        # An unbound name can hide behind the error that the program raises first.
        if within and not (_defined([gone]) - _defined(statements)) & set(names(statements)):
            yield ast.unparse(ast.Module(statements, [])) + "\n"


def _defined(statements: list[ast.stmt]) -> set[str]:
    definitions = (s.name for s in statements if isinstance(s, ast.FunctionDef | ast.ClassDef))
    imports = (a.asname or a.name for s in statements for a in getattr(s, "names", ()))
    return {*names(statements, ast.Store), *definitions, *imports}
