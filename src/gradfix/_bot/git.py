"""Runs git so that nothing from a repository runs, and the token stays out of sight."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from gradfix._bot import patience
from gradfix._bot.tokens import Token, without_tokens
from gradfix._results import GradfixError

_TIMEOUT = 1_800
_SETTINGS = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("core.sparseCheckout", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("protocol.ext.allow", "never"),
    ("submodule.recurse", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
)
# Other variables of git's may point at the user's repository, or trace the token into a file.
_INHERITED = re.compile(r"GIT_(SSH|SSL|PROXY|HTTP|CONFIG|EXEC_PATH|ALLOW_PROTOCOL|ASKPASS)")
_TRANSIENT = re.compile(
    r"(error:|HTTP) (429|5\d\d)|timed out|too slow|reset by peer|early EOF|empty reply"
    r"|failed to connect|unexpected disconnect",
    re.IGNORECASE,
)


class GitError(GradfixError):
    pass


class Git:
    def __init__(self, folder: Path, *, url: str = "", token: Token | None = None) -> None:
        """The token is sent to `url` and to no other address."""
        self._folder, self._url, self._token = folder, url, token

    def run(self, *arguments: str, stdin: bytes = b"", with_token: bool = False) -> bytes:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self._folder,
                env=_environment(os.environ, self._login() if with_token else ()),
                input=stdin,
                capture_output=True,
                timeout=_TIMEOUT,
            )
        except FileNotFoundError as error:
            raise GradfixError("git is not installed, or not on the PATH") from error
        except subprocess.TimeoutExpired as error:
            raise GitError(f"git {arguments[0]} did not end in {_TIMEOUT} s") from error
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            said = self._token.hidden_in(said) if self._token else said
            raise GitError(f"git {arguments[0]}: {said[:600]}")
        return done.stdout

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).strip()

    def over_network(self, *arguments: str) -> str:
        attempt = 1
        while True:
            try:
                return os.fsdecode(self.run(*arguments, with_token=True))
            except GitError as error:
                if attempt == patience.ATTEMPTS or not _TRANSIENT.search(str(error)):
                    raise
            patience.back_off(attempt)
            attempt += 1

    def _login(self) -> Sequence[tuple[str, str]]:
        if self._token is None:
            return ()
        return (
            (f"http.{self._url}.extraHeader", f"Authorization: Basic {self._token.basic}"),
            # After a redirect, git would send that header to the new host.
            (f"http.{self._url}.followRedirects", "false"),
            ("credential.helper", ""),
            ("core.askPass", ""),
        )


def _environment(outer: Mapping[str, str], login: Sequence[tuple[str, str]]) -> dict[str, str]:
    environment = {
        name: value
        for name, value in without_tokens(outer).items()
        if not name.startswith("GIT_") or _INHERITED.match(name)
    }
    if login:
        environment["GIT_ASKPASS"] = ""
    count = environment.get("GIT_CONFIG_COUNT", "")
    for at, (key, value) in enumerate((*_SETTINGS, *login), int(count) if count.isdigit() else 0):
        environment[f"GIT_CONFIG_KEY_{at}"], environment[f"GIT_CONFIG_VALUE_{at}"] = key, value
        environment["GIT_CONFIG_COUNT"] = str(at + 1)
    return environment | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
