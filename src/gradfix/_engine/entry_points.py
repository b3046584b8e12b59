"""Chooses where runs start: climbs from each call of interest to the code that may lead to it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from functools import cache
from pathlib import Path

from gradfix._engine import seeds
from gradfix._engine.options import Observed
from gradfix._engine.outline import Outline, Unit, forward_calls
from gradfix._interp import syntax
from gradfix._interp.entries import Entry, Method
from gradfix._interp.records import Watched
from gradfix._source.imports import ImportGraph
from gradfix._source.project import Project
from gradfix._torch import spellings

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
_ALWAYS_WATCHED = spellings.BACKWARD_CALLS | {"step"}


class EntryPoints:
    """An entry point depends only on the project, never on which of its files are checked."""

    def __init__(
        self,
        project: Project,
        graph: ImportGraph,
        seed_files: Sequence[Path],
        checked: Collection[Path],
    ) -> None:
        self._project, self._graph = project, graph
        self._stems = {name for path in project.paths for name in (path.stem, path.parent.name)}
        self._outlines: dict[Path, Outline | None] = {}
        self._aliases: dict[Path, frozenset[str]] = {}
        self._watched_from = cache(self._watched)
        self._related_to = cache(self._related_files)
        self._may_run_checked = graph.users(checked)
        found = dict.fromkeys(unit for path in seed_files for unit in self._seeds(path))
        self._backward_seeds = [unit for unit in found if unit.goes_backward]
        self.forward_seeds = [u for u in found if u.forward_calls and u.file.path in checked]
        self.lone_forwards = [u for p in seed_files if p in checked for u in self._lone_forwards(p)]
        self._training = self._climb(self._backward_seeds)
        self.training = self._worth_running(self._training)

    def above(self, starts: Iterable[Unit]) -> list[Unit]:
        """These seeds and the code that may lead to them, callers first."""
        return self._worth_running(self._climb(starts))

    def _worth_running(self, heights: dict[Unit, int]) -> list[Unit]:
        units = (unit for unit in heights if unit.file.path in self._may_run_checked)
        return sorted(units, key=lambda unit: (unit.node is not None, -heights[unit], unit.key))

    def entry(self, unit: Unit) -> Entry:
        path, is_mere_caller = unit.file.path, not (unit.goes_backward or unit.forward_calls)
        watched = self._watched_from(path)
        return Entry(path, watched, unit.owner, unit.name, is_mere_caller, self._is_sole(unit))

    def observed(self, run: Observed) -> Entry:
        (path, function), watched = run.start, self._watched_from(run.start[0])
        names = watched.names.union(name for _, name in run.training)
        watched = watched._replace(names=names, functions=watched.functions | run.training)
        return Entry(path, watched, function=function, is_observed=True, facts=run.facts)

    def as_if_trained(self, unit: Unit) -> Entry:
        path = unit.file.path
        return Entry(path, self._watched_from(path), unit.owner, unit.name, is_as_if_trained=True)

    def _lone_forwards(self, path: Path) -> Iterator[Unit]:
        """Forward passes that may hold a fault, whether or not a trainer is in sight."""
        outline = self._outline(path)
        for cls, unit in outline.methods("forward") if outline else ():
            assert unit.node is not None
            lines = unit.file.document.lines
            own, whole = (
                "\n".join(lines[n.lineno : n.end_lineno]) + "\n" for n in (unit.node, cls)
            )
            if (
                seeds.may_fail_alone(own, whole)
                and unit.node.args.args[:1]
                and not unit.goes_backward
            ):
                yield unit

    def _is_sole(self, unit: Unit) -> bool:
        if not unit.owner or unit not in self._training:
            return False
        has_rival = any(
            other.key[:2] == unit.key[:2]
            and other is not unit
            and not any(caller.key[:2] == unit.key[:2] for caller in other.callers or ())
            for other in self._training
        )
        call = f".{unit.name}(".encode()
        return not has_rival and any(call in self._project.data(p) for p in self._graph.imports)

    def is_reached_unseen(self, unit: Unit, lost_in: set[Path]) -> bool:
        """Whether a caller may exist that no run has followed into this unit. The runs that start
        in the files `lost_in` have called a method of its name on an unknown object."""
        may_be_dispatched = bool(unit.owner and lost_in) and unit.name not in _TORCH_METHODS
        if may_be_dispatched and not lost_in.isdisjoint(self._graph.users([unit.file.path])):
            return True
        is_lost = any(caller.is_given_up for caller in unit.callers or ())
        return unit.node is not None and (unit.has_unseen_callers or is_lost)

    def may_be_differentiated(self, path: Path, function: str) -> bool:
        """Whether code that is no seed, such as a call of `jacobian`, may go back through it."""
        texts = map(self._project.data, self._graph.users([path], _IMPORT_STEPS))
        return function not in self._watched_from(path).names and any(
            function.encode() in data and seeds.differentiates_functions(data) for data in texts
        )

    def _watched(self, path: Path) -> Watched:
        """What leads to a backward pass, among the code that this file imports."""
        files = self._graph.used([path])
        units = [unit for unit in self._backward_seeds if unit.file.path in files]
        found = set(units)
        for unit in units:
            callers = [u for u in unit.callers or () if u.file.path in files and u not in found]
            found.update(callers)
            units += callers
        functions = {(unit.file.path, unit.name) for unit in units if unit.node}
        names = {name for _, name in functions} | _ALWAYS_WATCHED
        names.update(name for unit in units for name in self._aliases.get(unit.file.path, ()))
        for unit in units:
            names.update(_fields_that_go_backward(unit))
            nested = syntax.nested_functions(unit.node or unit.file.tree)
            leading = _leading_to(names, nested)
            names.update(leading)
            functions.update((unit.file.path, name) for name in leading)
        return Watched(frozenset(names), frozenset(functions), _ALWAYS_WATCHED)

    def _outline(self, path: Path) -> Outline | None:
        if path not in self._outlines:
            file = self._project.parsed(path)
            self._outlines[path] = Outline(file, self._is_in_project) if file else None
        return self._outlines[path]

    def _is_in_project(self, module: str) -> bool:
        """Also where it is found only through a changed `sys.path`."""
        return not self._stems.isdisjoint(module.split("."))

    def _seeds(self, path: Path) -> Iterator[Unit]:
        outline = self._outline(path)
        if outline is None:
            return
        names = self._aliases[path] = seeds.backward_names(outline.file.document.text)
        for statement, unit in outline.matching(seeds.pattern_for(names)):
            trains, calls_forward = seeds.interest_in(statement, names)
            unit.goes_backward |= trains or unit.name == "training_step"
            if calls_forward:
                unit.forward_calls += ((path, *at) for at in forward_calls(statement))
            if unit.goes_backward or unit.forward_calls:
                yield unit

    def _climb(self, starts: Iterable[Unit]) -> dict[Unit, int]:
        """Each unit with its height, so that a caller is tried before what it calls."""
        heights, idle = dict.fromkeys(starts, 0), dict[Unit, int]()
        units = list(heights)
        for unit in units:
            if idle.get(unit, 0) >= _LEVELS_WITHOUT_TRAINING:
                unit.has_unseen_callers |= unit.callers is None
                continue
            if unit.callers is None:
                unit.callers = self._callers(unit)
            for caller in unit.callers:
                data = self._project.data(caller.file.path)
                shows_training = any(sign in data for sign in _SIGNS_OF_TRAINING)
                levels = 0 if shows_training else idle.get(unit, 0) + 1
                if caller not in heights or levels < idle.get(caller, 0):
                    idle[caller] = levels
                    heights.setdefault(caller, heights[unit] + 1)
                    units.append(caller)
        for unit in heights:
            for caller in unit.callers or ():
                if caller in heights:
                    heights[caller] = max(heights[caller], heights[unit] + 1)
        return heights

    def _callers(self, unit: Unit) -> list[Unit]:
        unit.has_unseen_callers = False
        if unit.node is None:
            return []
        is_implicit = bool(unit.owner) and unit.name in _CALLED_THROUGH_CLASS
        is_method = bool(unit.owner) and not is_implicit
        found = self._users(unit, unit.owner if is_implicit else unit.name, is_method=is_method)
        callers = [u for u in found if not (is_implicit and u.key[:2] == unit.key[:2])]
        for name in _fields_that_go_backward(unit):
            callers += self._users(unit, name, is_method=True)
        return list(dict.fromkeys(callers))

    def _users(self, unit: Unit, name: str, *, is_method: bool) -> list[Unit]:
        spelled = rf"\.{name}\b" if is_method else rf"{name}\b"
        in_bytes = re.compile(spelled.encode() if name.isascii() else b"")
        related = self._related_to(unit.file.path, bool(unit.owner))
        paths = [path for path in related if in_bytes.search(self._project.data(path))]
        mentions = len(paths)
        if mentions > _COMMON:  # most of them will mean something else by it
            near = self._graph.users([unit.file.path], 1)
            paths = [path for path in paths if path in near]
        callers: dict[Unit, None] = {}
        for path in paths:
            outline = self._outline(path)
            unit.has_unseen_callers |= outline is None
            if outline is None:
                continue
            for statement, caller in outline.matching(re.compile(spelled)):
                if caller is not unit and outline.may_refer_to(
                    statement, name, is_method=is_method
                ):
                    callers[caller] = None
        unit.has_unseen_callers |= len(paths) < mentions
        return list(callers)

    def _related_files(self, path: Path, is_in_class: bool) -> list[Path]:
        """Files that may call into this one: a method's caller need not import its class."""
        related = self._graph.users([path], _IMPORT_STEPS)
        if is_in_class:
            related |= self._graph.used(self._graph.users([path], 1), 1)
        return [path, *sorted(related - {path})]


def _leading_to(names: Set[str], functions: Sequence[Method]) -> set[str]:
    found: set[str] = set()
    for _ in range(2):
        wanted = found | names
        found.update(f.name for f in functions if not wanted.isdisjoint(syntax.called_names(f)))
    return found


def _fields_that_go_backward(unit: Unit) -> list[str]:
    """As after `self.train_step = train_step`, for a function that the method defines."""
    if unit.node is None or not unit.goes_backward:
        return []
    leading = _leading_to(spellings.BACKWARD_CALLS, syntax.nested_functions(unit.node))
    return [name for name, held in syntax.stored_closures(unit.node).items() if held & leading]
