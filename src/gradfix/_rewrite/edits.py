"""The edits that a rule may ask for, as plain data. Every span is exactly one `ast` node's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gradfix._source.span import Span

Container = Literal["list", "tuple", "dict"]
Side = Literal["before", "after"]


@dataclass(frozen=True)
class Detach:
    """`x` becomes `x.detach()`, or a comprehension that detaches a container's items."""

    at: Span
    nesting: tuple[Container, ...] = ()  # outermost first
    keep_grad: bool = False  # add `.requires_grad_()`


@dataclass(frozen=True)
class Suffix:
    """`x` becomes `x` + `code`, such as `.clone()` or `()`, with parentheses where needed."""

    at: Span
    code: str


@dataclass(frozen=True)
class Surround:
    """`x` becomes `function(x)`, such as `nn.ModuleList([...])`."""

    at: Span
    function: str


@dataclass(frozen=True)
class Unwrap:
    """An expression gives way to one inside it, as `x.detach()` to `x`, followed by `suffix`."""

    at: Span
    keep: Span
    suffix: str = ""


@dataclass(frozen=True)
class Replace:
    """An expression, an assignment's target or a simple statement gives way to `code`."""

    at: Span
    code: str


@dataclass(frozen=True)
class DropArgument:
    """A call loses the argument whose value is `value`, and any positional `None` left last."""

    at: Span
    value: Span


@dataclass(frozen=True)
class SetKeyword:
    """A call gains `name=code`, or its keyword of that name gets this value."""

    at: Span
    name: str
    code: str


@dataclass(frozen=True)
class RenameKeyword:
    """A call's keyword argument `old` is named `new`."""

    at: Span
    old: str
    new: str


@dataclass(frozen=True)
class RenameAttribute:
    """The attribute expression `a.b` becomes `a.name`, as `.sample` to `.rsample`."""

    at: Span
    name: str


@dataclass(frozen=True)
class CallModule:
    """The call `m.forward(x)` becomes `m(x)`."""

    at: Span


@dataclass(frozen=True)
class OutOfPlace:
    """The statement `x += y` becomes `x = x + y`."""

    at: Span


@dataclass(frozen=True)
class AssignmentToCall:
    """The statement `a.b = v` becomes `a.method(v)`."""

    at: Span
    method: str


@dataclass(frozen=True)
class Insert:
    """One new line of code beside the statement `at`, in its block."""

    at: Span
    side: Side
    code: str


@dataclass(frozen=True)
class DetachVariable:
    """The new statement `x = x.detach()` beside the statement `at`, in its block."""

    at: Span
    side: Side
    target: str
    nesting: tuple[Container, ...] = ()


@dataclass(frozen=True)
class Remove:
    """A statement goes. Its comments stay."""

    at: Span


@dataclass(frozen=True)
class Enclose:
    """The sibling statements from `at` to `last` go under `with header:`, with their comments."""

    at: Span
    last: Span
    header: str


@dataclass(frozen=True)
class Decorate:
    """The function definition `at` gains `@code` as its innermost decorator."""

    at: Span
    code: str


@dataclass(frozen=True)
class Undecorate:
    """The function definition `at` loses one of its decorators. Comments above that stay."""

    at: Span
    index: int


@dataclass(frozen=True)
class Carried:
    """A statement on its way elsewhere. A moved one takes its comments along; a copy has none."""

    statement: Span
    copy: bool
    edits: tuple[InlineEdit, ...] = ()  # made only in the text that arrives
    under: Span | None = None  # the `with` statement round it, whose header is repeated


@dataclass(frozen=True)
class Relocate:
    """Statements arrive, in this order, beside the statement `at`, in its block."""

    at: Span
    side: Side
    statements: tuple[Carried, ...]


InlineEdit = (
    Detach
    | Suffix
    | Surround
    | Unwrap
    | Replace
    | DropArgument
    | SetKeyword
    | RenameKeyword
    | RenameAttribute
    | CallModule
    | OutOfPlace
    | AssignmentToCall
)
StatementEdit = Insert | DetachVariable | Remove | Enclose | Decorate | Undecorate | Relocate
Edit = InlineEdit | StatementEdit
