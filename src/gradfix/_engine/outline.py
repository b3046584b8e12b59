"""The parts of a file at which a run can start, and what each of them mentions."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gradfix._interp import syntax
from gradfix._source.project import SourceFile


@dataclass(eq=False)
class Unit:
    """A module's body, a function or a method, with the functions nested in it."""

    file: SourceFile
    owner: str
    node: ast.FunctionDef | ast.AsyncFunctionDef | None
    goes_backward: bool = False  # itself, and not only through what it calls
    forward_calls: list[tuple[Path, int, int]] = field(default_factory=list)
    callers: list[Unit] | None = None  # None until they are sought
    has_unseen_callers: bool = False
    is_given_up: bool = False  # its run ended before it came to anything of interest

    @property
    def name(self) -> str:
        return self.node.name if self.node else ""

    @property
    def key(self) -> tuple[Path, str, str]:
        return self.file.path, self.owner, self.name


class Outline:
    """The units of one file, by line."""

    def __init__(self, file: SourceFile, is_in_project: Callable[[str], bool]) -> None:
        self.file = file
        self._libraries = {
            alias.asname or alias.name
            for statement in syntax.statements_in(file.tree.body)
            if isinstance(statement, ast.Import)
            for alias in statement.names
            if not is_in_project(alias.name)
        }
        self.body = Unit(file, "", None)
        self._statements: list[tuple[ast.stmt, Unit | None]] = []
        for statement in syntax.statements_in(file.tree.body):
            if isinstance(statement, ast.ClassDef):
                self._statements.append((statement, None))
                for member in syntax.statements_in(statement.body):
                    self._add(member, statement.name)
            elif not self._add(statement, ""):
                self._statements.append((statement, self.body))
        self._starts = [statement.lineno for statement, _ in self._statements]
        self._text = "\n".join(file.document.lines)

    def _add(self, statement: ast.stmt, owner: str) -> bool:
        if isinstance(statement, syntax.FUNCTIONS):
            self._statements.append((statement, Unit(self.file, owner, statement)))
        return isinstance(statement, syntax.FUNCTIONS)

    def methods(self, name: str) -> Iterator[tuple[ast.stmt, Unit]]:
        """Each with its class."""
        cls = None
        for statement, unit in self._statements:
            cls = statement if unit is None else cls
            if cls and unit and unit.owner and unit.name == name:
                yield cls, unit

    def may_refer_to(self, statement: ast.stmt, name: str, *, is_method: bool) -> bool:
        """A local variable, or a field of `self`, is not the function or class of that name."""
        variables, fields = _references(statement)
        owners = fields.get(name, set()) - self._libraries
        return bool(owners) if is_method else name in variables or bool(owners - {"self"})

    def matching(self, pattern: re.Pattern[str]) -> Iterator[tuple[ast.stmt, Unit]]:
        line, position, done = 1, 0, 0
        for match in pattern.finditer(self._text):
            line += self._text.count("\n", position, match.start())
            position = match.start()
            end = bisect_right(self._starts, line)
            first = max(0, bisect_left(self._starts, line) - 1, done)
            for statement, unit in self._statements[first:end]:
                if unit is not None and line <= (statement.end_lineno or 0):
                    done = end
                    yield statement, unit


def forward_calls(statement: ast.stmt) -> Iterator[tuple[int, int]]:
    """Where each `.forward` of a call stands."""
    for node in syntax.walk(statement):
        callee = node.func if isinstance(node, ast.Call) else None
        if isinstance(callee, ast.Attribute) and callee.attr == "forward":
            yield callee.end_lineno or 0, max(0, (callee.end_col_offset or 0) - len(".forward"))


@syntax.remembered
def _references(statement: ast.stmt) -> tuple[set[str], dict[str, set[str]]]:
    """The outer variables that it reads, and its attributes with the names that they follow."""
    variables, bound, fields = set[str](), set[str](), dict[str, set[str]]()
    declared: set[str] = set()
    for node in syntax.walk(statement):
        if isinstance(node, ast.Name):
            (variables if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            fields.setdefault(node.attr, set()).add(getattr(node.value, "id", ""))
        elif isinstance(node, ast.Global):
            declared.update(node.names)
    if not isinstance(statement, syntax.FUNCTIONS):
        return variables, fields
    arguments = statement.args
    bound.update(p.arg for p in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs))
    defaults = (syntax.last_name(default) for default in syntax.defaults(statement).values())
    return (variables - bound).union(defaults, declared), fields
