"""What the bot needs of a forge. The defaults are those that GitHub and Gitea share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal
from urllib.parse import quote

from gradfix._bot import patience
from gradfix._bot.api import Api, ApiError
from gradfix._bot.orders import BRANCH
from gradfix._bot.tokens import Token
from gradfix._results import GradfixError

State = Literal["open", "closed", "merged"]


@dataclass(frozen=True, kw_only=True)
class Pull:
    number: int
    state: State
    title: str
    body: str
    base: str
    url: str
    last_commit: str | None = None  # where the forge keeps that for good


class Forge(ABC):
    NEEDS: ClassVar[str]
    BODY_LIMIT: ClassVar[int] = 1_000_000
    WRITE_GAP: ClassVar[float] = 0

    def __init__(self, api: Api, project: str) -> None:
        self._api, self._project = api, project
        self._source = project  # where the bot's branch is

    def use_fork(self, *, may_make: bool) -> str | None:
        """The path of the user's fork; None if there is none, and none may be made."""
        try:
            fork = self._own_fork() or (self._new_fork() if may_make else None)
        except (KeyError, TypeError, AttributeError) as error:
            raise GradfixError("the API's answer has an unknown form; check --forge") from error
        if fork is not None and not re.fullmatch(r"\w[\w.-]*(/(?!\.\.?(/|$))[\w.-]+)+", fork):
            raise GradfixError("the forge names the fork in a way that is no path")
        self._source = fork or self._source
        return fork

    @abstractmethod
    def _own_fork(self) -> str | None: ...

    def _new_fork(self) -> str:
        return str(self._api.post(f"/repos/{quote(self._project)}/forks", {})["full_name"])

    def refuses_pushes(self) -> bool:
        """Whether the API says so, where a rehearsed push would not."""
        return False

    def was_closed_by_deletion(self, pull: Pull) -> bool:
        """Whether it is known that the deletion of its branch closed it."""
        return False

    def _is_from_source(self, head: Any, base: Any) -> bool:
        if self._source == self._project:
            return bool(head and head["id"] == base["id"])
        return bool(head and head["full_name"] == self._source)

    @staticmethod
    @abstractmethod
    def headers(token: Token) -> dict[str, str]: ...

    def pulls(self) -> list[Pull]:
        """All that were ever opened from the bot's own branch, newest first."""
        try:
            items = self._api.pages(self._collection, self._query())
            pulls = [self._pull(item) for item in items if self._is_from_branch(item)]
        except (KeyError, TypeError, AttributeError) as error:
            raise GradfixError("the API's answer has an unknown form; check --forge") from error
        return sorted(pulls, key=lambda pull: -pull.number)

    def open(self, base: str, title: str, body: str) -> Pull:
        """Looks before each new try, since a request that failed may have taken effect."""
        attempt = 1
        while True:
            try:
                return self._pull(self._api.post(self._opening, self._new(base, title, body)))
            except ApiError as error:
                # Gitea answers 404 until it has noticed the push. 409 and 422 may be duplicates.
                is_worth_a_retry = error.is_uncertain or error.status == 404
                if not is_worth_a_retry and error.status not in (409, 422):
                    raise
                patience.back_off(attempt)
                if made := next((pull for pull in self.pulls() if pull.state == "open"), None):
                    return made
                if not is_worth_a_retry or attempt == patience.ATTEMPTS:
                    raise
            attempt += 1

    def edit(self, pull: Pull, base: str, title: str, body: str) -> None:
        fields = {"title": title, "body": body} | ({"base": base} if base != pull.base else {})
        self._api.update("PATCH", f"{self._collection}/{pull.number}", fields)

    def close(self, pull: Pull, body: str) -> None:
        fields = {"body": body, "state": "closed"}
        self._api.update("PATCH", f"{self._collection}/{pull.number}", fields)

    def comment(self, pull: Pull, text: str) -> None:
        path = f"/repos/{quote(self._project)}/issues/{pull.number}/comments"
        self._api.post(path, {"body": text})

    def head_ref(self, pull: Pull) -> str:
        """Where git keeps the pull request's last commit, whatever becomes of its branch."""
        return f"refs/pull/{pull.number}/head"

    @property
    def _collection(self) -> str:
        return f"/repos/{quote(self._project)}/pulls"

    @property
    def _opening(self) -> str:
        return self._collection

    @abstractmethod
    def _query(self) -> dict[str, str]: ...

    @abstractmethod
    def _is_from_branch(self, item: Any) -> bool: ...

    def _new(self, base: str, title: str, body: str) -> dict[str, str]:
        owner = "" if self._source == self._project else f"{self._source.partition('/')[0]}:"
        return {"head": owner + BRANCH, "base": base, "title": title, "body": body}

    def _pull(self, item: Any) -> Pull:
        return Pull(
            number=item["number"],
            state="merged" if item.get("merged_at") or item.get("merged") else item["state"],
            title=item["title"],
            body=item["body"] or "",
            base=item["base"]["ref"],
            url=item["html_url"],
        )
