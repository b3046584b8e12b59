"""Breaks training code in one place at a time. gradfix has no say in where.

A training file is a `.py` file that calls `.backward(...)` and `.step(...)`, and is no unit test.

remove-detach  Remove a needed `.detach()`: see `needed_detaches`.
add-retain     Add `retain_graph=True` to a statement `x.backward()`, where `x` is not `self` or
               `super()`. A program that ran without it does not need it.
spell-forward  Turn `m(...)` into `m.forward(...)`: see `module_calls`.

The first two also need a `.step(...)` further down in the function or, in a method, anywhere in
the class.
"""

import ast
import codecs
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from .module_calls import Modules
from .needed_detaches import needed_detaches
from .syntax import method, own_nodes, parse, scopes

KINDS = ("remove-detach", "add-retain", "spell-forward")


@dataclass(frozen=True, order=True)
class Edit:
    kind: str
    line: int
    start: int
    end: int
    text: bytes

    def made_in(self, source: bytes) -> bytes:
        return source[: self.start] + self.text + source[self.end :]


@dataclass(frozen=True, order=True)
class Mutant:
    project: str
    path: str
    edit: Edit


def edits(source: bytes) -> list[Edit]:
    tree = parse(source)
    mark = len(codecs.BOM_UTF8) if source.startswith(codecs.BOM_UTF8) else 0
    starts = list(accumulate(map(len, source[mark:].splitlines(keepends=True)), initial=mark))

    def end(node: ast.expr) -> int:
        return starts[node.end_lineno - 1] + node.end_col_offset

    modules, found = Modules(tree), []
    for scope, owner in scopes(tree):
        for call in needed_detaches(scope, owner):
            if _is_stepped(call, scope, owner):
                dot = source.rindex(b".", 0, end(call.func))
                found.append(Edit("remove-detach", call.lineno, dot, end(call), b""))
        for call in _plain_backwards(scope):
            if _is_stepped(call, scope, owner):
                inside = end(call) - 1
                found.append(Edit("add-retain", call.lineno, inside, inside, b"retain_graph=True"))
        for call in modules.calls(scope, owner):
            after = end(call.func)
            found.append(Edit("spell-forward", call.lineno, after, after, b".forward"))
    return sorted(found)


def _plain_backwards(scope: ast.AST) -> Iterator[ast.Call]:
    for node in own_nodes(scope):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(receiver, "backward"), [], []) as call):
                if not ast.unparse(receiver).startswith("super(") and not _is_self(receiver):
                    yield call


def _is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


def _is_stepped(call: ast.Call, scope: ast.AST, owner: ast.ClassDef | None) -> bool:
    if owner:
        return _has_step(owner)
    return any(method(node) == "step" and node.lineno > call.lineno for node in own_nodes(scope))


@lru_cache(maxsize=1)
def _has_step(owner: ast.ClassDef) -> bool:
    return any(method(node) == "step" for node in ast.walk(owner))


def _is_training(path: Path, source: bytes) -> bool:
    is_test = not {"test", "tests", "testing"}.isdisjoint(path.parts)
    return not is_test and {"backward", "step"} <= set(map(method, ast.walk(parse(source))))


def all_mutants(project: Path) -> Iterator[Mutant]:
    for path in project.rglob("*.py"):
        if not path.is_file() or b".backward(" not in (source := path.read_bytes()):
            continue
        try:
            source.decode()  # the parser's columns count bytes of UTF-8
            found = edits(source) if _is_training(path.relative_to(project), source) else []
        except (SyntaxError, ValueError, RecursionError):
            continue
        yield from (Mutant(project.name, path.relative_to(project).as_posix(), e) for e in found)


def sample(mutants: Sequence[Mutant], size: int, seed: int) -> list[Mutant]:
    """Up to `size` mutants of each kind."""
    chosen = []
    for kind in KINDS:
        pool = sorted(mutant for mutant in mutants if mutant.edit.kind == kind)
        chosen += random.Random(f"{seed} {kind}").sample(pool, min(size, len(pool)))
    return sorted(chosen)
