"""Gitea and Forgejo."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from gradfix._bot import patience
from gradfix._bot.api import ApiError
from gradfix._bot.forges.forge import Forge, Pull
from gradfix._bot.orders import BRANCH
from gradfix._bot.tokens import Token


class Gitea(Forge):
    NEEDS = (
        "the scopes `write:repository` and `write:issue`, and a user with write access; "
        "for --fork, `read:user` too"
    )

    @staticmethod
    def headers(token: Token) -> dict[str, str]:
        return {"Authorization": f"token {token.secret}"}

    def pulls(self) -> list[Pull]:
        for attempt in range(1, patience.ATTEMPTS):
            try:
                return super().pulls()
            except ApiError as error:
                if error.status != 404:  # Gitea's answer until it has noticed a first push
                    raise
            patience.back_off(attempt)
        return super().pulls()

    def _query(self) -> dict[str, str]:
        # There is no filter by branch. Oldest first, so that a new one does not shift the pages.
        return {"state": "all", "sort": "oldest", "limit": "50"}

    def _is_from_branch(self, item: Any) -> bool:
        head, base = item["head"], item["base"]
        # Once the branch is deleted, only `label` still names it.
        return bool(head["label"] == BRANCH) and self._is_from_source(head["repo"], base["repo"])

    def _own_fork(self) -> str | None:
        login = self._api.get("/user")["login"]
        forks = self._api.pages(f"/repos/{quote(self._project)}/forks", {"limit": "50"})
        return next((fork["full_name"] for fork in forks if fork["owner"]["login"] == login), None)

    def refuses_pushes(self) -> bool:
        """Gitea lets any reader begin a push, and decides when the data has come."""
        return not self._api.get(f"/repos/{quote(self._source)}")["permissions"]["push"]

    def was_closed_by_deletion(self, pull: Pull) -> bool:
        """Gitea then logs both at once. A person who closes it, and then deletes it, is slower."""
        events = self._api.get(f"/repos/{quote(self._project)}/issues/{pull.number}/timeline")
        times = {e["type"]: datetime.fromisoformat(e["created_at"]) for e in events or () if e}
        if not {"close", "delete_branch"} <= times.keys():
            return False
        return abs(times["delete_branch"] - times["close"]).total_seconds() <= 1
