"""The values that a program computes with."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal

from gradfix._interp.guards import TRUE

if TYPE_CHECKING:
    from gradfix._interp.records import Binding, Call, Execution, Frame, Operand, Trip
    from gradfix._source.project import SourceFile


class Value:
    __slots__ = ()


Option = tuple[int, Value]  # a guard, and the value where it holds


@dataclass(slots=True, eq=False, repr=False)
class Const(Value):
    value: Any
    is_setting: bool = False  # written in the source for people to change


NONE = Const(None)
YES = Const(True)
NO = Const(False)


@dataclass(slots=True, eq=False, repr=False)
class Count(Value):
    """A loop's index or counter. Unless exact, `witness` stands for some later value."""

    witness: int
    is_exact: bool
    family: object  # shared by the successive values of one counter
    is_lower_bound: bool = True
    trip: Trip | None = None
    offset: int = 0  # from the index of `trip`


@dataclass(slots=True, eq=False, repr=False)
class Choice(Value):
    options: Sequence[Option]
    is_wide: bool = False  # its guards are its own, so that no condition narrows it


class Kind(Enum):
    IMPORT = auto()  # something outside the project; `name` is dotted
    FREE = auto()  # a name that nothing binds, as in a pasted excerpt
    FOREIGN = auto()  # given by a caller that cannot be seen
    UNKNOWN = auto()  # a value made from `args` in a way that is not followed
    PICK = auto()  # one of `args`
    SKIPPED = auto()  # the result of project code that a budget kept shut
    ATTRIBUTE = auto()
    ITEM = auto()
    ELEMENT = auto()  # what one trip takes from `receiver`
    CALL = auto()  # of `receiver`
    METHOD = auto()
    OPERATOR = auto()
    UPDATE = auto()  # `receiver += args[0]` and the like
    SET_ATTRIBUTE = auto()
    SET_ITEM = auto()
    ESCAPE = auto()  # `args` go where the run cannot follow
    DISCARD = auto()  # a statement that only names `receiver`
    EVENT = auto()  # logged by the library for its own later use; `event` says what happened


class Event:
    """The base of what a library logs beside the program's own operations."""

    __slots__ = ()
    may_be_none = False


@dataclass(slots=True, eq=False, repr=False)
class Term(Value):
    """An operation that the interpreter cannot carry out, and its result: one entry of the log."""

    kind: Kind
    name: str
    receiver: Value | None
    args: Sequence[Value]
    kwargs: Mapping[str, Value]
    operands: Sequence[Operand]
    node: ast.expr | ast.stmt
    guard: int
    mode: int
    time: int
    frame: Frame
    by: Execution
    trip: Trip | None
    event: Event | None = None
    same_as: Term | None = None
    label: str | None = None  # for the library to remember what it takes this for

    @property
    def origin(self) -> Term:
        """The first term that stood for the same object, such as an earlier read of `opt.net`."""
        return self.same_as or self

    def argument(self, position: int, keyword: str = "") -> Value | None:
        return self.args[position] if position < len(self.args) else self.kwargs.get(keyword)

    @property
    def is_statement(self) -> bool:
        """Whether it stands alone, so that it is run only for what it changes."""
        return isinstance(self.by.node, ast.Expr) and self.by.node.value is self.node

    def __repr__(self) -> str:
        return f"<{self.kind.name} {self.name} line {self.node.lineno} at {self.time}>"


@dataclass(slots=True, eq=False, repr=False)
class Seq(Value):
    kind: Literal["list", "tuple"]
    entries: list[Option]
    born: int = 0
    is_exact: bool = True  # False: a loop made it, and there may be more entries like these
    operands: Sequence[Operand] = ()  # where it was written out as `[a, b]`
    names: Sequence[str] = ()  # of a named tuple's fields
    is_unrolled: bool = False  # a loop over it visits every entry, however many there are

    @classmethod
    def of(cls, *values: Value) -> Seq:
        return cls("tuple", [(TRUE, value) for value in values])


