"""What a rule is, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, NamedTuple

from gradfix._results import Diagram, Severity
from gradfix._rewrite.edits import Edit
from gradfix._source.span import Span

if TYPE_CHECKING:
    from gradfix._autograd.graph import Backward, Node
    from gradfix._autograd.trace import Failure, Trace
    from gradfix._interp.values import Term

Story = Sequence[tuple[Span, str]]


class Stage(IntEnum):
    """Fixes settle in this order, since each stage may make or remove work for the later ones."""

    SPELL = auto()
    CARRY = auto()
    REFRESH = auto()
    CUT = auto()
    KEEP = auto()
    MEND = auto()
    TRIM = auto()
    TIDY = auto()


class Promise(Enum):
    """What the re-check demands of a fix, beyond that it makes no new fault."""

    SAME_GRADIENTS = auto()  # every use of a gradient gets exactly what it got
    SAME_PATHS = auto()  # the steps meant for each loss get exactly what they were to get
    SAME_LOSSES = auto()  # each loss is computed as before, and reaches the steps meant for it
    SAME_STEPS = auto()  # each loss still reaches the steps meant for it
    NO_FAULT = auto()  # nothing more


@dataclass(frozen=True)
class Candidate:
    description: str
    edits: tuple[Edit, ...]
    promise: Promise
    risk: str | None = None  # why it is unsafe
    at: Span | None = None  # where the finding is shown if this candidate is taken
    consequences: tuple[str, ...] = ()  # sentences for the effect line
    is_same_run: bool = False  # the interpreter takes the same path before and after
    unconfirmed: tuple[str, ...] = ()  # the guesses without which it does not hold; by the engine

    @property
    def is_safe(self) -> bool:
        return self.risk is None and not self.unconfirmed


@dataclass(frozen=True, kw_only=True)
class Report:
    at: Span
    severity: Severity
    message: str
    story: Story = ()
    candidates: Sequence[Candidate] = ()  # best first
    raises: str | None = None
    advice: str | None = None  # None: say nothing unless a fix passes the re-check
    failure: Failure | None = None
    mends: set[Node] | None = None  # the broken nodes of `failure` that the fix answers for
    backwards: Sequence[Backward] = ()  # others that it concerns
    terms: Sequence[Term] = ()  # what else it is about, for finding the guesses that bear on it
    assumptions: tuple[str, ...] = ()  # filled in by the engine
    diagram: Diagram | None = None
    has_own_cause: bool = False  # it is told beside other reports on the same failure


class HoldBack(NamedTuple):
    """A rule has a reason not to report here."""

    at: Span
    reason: str
    is_veto: bool = True  # it outweighs a report from another entry point


Check = Callable[["Trace"], Iterator[Report | HoldBack]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    stage: Stage
    check: Check = field(repr=False)
    explanation: str = field(repr=False)
    why_it_works: str = field(repr=False)  # one sentence on its repair, for pull requests

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]


def rule(
    code: str, name: str, stage: Stage, explanation: str, why_it_works: str
) -> Callable[[Check], Rule]:
    return lambda check: Rule(code, name, stage, check, explanation.strip(), why_it_works)
