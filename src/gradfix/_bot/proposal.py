"""What the bot would propose for one clone: the changes, and the words that go with them."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from gradfix._bot.evidence import REPORT_ROOM, Evidence, gather, observe
from gradfix._bot.markers import Marker
from gradfix._bot.orders import Orders
from gradfix._engine import pipeline
from gradfix._engine.options import Options
from gradfix._report.markdown import render_markdown
from gradfix._report.style import counted
from gradfix._results import GradfixError, Result

# The marker lists every fix, and must leave room for the text under the smallest body limit.
MOST_FIXES = 1_000

CLOSING_NOTE = "gradfix closed this pull request: it has nothing left to fix on the base branch."

_FOOTER = (
    "---\n\n"
    "gradfix keeps this pull request up to date until you push to its branch. "
    "If you close it, these fixes are not proposed again. To turn down only one, "
    "put `# gradfix: ignore` on its line in the base branch.\n"
)
_OWN_TITLE = re.compile(r"Fix \d+ autograd mistakes?(, including \d+ that crash(es)? training)?")


@dataclass(frozen=True)
class Text:
    title: str
    body: str
    marker: Marker


@dataclass(frozen=True)
class Proposal:
    result: Result
    declined: frozenset[str]
    remark: str | None = None  # on a run that went wrong
    evidence: Evidence | None = None

    @property
    def objection(self) -> str | None:
        return self.evidence.summary if self.evidence and not self.evidence.passed else None

    @property
    def fixes(self) -> list[str]:
        return [finding.id for finding in self.result.findings if finding.included]

    @property
    def title(self) -> str:
        crashes = sum(bool(f.included and f.raises) for f in self.result.findings)
        stakes = f", including {crashes} that {'crash' if crashes > 1 else 'crashes'} training"
        return f"Fix {counted(len(self.fixes), 'autograd mistake')}{stakes if crashes else ''}"

    @property
    def commit_message(self) -> str:
        """No word of it comes from the repository, since forges act on commit messages."""
        rules = Counter(f"{f.code} {f.rule}" for f in self.result.findings if f.included)
        lines = (f"- {rule}: {number}" for rule, number in sorted(rules.items()))
        return "\n".join([self.title, "", *lines])

    def text(self, limit: int) -> Text:
        fixes = frozenset(self.fixes)
        room = limit - len(f"{Marker(fixes, _digest(''))}\n\n\n{_FOOTER}")
        report = claim = ""
        if self.evidence:
            report, claim = f"{self.evidence.markdown}\n\n", self.evidence.claim
            room -= REPORT_ROOM  # not the report's own length, which varies from run to run
        words = f"{render_markdown(self.result, limit=room, declined=self.declined)}\n{_FOOTER}"
        marker = Marker(fixes, _digest(self.title + claim + words))
        return Text(self.title, f"{marker}\n\n{report}{words}", marker)


def plan(folder: Path, orders: Orders, declined: frozenset[str]) -> Proposal:
    withheld = declined
    while True:
        result, remark = _analyse(folder, orders, withheld)
        proposal = Proposal(result, declined, remark)
        surplus = frozenset(proposal.fixes[MOST_FIXES:])
        if surplus <= withheld:
            return proposal
        withheld |= surplus


def verified(proposal: Proposal, folder: Path, orders: Orders) -> Proposal:
    if orders.gate is None or proposal.evidence:
        return proposal
    return replace(proposal, evidence=gather(proposal.result, folder, orders.gate))


def is_own_title(title: str) -> bool:
    return _OWN_TITLE.fullmatch(title) is not None


def closing_body() -> str:
    """Its marker lists no fix, so that the closing does not count as a refusal."""
    return f"{Marker()}\n\n{CLOSING_NOTE}\n"


def _analyse(folder: Path, orders: Orders, withheld: frozenset[str]) -> tuple[Result, str | None]:
    options = Options(
        select=orders.select or None,
        ignore=orders.ignore,
        unsafe_fixes=orders.unsafe_fixes,
        errors_only=orders.errors_only,
        rejected=withheld,
        workers=orders.workers,
        directory=folder,
    )
    if orders.observing:
        return observe(_read, options, folder, orders.observing)
    return _read(options), None


def _read(options: Options) -> Result:
    try:
        result = pipeline.run([Path()], options)
    except GradfixError as error:
        raise GradfixError(str(error).replace(f"{options.directory}/", "")) from error
    for skipped in result.skipped:
        if skipped.failure:  # a part of the findings must not pass for all of them
            raise GradfixError(
                f"{skipped.path}: {skipped.reason}; `exclude` in [tool.gradfix] passes over a file"
            )
    return result


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
