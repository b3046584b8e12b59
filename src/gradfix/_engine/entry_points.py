"""Chooses where runs start: climbs from each call of interest to the code that may lead to it."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gradfix._engine import seeds
from gradfix._interp import syntax
from gradfix._interp.entries import Entry
from gradfix._source.imports import ImportGraph
from gradfix._source.project import Project, SourceFile
from gradfix._torch import spellings

_CLIMB_FROM_FORWARD_CALL = 6  # from a backward pass, the climb goes all the way
_COMMON = 12  # files that mention a name; beyond that, only those that import it count
_LEVELS_WITHOUT_TRAINING = 2  # of callers with no sign of training, after which the climb ends
_SIGNS_OF_TRAINING = (b".step(", b"zero_grad", b"__main__", b".fit(", b".train(")
_IMPORT_STEPS = 3
_CALLED_THROUGH_CLASS = spellings.words(
    "forward __call__ __init__ __post_init__ training_step backward"
)
_TORCH_METHODS = spellings.words(
    "forward backward step train eval update zero_grad __call__ __init__"
)


@dataclass(eq=False)
class Unit:
    """A module's body, a function or a method, with the functions nested in it."""

    file: SourceFile
    owner: str
    node: ast.FunctionDef | ast.AsyncFunctionDef | None
    height: int = 0
    levels_without_training: int = 0
    trains: bool = False
    callers: list[Unit] = field(default_factory=list)
    has_unseen_callers: bool = False
    is_given_up: bool = False  # its run ended before it came to anything of interest

    @property
    def name(self) -> str:
        return self.node.name if self.node else ""

    @property
    def key(self) -> tuple[Path, str, str]:
        return self.file.path, self.owner, self.name


