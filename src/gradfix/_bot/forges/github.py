"""GitHub and GitHub Enterprise."""

from typing import Any
from urllib.parse import quote

from gradfix._bot.api import ApiError
from gradfix._bot.forges.forge import Forge
from gradfix._bot.orders import BRANCH
from gradfix._bot.tokens import Token


class GitHub(Forge):
    NEEDS = (
        "`contents: write` and `pull-requests: write`, and in a workflow the setting "
        '"Allow GitHub Actions to create and approve pull requests"'
    )
    BODY_LIMIT = 65_536
    WRITE_GAP = 1

    @staticmethod
    def headers(token: Token) -> dict[str, str]:
        return {"Authorization": f"Bearer {token.secret}", "Accept": "application/vnd.github+json"}

    def _query(self) -> dict[str, str]:
        owner = self._source.partition("/")[0]
        return {"head": f"{owner}:{BRANCH}", "state": "all", "per_page": "100"}

    def _is_from_branch(self, item: Any) -> bool:
        head, base = item["head"], item["base"]
        return bool(head["ref"] == BRANCH) and self._is_from_source(head["repo"], base["repo"])

    def _own_fork(self) -> str | None:
        """One that was renamed is not found here, but asking for a new one gives it."""
        name = f"{self._api.get('/user')['login']}/{self._project.partition('/')[2]}"
        try:
            parent = self._api.get(f"/repos/{quote(name)}").get("parent") or {}
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return name if parent.get("full_name", "").lower() == self._project.lower() else None
