"""The life of one repository's pull request.

Each run starts from what the forge and the branch show, and each write leaves a state from which
the next run can go on. So a run may be killed anywhere.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gradfix._bot import patience
from gradfix._bot.clone import MOVED, Clone
from gradfix._bot.forges.forge import Forge, Pull
from gradfix._bot.markers import read_marker
from gradfix._bot.orders import BRANCH, Orders
from gradfix._bot.outcome import Action, Outcome
from gradfix._bot.proposal import CLOSING_NOTE, Proposal, closing_body, is_own_title, plan, verified
from gradfix._report.style import counted
from gradfix._results import GradfixError


@dataclass(frozen=True, kw_only=True)
class Visit:
    repository: str
    clone: Clone
    forge: Forge
    orders: Orders
    may_open: bool
    url_of: Callable[[str], str]  # for git, from the path of a repository on the forge

    def run(self) -> Outcome:
        if self.orders.fork and not self._use_fork(may_make=False):
            return self._start_fork()
        pulls = self.forge.pulls()
        pull = self._current(pulls)
        if reason := self._reason_to_hold(pull, pulls):
            url = pull.url if pull else None
            return Outcome(repository=self.repository, action=Action.HELD, url=url, detail=reason)

        return self._propose(plan(self.clone.folder, self.orders, self._declined(pulls)), pull)

    def _use_fork(self, *, may_make: bool) -> bool:
        fork = self.forge.use_fork(may_make=may_make)
        for attempt in range(1, patience.ATTEMPTS + 1):
            try:
                self.clone.use_fork(fork and self.url_of(fork))
                break
            except GradfixError:  # a new fork is filled in the background
                if not may_make or attempt == patience.ATTEMPTS:
                    raise
                patience.back_off(attempt)
        return fork is not None

    def _start_fork(self) -> Outcome:
        """A fork is made only for something to propose."""
        proposal = plan(self.clone.folder, self.orders, frozenset())
        if proposal.result.changes and self.may_open and not self.orders.dry_run:
            proposal = verified(proposal, self.clone.folder, self.orders)
            if not proposal.objection and self._use_fork(may_make=True) and self.forge.pulls():
                return replace(self, orders=replace(self.orders, fork=False)).run()
        return self._propose(proposal, None)

    def _declined(self, pulls: Sequence[Pull]) -> frozenset[str]:
        """The newest pull request that had a fix has the last word on it."""
        answers: dict[str, bool] = {}
        for pull in pulls:
            marker = read_marker(pull.body)
            if marker and marker.fixes - answers.keys():
                is_refusal = pull.state == "closed" and not self._was_abandoned(pull)
                answers = dict.fromkeys(marker.fixes, is_refusal) | answers
        return frozenset(fix for fix, is_refused in answers.items() if is_refused)

    def _was_abandoned(self, pull: Pull) -> bool:
        """Deleting the branch, as the bot may advise, closes a pull request without a refusal."""
        ref = self.forge.head_ref(pull)
        return self.clone.holds_foreign_work(ref) or self.forge.was_closed_by_deletion(pull)

    def _propose(self, proposal: Proposal, pull: Pull | None) -> Outcome:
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
        merged = self.clone.remote_commit(self.forge.head_ref(pulls[0])) or pulls[0].last_commit
        return merged == self.clone.tip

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
            if must_push and (clone.is_forked or not self.orders.fork):
                clone.rehearse_push(commit)
                if self.forge.refuses_pushes():
                    raise GradfixError(
                        "the token's user may not push here; ask for that, or pass --fork"
                    )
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
            refused = sum(finding.id in proposal.declined for finding in proposal.result.findings)
            why = f"a closed pull request has declined the fixes for {counted(refused, 'finding')}"
            return self._outcome(Action.NOTHING, proposal, None, why if refused else None)
        if self.orders.dry_run:
            return self._outcome(Action.CLOSED, proposal, pull)
        if self.clone.branch_commit() != self.clone.tip:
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
