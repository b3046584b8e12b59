"""GitLab, where a pull request is a merge request."""

from typing import Any
from urllib.parse import quote

from gradfix._bot.api import Api
from gradfix._bot.forges.forge import Forge, Pull, State
from gradfix._bot.orders import BRANCH
from gradfix._bot.tokens import Token

_STATES: dict[str, State] = {
    "opened": "open",
    "locked": "open",  # while it is being merged
    "closed": "closed",
    "merged": "merged",
}


class GitLab(Forge):
    NEEDS = "the `api` scope and the Developer role (CI_JOB_TOKEN will not do)"

    def __init__(self, api: Api, project: str) -> None:
        super().__init__(api, project)
        self._ids: dict[str, int] = {}

    @staticmethod
    def headers(token: Token) -> dict[str, str]:
        return {"PRIVATE-TOKEN": token.secret}

    def edit(self, pull: Pull, base: str, title: str, body: str) -> None:
        fields = {"title": title, "description": body, "target_branch": base}
        self._api.update("PUT", f"{self._collection}/{pull.number}", fields)

    def close(self, pull: Pull, body: str) -> None:
        fields = {"description": body, "state_event": "close"}
        self._api.update("PUT", f"{self._collection}/{pull.number}", fields)

    def comment(self, pull: Pull, text: str) -> None:
        self._api.post(f"{self._collection}/{pull.number}/notes", {"body": text})

    def head_ref(self, pull: Pull) -> str:
        return f"refs/merge-requests/{pull.number}/head"

    @property
    def _collection(self) -> str:
        return f"/projects/{quote(self._project, safe='')}/merge_requests"

    @property
    def _opening(self) -> str:
        return f"/projects/{quote(self._source, safe='')}/merge_requests"

    def _own_fork(self) -> str | None:
        path = f"/projects/{quote(self._project, safe='')}/forks"
        return next(map(self._noted, self._api.pages(path, {"owned": "true"})), None)

    def _new_fork(self) -> str:
        return self._noted(self._api.post(f"/projects/{quote(self._project, safe='')}/fork", {}))

    def _noted(self, fork: Any) -> str:
        self._ids = {"fork": fork["id"], "target": fork["forked_from_project"]["id"]}
        return str(fork["path_with_namespace"])

    def _query(self) -> dict[str, str]:
        return {"source_branch": BRANCH, "state": "all", "per_page": "100"}

    def _is_from_branch(self, item: Any) -> bool:
        is_own = item["source_project_id"] == (self._ids.get("fork") or item["target_project_id"])
        return bool(is_own and item["source_branch"] == BRANCH)

    def _new(self, base: str, title: str, body: str) -> dict[str, str]:
        target = {"target_project_id": str(self._ids["target"])} if self._ids else {}
        words = {"title": title, "description": body}
        return {"source_branch": BRANCH, "target_branch": base, **words, **target}

    def _pull(self, item: Any) -> Pull:
        return Pull(
            number=item["iid"],
            state=_STATES[item["state"]],
            title=item["title"],
            body=item["description"] or "",
            base=item["target_branch"],
            url=item["web_url"],
            last_commit=item.get("sha"),  # the ref goes 14 days after a merge
        )