@dataclass(slots=True, eq=False, repr=False)
class Table(Value):
    born: int
    cells: dict[Hashable, Binding] = field(default_factory=dict)
    keys: dict[Hashable, Value] = field(default_factory=dict)
    factory: Value | None = None
    fields_of: Instance | None = None  # whose `__dict__` this is
    is_exact: bool = True


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    file: SourceFile
    parent: Scope | None
    guard: int
    cells: dict[Hashable, Binding] = field(default_factory=dict)
    redirected: dict[str, Scope] = field(default_factory=dict)  # by `global` and `nonlocal`
    pending: dict[str, list[ast.stmt]] | None = None  # statements to run when a name is wanted
    stars: list[Value] = field(default_factory=list)
    owner: Class | None = None  # the class whose body this is
    is_comprehension: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Function(Value):
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    owner: Class | None = None
    style: Literal["plain", "static", "class", "property", "context", "dispatched"] = "plain"
    contexts: tuple[Value, ...] = ()  # entered round every call, as decorators do
    setter: Value | None = None  # of a property
    defaults: dict[str, Value] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name


@dataclass(slots=True, eq=False, repr=False)
class Bound(Value):
    """A method with its object, or a partial application."""

    function: Value
    args: tuple[Value, ...]
    kwargs: Mapping[str, Value] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class Native(Value):
    run: Callable[[Call], Value]
    name: str = ""


@dataclass(slots=True, eq=False, repr=False)
class Class(Value):
    name: str
    node: ast.ClassDef | None = None
    scope: Scope | None = None
    ancestors: list[Class] = field(default_factory=list)  # in resolution order, itself first
    outside_bases: tuple[str, ...] = ()  # dotted names; "?" for one that is unknown
    record_fields: Sequence[str] | None = None  # of a dataclass or named tuple


@dataclass(slots=True, eq=False, repr=False)
class Instance(Value):
    cls: Class
    shadow: Term  # stands for whatever the project's code does not define
    cells: dict[Hashable, Binding] = field(default_factory=dict)
    contents: Seq | Table | None = None  # where the class extends a container


@dataclass(slots=True, eq=False, repr=False)
class Super(Value):
    after: Class
    receiver: Value


@dataclass(slots=True, eq=False, repr=False)
class Module(Value):
    location: object  # the project's handle on it
    scope: Scope | None = None


@dataclass(slots=True, eq=False, repr=False)
class Range(Value):
    start: Value
    stop: Value
    step: Value


@dataclass(slots=True, eq=False, repr=False)
class Zipped(Value):
    parts: Sequence[Value]
    count_from: Value | None = None  # set by `enumerate`


@dataclass(slots=True, eq=False, repr=False)
class Stream(Value):
    """A generator. It runs when it is consumed, handing over each value as it is made."""

    run: Callable[[Callable[[Value], None]], None]
    is_context: bool = False
    items: Value | None = None  # all that it gives, once `next` has asked for one
    made_by: tuple[Function, Call] | None = None
    resume: Callable[[Call, Value], Value] | None = None  # once it is run `yield` by `yield`


IMMUTABLE = frozenset({Term, Const, Count})


def options_of(value: Value) -> Sequence[Option]:
    return value.options if type(value) is Choice else ((TRUE, value),)


def dotted_name(value: Value | None) -> str:
    return value.name if type(value) is Term and value.kind is Kind.IMPORT else ""


def bindings_of(binding: Binding | None) -> Iterator[Binding]:
    while binding is not None:
        yield binding
        binding = binding.previous


def terms_in(value: Value | None, depth: int = 6) -> Sequence[Term]:
    """Every term that the value may be, or may hold as a container."""
    if type(value) is Term:
        return (value,)
    if type(value) is Seq:
        inner = [entry for _, entry in value.entries]
    elif type(value) is Choice:
        inner = [option for _, option in value.options]
    elif type(value) is Table:
        inner = [binding.value for cell in value.cells.values() for binding in bindings_of(cell)]
    else:
        return ()
    return terms_among(inner, depth - 1) if depth else ()


def terms_among(values: Iterable[Value | None], depth: int = 6) -> list[Term]:
    found = []
    for value in values:
        if type(value) is Term:
            found.append(value)
        elif type(value) is not Const:
            found += terms_in(value, depth)
    return found
