"""The life of one repository's pull request.

Each run starts from what the forge and the branch show, and each write leaves a state from which
the next run can go on. So a run may be killed anywhere.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gradfix._bot.clone import MOVED, Clone
from gradfix._bot.forges.forge import Forge, Pull
from gradfix._bot.markers import read_marker
from gradfix._bot.orders import BRANCH, Orders
from gradfix._bot.outcome import Action, Outcome
from gradfix._bot.proposal import CLOSING_NOTE, Proposal, closing_body, is_own_title, plan, verified
from gradfix._results import GradfixError


@dataclass(frozen=True, kw_only=True)
class Visit:
    repository: str
    clone: Clone
    forge: Forge
    orders: Orders
    may_open: bool

    def run(self) -> Outcome:
        pulls = self.forge.pulls()
        pull = self._current(pulls)
        if reason := self._reason_to_hold(pull, pulls):
            url = pull.url if pull else None
            return Outcome(repository=self.repository, action=Action.HELD, url=url, detail=reason)

        proposal = plan(self.clone.folder, self.orders, _declined(pulls))
        if not proposal.result.changes:
            return self._withdraw(proposal, pull)
        if pull is None and not self.may_open:
            return self._outcome(Action.DEFERRED, proposal, None, "--max-prs is reached")
        proposal = verified(proposal, self.clone.folder, self.orders)
        if proposal.objection:
            return self._outcome(Action.UNVERIFIED, proposal, pull, proposal.objection)
        return self._publish(proposal, pull)

    def _current(self, pulls: Sequence[Pull]) -> Pull | None:
        opened = [pull for pull in pulls if pull.state == "open"]
        return max(opened, key=lambda pull: pull.base == self.clone.base, default=None)

    def _reason_to_hold(self, pull: Pull | None, pulls: Sequence[Pull]) -> str | None:
        if self.clone.tip and not self.clone.is_tip_sealed() and not self._is_merged(pulls):
            return f"{BRANCH} holds someone else's work; merge it or delete the branch"
        if pull and pull.base != self.clone.base and self.orders.base is None:
            return f"the pull request is against `{pull.base}`; pass --base to choose"
        return None

    def _is_merged(self, pulls: Sequence[Pull]) -> bool:
        """Whether the branch is only what a merged pull request left behind."""
        if not pulls or pulls[0].state != "merged":
            return False
        return self.clone.remote_commit(self.forge.head_ref(pulls[0])) == self.clone.tip

    def _publish(self, proposal: Proposal, pull: Pull | None) -> Outcome:
        clone, text = self.clone, proposal.text(self.forge.BODY_LIMIT)
        commit = clone.commit(proposal.result.changes, proposal.commit_message)
        must_push = not clone.is_tip_as_good_as(commit)
        is_told = pull and (read_marker(pull.body), pull.base) == (text.marker, clone.base)
        if pull is None:
            action = Action.OPENED
        else:
            action = Action.UPDATED if must_push or not is_told else Action.UNCHANGED
        if self.orders.dry_run:
            return replace(self._outcome(action, proposal, pull), title=text.title, body=text.body)

        if must_push:
            clone.push(commit)
        if pull is None:
            pull = self.forge.open(clone.base, text.title, text.body)
        elif not is_told:
            title = text.title if is_own_title(pull.title) else pull.title
            self.forge.edit(pull, clone.base, title, text.body)
        return self._outcome(action, proposal, pull)

    def _withdraw(self, proposal: Proposal, pull: Pull | None) -> Outcome:
        if pull is None:
            return self._outcome(Action.NOTHING, proposal, None)
        if self.orders.dry_run:
            return self._outcome(Action.CLOSED, proposal, pull)
        if self.clone.remote_commit(f"refs/heads/{BRANCH}") != self.clone.tip:
            raise GradfixError(MOVED)
        # The note is in the body too, so what follows the closing is a courtesy.
        self.forge.close(pull, closing_body())
        troubles = []
        try:
            self.forge.comment(pull, CLOSING_NOTE)
        except GradfixError as error:
            troubles.append(f"could not comment: {error}")
        try:
            if self.clone.tip:
                self.clone.delete_branch()
        except GradfixError as error:
            troubles.append(f"could not delete the branch: {error}")
        return self._outcome(Action.CLOSED, proposal, pull, "; ".join(troubles) or None)

    def _outcome(
        self, action: Action, proposal: Proposal, pull: Pull | None, detail: str | None = None
    ) -> Outcome:
        return _outcome(self.repository, action, proposal, pull, detail)


def preview(repository: str, clone: Clone, orders: Orders, limit: int, why: str) -> Outcome:
    """A dry run without the forge."""
    proposal = plan(clone.folder, orders, frozenset())
    detail = f"earlier pull requests were not consulted: {why}"
    if not proposal.result.changes:
        return _outcome(repository, Action.NOTHING, proposal, None, detail)
    proposal = verified(proposal, clone.folder, orders)
    if proposal.objection:
        return _outcome(repository, Action.UNVERIFIED, proposal, None, proposal.objection)
    text = proposal.text(limit)
    outcome = _outcome(repository, Action.OPENED, proposal, None, detail)
    return replace(outcome, title=text.title, body=text.body)


def _declined(pulls: Sequence[Pull]) -> frozenset[str]:
    markers = [(pull.state, read_marker(pull.body)) for pull in pulls]
    return frozenset(
        fix for state, marker in markers if marker and state == "closed" for fix in marker.fixes
    )


def _outcome(
    repository: str, action: Action, proposal: Proposal, pull: Pull | None, detail: str | None
) -> Outcome:
    return Outcome(
        repository=repository,
        action=action,
        url=pull.url if pull else None,
        followed=sum(entry.status == "followed" for entry in proposal.result.coverage),
        backward_passes=len(proposal.result.coverage),
        fixes=len(proposal.fixes),
        left=len(proposal.result.findings) - len(proposal.fixes),
        detail="; ".join(filter(None, (detail, proposal.remark))) or None,
    )
