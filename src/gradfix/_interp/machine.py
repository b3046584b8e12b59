"""The state of one run: the live guard, the stack, the variables and the log."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gradfix._interp import budgets
from gradfix._interp.facts import Facts
from gradfix._interp.guards import FALSE, TRUE, Guards
from gradfix._interp.records import (
    Binding,
    Call,
    Change,
    Execution,
    Frame,
    Gap,
    Loop,
    Missing,
    Trip,
    Watched,
    hide_behind_both_branches,
)
from gradfix._interp.values import (
    IMMUTABLE,
    NO,
    YES,
    Choice,
    Class,
    Const,
    Count,
    Event,
    Function,
    Instance,
    Kind,
    Module,
    Option,
    Scope,
    Seq,
    Stream,
    Table,
    Term,
    Value,
    bindings_of,
)
from gradfix._interp.widening import Widening
from gradfix._source.span import Span

if TYPE_CHECKING:
    from gradfix._interp.library import Library
    from gradfix._interp.records import Operand
    from gradfix._source.project import Project, SourceFile

Cells = dict[Hashable, Binding]
Dependency = tuple[Cells, Hashable, Binding]  # what a variable or field held when it was read
_NO_KEYWORDS: Mapping[str, Value] = {}


@dataclass(slots=True)
class Exits:
    """The guards under which the innermost loop has been left, or its trip cut short."""

    broke: int = FALSE
    continued: int = FALSE


class Machine(ABC):
    def __init__(
        self,
        project: Project,
        library: Library,
        watched: Watched,
        file: SourceFile,
        facts: Facts | None = None,
    ) -> None:
        self.facts = facts
        self.project = project
        self.library = library
        self.entry_file = file
        self._watched, self.watched = watched, watched.names
        self.guards = Guards(budgets.GUARD_STEPS)
        self.widening = Widening(self.guards)
        self.ends = 0  # how often a path has raised or left the program
        self.live = TRUE
        self.mode = TRUE  # the library's own switch; every term records it
        self.time = 0
        self.deadline: int | None = None  # of the side call under way
        self.guard_deadline = 0  # the same, for its work on guards
        self.idle_since: int | None = None  # in a call that a loop makes only for its effects
        self.patience: int | None = None
        self.milestones = 0  # the library counts the operations that deserve more trips
        self.frame = self.entry_frame = Frame(file, Scope(file, None, TRUE), 0)
        start = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        self.execution = Execution(start, self.frame, None, TRUE, None, 0)
        self.trip: Trip | None = None
        self.assumed_loop: Loop | None = None  # repeats a method whose callers are unseen
        self.exits = Exits()
        self.raised: list[int] = []  # one guard for each enclosing `try`
        self.on_yield: Callable[[Value], None] | None = None
        self.log: list[Term] = []
        self.frames: list[Frame] = []
        self.executions: list[Execution] = []
        self.side_effects: list[tuple[int, int]] = []  # when, and the birth of what was changed
        self.changes: list[Change] = []  # the same, with plain assignments too
        self.statements_run: set[ast.stmt] = set()
        self.too_long: set[ast.AST] = set()  # functions that have spent their budget once
        self.last_novelty = 0  # when a statement last ran for the first time
        self.gap: Gap | None = None  # why a part of the program that matters was left out
        self.blind_spot: Gap | None = None  # something that the run could not follow at all
        self.missing: list[Missing] = []  # the run goes on past these
        self.appended: list[tuple[Seq, Call, Execution]] = []
        self.dependencies: list[Dependency] = []  # reads of what was there before the call
        self.modules: dict[object, Module] = {}
        self.registries: set[Term] = set()  # that fill themselves, with code of the project
        self.instances: dict[Class, list[Instance]] = {}
        self.term_cells: dict[Term, Cells] = {}
        self.conditions: dict[Hashable, int] = {}
        self.exclusions: dict[Hashable, tuple[int, int]] = {}
        self._origins: dict[Hashable, Term] = {}

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def run_block(self, block: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def call(self, callee: Value, call: Call) -> Value: ...

    @abstractmethod
    def call_method(self, receiver: Value, name: str, call: Call) -> Value: ...

    @abstractmethod
    def attribute(self, value: Value, name: str, node: ast.expr | ast.stmt) -> Value: ...

    @abstractmethod
    def collect(self, iterable: Value, node: ast.expr | ast.stmt) -> Value:
        """The iterable as a new `Seq`, or as a term where its items cannot be told apart."""

    def watches(self, function: Function) -> bool:
        name, (names, _, anywhere) = function.name, self._watched
        path = function.scope.file.path
        return name in names and (name in anywhere or self.watches_name(path, name))

    def watches_name(self, path: Path, name: str) -> bool:
        return (path, name) in self._watched.functions

    def pass_milestone(self) -> None:
        self.milestones += 1
        self.patience = None
        if self.milestones > budgets.MILESTONES:
            raise budgets.BudgetError(f"it has more than {budgets.MILESTONES:,} calls of interest")
        for trip in self.trip.stack() if self.trip else ():
            trip.loop.is_busy = True
            if not trip.loop.is_exact:
                break

    def tick(self) -> int:
        self.time = time = self.time + 1
        if self.patience is not None and time > self.patience:
            raise budgets.FruitlessError("it leads nowhere of interest soon enough")
        if time > budgets.STEPS:
            raise budgets.BudgetError(f"it takes more than {budgets.STEPS:,} steps")
        return time

    def gap_here(self, reason: str) -> Gap:
        return Gap(reason, Span.of(self.execution.frame.file.path, self.execution.node))

    def lose_track(self, reason: str) -> None:
        self.blind_spot = self.gap_here(reason)

    def note_missing(self, binding: Binding | None, node: ast.expr | ast.stmt) -> None:
        """The program needs this binding, or an earlier one, and nothing may catch the error."""
        unbound = self.live
        for earlier in bindings_of(binding):
            unbound = self.guards.without(unbound, earlier.guard)
        around = (e.node for caller in self.execution.stack() for e in caller.nesting())
        if unbound and not self.raised and not any(isinstance(b, ast.With) for b in around):
            self.missing.append(Missing(unbound, self.time, node, is_field=binding is not None))

    def emit(
        self,
        kind: Kind,
        node: ast.expr | ast.stmt,
        name: str = "",
        receiver: Value | None = None,
        args: Sequence[Value] = (),
        kwargs: Mapping[str, Value] = _NO_KEYWORDS,
        operands: Sequence[Operand] = (),
    ) -> Term:
        self.time += 1
        term = Term(
            kind, name, receiver, args, kwargs, operands, node,
            self.live, self.mode, self.time, self.frame, self.execution, self.trip,
        )  # fmt: skip
        self.log.append(term)
        return term

    def note(
        self,
        event: Event,
        node: ast.expr | ast.stmt,
        receiver: Value | None = None,
        args: Sequence[Value] = (),
    ) -> Term:
        term = self.emit(Kind.EVENT, node, "", receiver, args)
        term.event = event
        return term

    def emit_call(self, kind: Kind, name: str, receiver: Value | None, call: Call) -> Term:
        node, kwargs = call.node, _NO_KEYWORDS
        if call.kwargs:
            kwargs = dict(zip(call.kwargs, self.snapshots(call.kwargs.values(), node), strict=True))
        args = self.snapshots(call.args, node)
        return self.emit(kind, node, name, receiver, args, kwargs, call.operands)

    def snapshots(self, values: Collection[Value], node: ast.expr | ast.stmt) -> list[Value]:
        for value in values:
            if type(value) not in IMMUTABLE:
                return [self.snapshot(value, node) for value in values]
        return [*values]

    def unknown(self, node: ast.expr | ast.stmt, *made_from: Value) -> Term:
        return self.emit(Kind.UNKNOWN, node, args=self.snapshots(made_from, node))

    def imported(self, name: str, node: ast.expr | ast.stmt) -> Term:
        term = self._origins.get(name)
        if term is None:
            term = self._origins[name] = self.emit(Kind.IMPORT, node, name)
        return term

    def identify(self, term: Term, *identity: Hashable) -> Term:
        """Make the term stand for the same object as earlier ones with this identity."""
        origin = self._origins.setdefault(identity, term)
        if origin is not term:
            term.same_as = origin.origin
        return term

    def is_identified(self, *identity: Hashable) -> bool:
        return identity in self._origins

    def identity(self, value: Value) -> Hashable:
        if isinstance(value, Term):
            return value.same_as or value
        if isinstance(value, Const):
            return ("constant", value.value)
        if isinstance(value, Count):
            return ("constant", value.witness) if value.is_exact else (value.family, value.witness)
        if isinstance(value, Choice):
            return tuple((guard, self.identity(inner)) for guard, inner in value.options)
        if isinstance(value, Seq):
            if value.kind == "tuple":
                return tuple(self.identity(inner) for _, inner in value.entries)
            return (value, len(value.entries))
        return value

    def note_side_effect(self, born: int, added: Value | None = None) -> None:
        self.side_effects.append((self.time, born))
        self.changes.append(Change(self.time, born, added))

    def note_store(self, born: int, binding: Binding) -> None:
        self.changes.append(Change(self.time, born, binding))

    def snapshot(self, value: Value, node: ast.expr | ast.stmt, depth: int = 4) -> Value:
        """The value as it is now, safe from later changes to the containers in it."""
        if type(value) in IMMUTABLE or not depth:
            return value
        if isinstance(value, Seq):
            entries = [(g, self.snapshot(v, node, depth - 1)) for g, v in value.entries]
            return Seq(value.kind, entries, value.born, value.is_exact, value.operands)
        if isinstance(value, Table):
            copy = Table(value.born, keys=dict(value.keys), is_exact=value.is_exact)
            for key in value.cells:
                if (inner := self.read(value.cells, key)) is not None:
                    self.write(copy.cells, key, self.snapshot(inner, node, depth - 1), TRUE)
            return copy
        if isinstance(value, Choice):
            return Choice([(g, self.snapshot(v, node, depth - 1)) for g, v in value.options])
        if isinstance(value, Stream) and value.is_context:
            self.lose_track("a context manager is entered out of sight")
        return self.collect(value, node) if isinstance(value, Stream) else value

    def write(
        self,
        cells: Cells,
        key: Hashable,
        value: Value,
        born_under: int,
        target: ast.expr | None = None,
        owner: Value | None = None,
    ) -> Binding:
        guard = TRUE if self.live == born_under else self.live
        previous = None if guard == TRUE else cells.get(key)
        while previous is not None and self.guards.implies(previous.guard, guard):
            previous = previous.previous
        binding = Binding(value, guard, previous, self.execution, target, self.time, owner)
        if previous is not None and previous.previous is not None:
            hide_behind_both_branches(binding)
        cells[key] = binding
        if target is not None:
            self.execution.writes.append(binding)
        return binding

    def read(self, cells: Cells, key: Hashable, node: ast.expr | None = None) -> Value | None:
        binding = cells.get(key)
        if binding is None:
            return None
        if binding.target is not None and binding.time < self.frame.start:
            self.dependencies.append((cells, key, binding))
        live = self.live
        if binding.guard in (TRUE, live) and live and _is_settled(binding.value):
            if node is not None and binding.target is not None:
                binding.readers.append((node, self.execution))
                self.execution.reads.append((node, binding))
            return binding.value
        return self._read_guarded(binding, node)

    def _read_guarded(self, binding: Binding | None, node: ast.expr | None) -> Value | None:
        remaining = self.live
        options: list[Option] = []
        while binding is not None and remaining:
            guard = binding.guard
            is_rest = len(options) >= self.most_choices  # these are not told apart
            holds = remaining if guard == TRUE or is_rest else self.guards.both(remaining, guard)
            if holds:
                if node is not None and binding.target is not None:
                    binding.readers.append((node, self.execution))
                    self.execution.reads.append((node, binding))
                if holds == self.live and _is_settled(binding.value):
                    return binding.value
                options.append((holds, binding.value))
                if not is_rest:
                    remaining = self.guards.without(remaining, guard)
                    remaining = self.widening.within(remaining, self.live)
            binding = binding.previous
        return self.choose(options) if options else None

    def older_reads(self, first: int, start: int) -> list[Dependency]:
        """Of the dependencies from this position on, those that were there at that time."""
        older = {entry[2]: entry for entry in self.dependencies[first:] if entry[2].time <= start}
        return list(older.values())

    def has_changed_since(self, start: int) -> bool:
        """Whether anything that existed at that time has been assigned to or filled since."""
        for time, born, _ in reversed(self.changes):
            if time < start:
                return False
            if born < start:
                return True
        return False

    def choose(self, options: Iterable[Option]) -> Value:
        """One value for several guarded ones, without those that cannot be live."""
        both = self.guards.both
        merged: dict[Hashable, Option] = {}
        for outer, value in options:
            outer = both(outer, self.live)
            for guard, inner in value.options if isinstance(value, Choice) else ((TRUE, value),):
                if guard := both(outer, guard):
                    key = _key_for_merging(inner)
                    if key in merged:
                        guard = self.guards.either(guard, merged[key][0])
                    merged[key] = (guard, inner)
        kept = list(merged.values())
        if len(kept) == 1:
            return kept[0][1]
        if len(kept) > budgets.NUMBERS_TOLD_APART and any(isinstance(v, Count) for _, v in kept):
            kept = self._blurred(kept)
            if len(kept) == 1:
                return kept[0][1]
        if not kept:
            return self.unknown(self.execution.node)
        kept = kept if len(kept) <= self.most_choices else self._thinned(kept)
        return self.widening.choice(kept, self.live)

    def _blurred(self, options: list[Option]) -> list[Option]:
        """A counter that has grown under many conditions is just some number."""
        numbers = [
            o
            for o in options
            if isinstance(o[1], Count) or type(getattr(o[1], "value", None)) is int
        ]
        counts = [value for _, value in numbers if isinstance(value, Count)]
        guard = FALSE
        for part, _ in numbers:
            guard = self.guards.either(guard, part)
        latest = max(counts, key=lambda count: count.witness)
        blurred = Count(latest.witness, False, latest.family, is_lower_bound=False)
        return [(guard, blurred), *(option for option in options if option not in numbers)]

    def _thinned(self, options: list[Option]) -> list[Option]:
        rest, guard = options[self.most_choices - 1 :], FALSE
        for part, _ in rest:
            guard = self.guards.either(guard, part)
        pick = self.emit(Kind.PICK, self.execution.node, args=[value for _, value in rest])
        return [*options[: self.most_choices - 1], (guard, pick)]

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Act on each possibility under its own guard, and join the results."""
        if not isinstance(value, Choice):
            return action(value)
        before, lost = self.live, FALSE
        results = []
        for guard, inner in value.options:
            self.live = entered = self.guards.both(before, guard)
            if entered:
                result = action(inner)
                results.append((self.live, result))
                lost = self.guards.either(lost, self.guards.without(entered, self.live))
        self.live = self.guards.without(before, lost)
        return self.choose(results)

    def under(self, guard: int, action: Callable[[], object]) -> None:
        before = self.live
        self.live = self.guards.both(before, guard)
        if self.live:
            action()
        self.live = self.guards.either(self.live, self.guards.without(before, guard))

    def end_path(self) -> None:
        self.live = FALSE
        self.ends += 1

    def resume(self, guard: int) -> None:
        """Go on under this guard, though the program has ended on some of its paths."""
        self.widening.note_dead_end(self.guards.without(guard, self.live))
        self.live = guard

    def boolean(self, guard: int) -> Value:
        if guard <= TRUE:
            return YES if guard else NO
        return self.choose([(guard, YES), (guard ^ 1, NO)])

    @property
    def lateness(self) -> int:
        return self.trip.lateness if self.trip else 0

    @property
    def is_crude(self) -> bool:
        """Whether the side call under way has grown so entangled that few values are told apart."""
        return self.deadline is not None and self.guards.effort > self.guard_deadline

    @property
    def most_choices(self) -> int:
        return budgets.CRUDE_CHOICES if self.is_crude else budgets.CHOICES

    @property
    def is_overdue(self) -> bool:
        return self.deadline is not None and self.time > self.deadline

    def note_progress(self) -> None:
        """The library has seen something happen that it tracks."""
        if self.idle_since is not None:
            self.idle_since = self.time

    @property
    def is_idle(self) -> bool:
        return self.idle_since is not None and self.time - self.idle_since > budgets.IDLE_STEPS

    @property
    def is_watching(self) -> bool:
        return self.deadline is None


def _is_settled(value: Value) -> bool:
    return type(value) is not Choice or value.is_wide


def _key_for_merging(value: Value) -> Hashable:
    return (type(value.value).__name__, value.value) if isinstance(value, Const) else value
