"""JSON over HTTP to one forge, with paging, rate limits and bounded retries."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from gradfix._bot import patience
from gradfix._bot.tokens import Token
from gradfix._results import GradfixError
from gradfix._version import __version__

TIMEOUT = 30.0
MOST_PAGES = 2_000
_MOST_REDIRECTS = 3


class ApiError(GradfixError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_uncertain(self) -> bool:
        """Whether the forge may have carried out the request all the same."""
        return self.status is None or self.status == 408 or self.status >= 500


class Api:
    def __init__(
        self, url: str, token: Token, headers: Mapping[str, str], *, needs: str, write_gap: float
    ) -> None:
        """`needs` names the permissions that the token must have."""
        self._url, self._token, self._needs, self._write_gap = url, token, needs, write_gap
        self._next_write = 0.0
        self._limited_until = 0.0
        headers = {"User-Agent": f"gradfix/{__version__}", **headers}
        self._client = httpx.Client(headers=headers, timeout=TIMEOUT)

    def close(self) -> None:
        self._client.close()

    def pages(self, path: str, query: Mapping[str, str]) -> Iterator[Any]:
        url = httpx.URL(self._url + path, params=query)
        for _ in range(MOST_PAGES):
            response = self._repeated("GET", url, None)
            items = _json(response)
            if not isinstance(items, list):
                raise GradfixError(f"{url.path} did not answer with a list; check --api-url")
            yield from items
            following = response.links.get("next", {}).get("url")
            if not following or not items:
                return
            # Only the query is taken: the link may name another host, behind a proxy for one.
            url = response.url.copy_merge_params(httpx.URL(following).params)
        raise GradfixError(f"the list of pull requests does not end after {MOST_PAGES} pages")

    def get(self, path: str) -> Any:
        return _json(self._repeated("GET", httpx.URL(self._url + path), None))

    def update(self, method: str, path: str, fields: Mapping[str, str]) -> None:
        self._repeated(method, httpx.URL(self._url + path), fields)

    def post(self, path: str, fields: Mapping[str, str]) -> Any:
        """Not repeated after a failure: only the caller can tell whether it took effect."""
        return _json(self._within_limits("POST", httpx.URL(self._url + path), fields))

    def _repeated(
        self, method: str, url: httpx.URL, fields: Mapping[str, str] | None
    ) -> httpx.Response:
        for attempt in range(1, patience.ATTEMPTS):
            try:
                return self._within_limits(method, url, fields)
            except ApiError as error:
                if not error.is_uncertain:
                    raise
            patience.back_off(attempt)
        return self._within_limits(method, url, fields)

    def _within_limits(
        self, method: str, url: httpx.URL, fields: Mapping[str, str] | None
    ) -> httpx.Response:
        attempt = 1
        while time.time() >= self._limited_until:  # forges ban clients that go on asking
            response = self._send(method, url, fields)
            if response.is_success:
                return response
            delay = _rate_limit_delay(response, attempt)
            if delay is None:
                raise self._refusal(response)
            if delay > patience.LONGEST_WAIT or attempt == patience.ATTEMPTS:
                self._limited_until = time.time() + delay
                break
            patience.wait(delay)
            attempt += 1
        minutes = math.ceil((self._limited_until - time.time()) / 60)
        raise GradfixError(f"the rate limit of {url.host} is spent; run again in {minutes} min")

    def _send(
        self, method: str, url: httpx.URL, fields: Mapping[str, str] | None
    ) -> httpx.Response:
        if method != "GET":
            patience.wait(self._next_write - time.monotonic())
            self._next_write = time.monotonic() + self._write_gap
        for _ in range(_MOST_REDIRECTS):
            try:
                response = self._client.request(method, url, json=fields)
            except httpx.HTTPError as error:
                cause = self._token.hidden_in(f"{type(error).__name__}: {error}")
                raise ApiError(f"no answer from {self._url} ({cause})") from error
            moved = response.next_request
            if moved is None or (moved.url.scheme, moved.url.netloc) != (url.scheme, url.netloc):
                break
            url = moved.url
        return response

    def _refusal(self, response: httpx.Response) -> ApiError:
        status, request = response.status_code, response.request
        said = " ".join(self._token.hidden_in(response.text).split())[:300]
        message = f"{request.method} {request.url.path} answered {status} {said}".strip()
        token = f"the token in {self._token.variable}"
        if status == 401:
            message = f"{token} is wrong or has expired; replace it ({message})"
        elif status == 403:
            message = f"{token} lacks a permission; it needs {self._needs} ({message})"
        elif status == 404:
            cure = f"check the address, that pull requests are enabled, and that {token} has"
            message = f"{cure} {self._needs} ({message})"
        elif response.is_redirect:
            message = f"the API has moved; give its new address with --api-url ({message})"
        return ApiError(message, status)


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError as error:
        raise GradfixError(
            f"{response.url.path} did not answer with JSON; check --forge and --api-url"
        ) from error


def _rate_limit_delay(response: httpx.Response, attempt: int) -> float | None:
    """None if this is no rate limit. GitHub signals one with 403 as well."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if after := headers.get("retry-after", ""):
        if after.isdecimal():
            return int(after)
        with suppress(ValueError):
            return max(parsedate_to_datetime(after).timestamp() - time.time(), 1)
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
            return max(int(reset) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return 60 * 2.0 ** (attempt - 1)
    return None
