"""GitHub and GitHub Enterprise."""

from typing import Any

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
        owner = self._project.partition("/")[0]
        return {"head": f"{owner}:{BRANCH}", "state": "all", "per_page": "100"}

    def _is_from_branch(self, item: Any) -> bool:
        head, base = item["head"], item["base"]
        return bool(
            head["ref"] == BRANCH and head["repo"] and head["repo"]["id"] == base["repo"]["id"]
        )
