"""Goes through the targets, so that one failure does not stop the rest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from gradfix._bot.api import Api
from gradfix._bot.clone import temporary_clone
from gradfix._bot.forges.forge import Forge
from gradfix._bot.forges.gitea import Gitea
from gradfix._bot.forges.github import GitHub
from gradfix._bot.forges.gitlab import GitLab
from gradfix._bot.lifecycle import Visit, preview
from gradfix._bot.orders import ForgeKind, Orders
from gradfix._bot.outcome import Action, Outcome
from gradfix._bot.remotes import Remote, without_credentials
from gradfix._bot.sites import NoAccessError, Site, Sites
from gradfix._bot.targets import remote_of
from gradfix._bot.tokens import Token, hide_tokens, token_for
from gradfix._engine.settings import resolve_rules
from gradfix._results import GradfixError
from gradfix._rules.catalog import NAMES

_FORGES: dict[ForgeKind, type[Forge]] = {
    ForgeKind.GITHUB: GitHub,
    ForgeKind.GITLAB: GitLab,
    ForgeKind.GITEA: Gitea,
}


def visit_all(targets: Sequence[str], orders: Orders) -> Iterator[Outcome]:
    resolve_rules(orders.ignore, NAMES)
    if orders.select and not resolve_rules(orders.select, NAMES):
        raise GradfixError("--select names no rule")
    entries = _resolved(targets, dry_run=orders.dry_run)
    # From the whole list, so that which host gets which token does not depend on the shard.
    sites = Sites([entry for entry in entries if isinstance(entry, Remote)], orders, os.environ)
    with ExitStack() as cleanup:
        fleet = _Fleet(sites, orders, cleanup)
        for entry in orders.shard.of(entries):
            yield fleet.visit(entry) if isinstance(entry, Remote) else entry


def _resolved(targets: Sequence[str], *, dry_run: bool) -> list[Remote | Outcome]:
    """One entry a repository, however often and in whatever form it is listed."""
    entries: dict[str, Remote | Outcome] = {}
    for target in targets:
        try:
            remote = remote_of(target, may_be_local=dry_run)
        except (GradfixError, OSError, ValueError) as error:
            entries.setdefault(target, _failure(target, str(error)))
        else:
            entries.setdefault(remote.name.lower() if remote.host else remote.url, remote)
    return list(entries.values())


def _failure(name: str, message: str) -> Outcome:
    name, message = (hide_tokens(without_credentials(text), os.environ) for text in (name, message))
    return Outcome(repository=name, action=Action.FAILED, detail=message)


class _Fleet:
    def __init__(self, sites: Sites, orders: Orders, cleanup: ExitStack) -> None:
        self._sites, self._orders, self._cleanup = sites, orders, cleanup
        self._apis: dict[str, Api] = {}  # shared, since rate limits count across repositories
        self._opened = 0

    def visit(self, remote: Remote) -> Outcome:
        try:
            outcome = self._visit(remote)
        except (GradfixError, OSError) as error:
            return _failure(remote.name, str(error))
        except Exception as error:
            if os.environ.get("GRADFIX_TRACEBACK"):
                raise
            return _failure(remote.name, f"internal error: {type(error).__name__}: {error}")
        self._opened += outcome.action is Action.OPENED
        return outcome

    def _visit(self, remote: Remote) -> Outcome:
        orders = self._orders
        try:
            site = self._sites.of(remote)
            token = token_for(site, os.environ)
        except NoAccessError as error:
            if not orders.dry_run:
                raise
            with temporary_clone(remote.url, None, orders.base) as clone:
                return preview(remote.name, clone, orders, GitHub.BODY_LIMIT, str(error))
        forge = self._forge(site, token)
        may_open = orders.max_prs is None or self._opened < orders.max_prs
        git_token = token if site.serves_git else None
        with temporary_clone(site.clone_url, git_token, orders.base) as clone:
            return Visit(
                repository=remote.name,
                clone=clone,
                forge=forge,
                orders=orders,
                may_open=may_open,
                url_of=site.url_of,
            ).run()

    def _forge(self, site: Site, token: Token) -> Forge:
        kind = _FORGES[site.kind]
        if site.api_url not in self._apis:
            headers = kind.headers(token)
            api = Api(site.api_url, token, headers, needs=kind.NEEDS, write_gap=kind.WRITE_GAP)
            self._apis[site.api_url] = self._cleanup.enter_context(closing(api))
        return kind(self._apis[site.api_url], site.project)
