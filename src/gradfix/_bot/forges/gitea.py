"""Gitea and Forgejo."""

from typing import Any

from gradfix._bot import patience
from gradfix._bot.api import ApiError
from gradfix._bot.forges.forge import Forge, Pull
from gradfix._bot.orders import BRANCH
from gradfix._bot.tokens import Token


class Gitea(Forge):
    NEEDS = "the scopes `write:repository` and `write:issue`, and a user with write access"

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
        return bool(head["label"] == BRANCH and head["repo_id"] == base["repo_id"])