class _Outline:
    """The units of one file, by line."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.body = Unit(file, "", None)
        self.units: list[Unit] = []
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
            self.units.append(Unit(self.file, owner, statement))
            self._statements.append((statement, self.units[-1]))
        return isinstance(statement, syntax.FUNCTIONS)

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


class EntryPoints:
    def __init__(self, project: Project, graph: ImportGraph, seed_files: Iterable[Path]) -> None:
        self._project, self._graph = project, graph
        self._outlines: dict[Path, _Outline | None] = {}
        self._climbed: set[tuple[Unit, bool]] = set()
        self._related: dict[tuple[Path, bool], list[Path]] = {}
        self._watched = set(spellings.BACKWARD_CALLS) | {"step"}
        self.seeds = dict.fromkeys(unit for path in seed_files for unit in self._seeds(path))
        self._watched.update(unit.name for unit in self.seeds if unit.trains)
        self._units = list(self.seeds)

    @property
    def watched(self) -> frozenset[str]:
        return frozenset(self._watched)

    def above(self, starts: Iterable[Unit]) -> list[Unit]:
        """These seeds and the code that may lead to them, callers first."""
        found = dict.fromkeys(starts)
        self._climb(found)
        self._watched.update(unit.name for unit in found if unit.trains)
        self._units = list(self.seeds | found)
        return sorted(found, key=lambda u: (u.node is not None, -u.height, u.key))

    def entry(self, unit: Unit) -> Entry:
        if not unit.owner:
            return Entry(unit.file.path, "", unit.name, unit not in self.seeds)
        rivals = [
            other
            for other in self._units
            if other.key[:2] == unit.key[:2] and other is not unit and other.trains
            if not any(caller.key[:2] == unit.key[:2] for caller in other.callers)
        ]
        call = f".{unit.name}(".encode()
        is_called = (
            not rivals
            and unit.trains
            and any(call in self._project.data(p) for p in self._graph.imports)
        )
        return Entry(unit.file.path, unit.owner, unit.name, unit not in self.seeds, is_called)

    def is_reached_unseen(self, unit: Unit, unresolved: set[str]) -> bool:
        """Whether a caller may exist that no run has followed into this unit."""
        is_dispatched = bool(unit.owner) and unit.name in unresolved - _TORCH_METHODS
        is_lost = any(caller.is_given_up for caller in unit.callers)
        return unit.node is not None and (unit.has_unseen_callers or is_dispatched or is_lost)

    def is_near_training(self, unit: Unit) -> bool:
        """Whether its file steps an optimizer or, for a backward, a file that imports it does."""
        paths = self._graph.users([unit.file.path], int(unit.trains))
        return any(seeds.steps_optimizer(self._project.data(path)) for path in paths)

    def training_beside(self, units: Iterable[Unit], paths: set[Path]) -> list[Unit]:
        """Those whose backward one program may run together with code in these files."""
        users = self._graph.users(paths, _IMPORT_STEPS)
        return [
            unit
            for unit in units
            if users and unit.trains
            if not users.isdisjoint(self._graph.users([unit.file.path], _IMPORT_STEPS))
        ]

    def may_be_differentiated(self, path: Path, function: str) -> bool:
        """Whether code that is no seed, such as a call of `jacobian`, may go back through it."""
        texts = map(self._project.data, self._graph.users([path], _IMPORT_STEPS))
        return function not in self._watched and any(
            function.encode() in data and seeds.differentiates_functions(data) for data in texts
        )

    def _outline(self, path: Path) -> _Outline | None:
        if path not in self._outlines:
            file = self._project.parsed(path)
            self._outlines[path] = _Outline(file) if file else None
        return self._outlines[path]

    def _seeds(self, path: Path) -> Iterator[Unit]:
        outline = self._outline(path)
        if outline is None:
            return
        names = seeds.backward_names(outline.file.document.text)
        self._watched.update(names)
        for statement, unit in outline.matching(seeds.pattern_for(names)):
            trains, calls_forward = seeds.interest_in(statement, names)
            if trains or unit.name == "training_step":
                unit.trains = True
                self._watch_nested(statement)
            if unit.trains or calls_forward:
                yield unit

    def _watch_nested(self, statement: ast.stmt) -> None:
        nested = [n for n in syntax.walk(statement)[1:] if isinstance(n, syntax.FUNCTIONS)]
        for _ in range(2):
            self._watched.update(n.name for n in nested if self._watched & syntax.called_names(n))

    def _climb(self, found: dict[Unit, None]) -> None:
        frontier = list(found)
        height = 0
        while frontier:
            height += 1
            following: dict[Unit, None] = {}
            for unit in frontier:
                if (unit, unit.trains) not in self._climbed:
                    self._climbed.add((unit, unit.trains))
                    unit.callers = self._callers(unit)
                for caller in unit.callers:
                    if caller not in found or (unit.trains and not caller.trains):
                        following[caller] = None
                    if caller not in found:
                        data = self._project.data(caller.file.path)
                        shows_training = any(sign in data for sign in _SIGNS_OF_TRAINING)
                        caller.levels_without_training = (
                            0 if shows_training else unit.levels_without_training + 1
                        )
                    caller.height = max(caller.height, height)
                    if unit.trains and not caller.trains and caller.node is not None:
                        self._watched.add(unit.name)
                        self._watch_nested(caller.node)
                    caller.trains |= unit.trains
            found.update(following)
            frontier = [u for u in following if u.trains or height < _CLIMB_FROM_FORWARD_CALL]
        for unit in found:  # a caller must be tried before what it calls
            for caller in unit.callers:
                caller.height = max(caller.height, unit.height + 1)

    def _callers(self, unit: Unit) -> list[Unit]:
        if unit.node is None:
            return []
        if unit.levels_without_training >= _LEVELS_WITHOUT_TRAINING:
            unit.has_unseen_callers = True
            return []
        is_implicit = bool(unit.owner) and unit.name in _CALLED_THROUGH_CLASS
        name = unit.owner if is_implicit else unit.name
        spelled = rf"\.{name}\b" if unit.owner and not is_implicit else rf"{name}\b"
        in_bytes = re.compile(spelled.encode() if name.isascii() else b"")
        paths = [
            path
            for path in self._related_files(unit.file.path, is_method=bool(unit.owner))
            if in_bytes.search(self._project.data(path))
        ]
        mentions = len(paths)
        if mentions > _COMMON:  # most of them will mean something else by it
            near = self._graph.users([unit.file.path], 1)
            paths = [path for path in paths if path in near]
            paths = paths if unit.trains else paths[: _COMMON // 2]
        callers: dict[Unit, None] = {}
        for path in paths:
            outline = self._outline(path)
            unit.has_unseen_callers |= outline is None
            for statement, caller in outline.matching(re.compile(spelled)) if outline else ():
                is_own = is_implicit and caller.key[:2] == unit.key[:2]
                if caller is not unit and not is_own and name in syntax.mentioned_names(statement):
                    callers[caller] = None
        unit.has_unseen_callers |= len(paths) < mentions
        return list(callers) if unit.trains else self._some_of(unit, list(callers))

    def _some_of(self, unit: Unit, callers: list[Unit]) -> list[Unit]:
        """For a `.forward` call, a few callers show what it is called on as well as all do."""
        unit.has_unseen_callers |= len(callers) > _COMMON
        return callers[:_COMMON]

    def _related_files(self, path: Path, *, is_method: bool) -> list[Path]:
        """Files that may call into this one: a method's caller need not import its class."""
        if (path, is_method) not in self._related:
            related = self._graph.users([path], _IMPORT_STEPS)
            if is_method:
                related |= self._graph.used(self._graph.users([path], 1), 1)
            self._related[path, is_method] = [path, *sorted(related - {path})]
        return self._related[path, is_method]
