"""`gradfix apply --interactive`: asks about each fix, and settles on a plan. Writes nothing."""

import sys
from collections.abc import Callable, Hashable
from enum import StrEnum

from gradfix._cli.console import Console
from gradfix._report.changes import render_changes
from gradfix._report.order import fixes_in_order
from gradfix._report.story import location, render_finding
from gradfix._results import Finding, GradfixError, Result
from gradfix._source.text import splices_between

_HELP = (
    "y, yes   make this fix",
    "n, no    leave it; the fixes that build on it are planned again",
    "a, all   make this fix and all that follow",
    "q, quit  leave this fix and all that follow; write those accepted so far",
    "Ctrl-C   write nothing",
)


class _Answer(StrEnum):
    YES = "yes"
    NO = "no"
    ALL = "all"
    QUIT = "quit"


class Review:
    def __init__(self, first: Result, plan: Callable[[frozenset[str]], Result]) -> None:
        """`plan` runs the engine again, without the fixes of the findings that it is given."""
        self.declined: frozenset[str] = frozenset()
        self._result, self._plan = first, plan
        self._accepted: set[Hashable] = set()
        self._console = Console.err()

    def settle(self) -> Result:
        """A result whose changes passed the re-check together, and hold only accepted fixes."""
        asked = 0
        while waiting := self._waiting():
            asked += 1
            match self._ask(waiting[0], f"({asked}/{asked + len(waiting) - 1})"):
                case _Answer.YES:
                    self._accepted.add(_essence(waiting[0]))
                case _Answer.NO:
                    self._decline_one(waiting[0])
                case _Answer.ALL:
                    break
                case _Answer.QUIT:
                    while waiting := self._waiting():  # a new plan may bring new fixes
                        self._decline(waiting)
        return self._result

    def _waiting(self) -> list[Finding]:
        return [f for f in fixes_in_order(self._result) if _essence(f) not in self._accepted]

    def _decline(self, findings: list[Finding]) -> None:
        self.declined |= {finding.id for finding in findings}
        self._result = self._plan(self.declined)
        if any(f.included and f.id in self.declined for f in self._result.findings):
            raise GradfixError("internal error: a declined fix is still planned; nothing written")

    def _decline_one(self, finding: Finding) -> None:
        before = fixes_in_order(self._result)
        self._decline([finding])
        kept = self.declined | {other.id for other in fixes_in_order(self._result)}
        self._console.print(
            self._console.style(
                f"That also drops the fix at {location(lost.place)}: {lost.code} {lost.rule}",
                "warning",
            )
            for lost in before
            if lost.id not in kept
        )

    def _ask(self, finding: Finding, count: str) -> _Answer:
        console, style = self._console, self._console.style
        console.print(["", *render_finding(finding, style, preview=False), ""])
        console.print(render_changes(finding.fix.changes if finding.fix else (), style))
        while True:
            prompt = style(f"{count} Make this fix? [y]es, [n]o, [a]ll, [q]uit:", "strong")
            console.write(f"{prompt} ".encode())
            try:
                line = sys.stdin.buffer.readline() if sys.stdin else b""
            except KeyboardInterrupt:
                console.print([""])
                raise
            if not (line and sys.stdin.isatty()):  # no line end was echoed
                console.print([""])
            word = line.decode(errors="replace").strip().lower() if line else _Answer.QUIT
            for answer in _Answer:
                if word in (answer, answer[0]):
                    return answer
            console.print(_HELP)


def _essence(finding: Finding) -> Hashable:
    """What was agreed to. If a new plan repairs a finding in another way, it is asked again."""
    edits = []
    for change in finding.fix.changes if finding.fix else ():
        before, after = change.before.decode("latin-1"), change.after.decode("latin-1")
        edits += [(change.path, before[a:b], text) for a, b, text in splices_between(before, after)]
    return finding.id, finding.fix and finding.fix.safety, tuple(edits)
