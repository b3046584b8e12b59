"""Which token is for which host."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gradfix._bot.orders import ForgeKind
from gradfix._bot.remotes import Host
from gradfix._bot.sites import GITHUB_COM, GITLAB_COM, NoAccessError, Site, host_in, is_public
from gradfix._results import GradfixError

_GENERAL = "GRADFIX_TOKEN"
_SHORTEST = 6


@dataclass(frozen=True)
class _Usual:
    variable: str
    kind: ForgeKind
    servers: tuple[str, ...]  # variables that say which host it is for
    home: Host | None = None  # the host that it is for otherwise


_USUAL = (
    _Usual("GH_ENTERPRISE_TOKEN", ForgeKind.GITHUB, ("GH_HOST",)),
    _Usual("GH_TOKEN", ForgeKind.GITHUB, ("GITHUB_SERVER_URL",), GITHUB_COM),
    _Usual("GITHUB_TOKEN", ForgeKind.GITHUB, ("GITHUB_SERVER_URL",), GITHUB_COM),
    _Usual("GITLAB_TOKEN", ForgeKind.GITLAB, ("GITLAB_HOST", "CI_SERVER_URL"), GITLAB_COM),
    _Usual("GITEA_TOKEN", ForgeKind.GITEA, ("GITEA_SERVER_URL",)),
    _Usual("FORGEJO_TOKEN", ForgeKind.GITEA, ("FORGEJO_SERVER_URL",)),
)


@dataclass(frozen=True)
class Token:
    variable: str
    secret: str = field(repr=False)

    @property
    def basic(self) -> str:
        """For git over HTTP. All three forges take any user name beside a token."""
        return base64.b64encode(f"x-access-token:{self.secret}".encode(errors="replace")).decode()

    def hidden_in(self, text: str) -> str:
        text = text.replace(self.basic, "***")
        # A placeholder as short as `x` would turn up inside ordinary words.
        return text.replace(self.secret, "***") if len(self.secret) >= _SHORTEST else text


def token_for(site: Site, environment: Mapping[str, str]) -> Token:
    own = _own_variable(site.host)
    variables = [own] if own else []
    if site.is_alone:
        variables.append(_GENERAL)
    variables += [usual.variable for usual in _USUAL if _is_for(usual, site, environment)]
    for variable in variables:
        if secret := environment.get(variable, "").strip():
            if not re.fullmatch(r"[!-~]+", secret):
                raise GradfixError(f"{variable} holds a character that no token has")
            return Token(variable, secret)
    cure = f"set one of {', '.join(variables)}" if variables else "give it a run of its own"
    if not site.is_alone and environment.get(_GENERAL):
        cure += f" ({_GENERAL} is not used, as the targets are on several hosts)"
    raise NoAccessError(f"no token for {site.host}; {cure}")


def without_tokens(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment for a child process."""
    return {name: value for name, value in environment.items() if not _holds_token(name)}


def hide_tokens(text: str, environment: Mapping[str, str]) -> str:
    for name, value in environment.items():
        if _holds_token(name):
            text = Token(name, value.strip()).hidden_in(text)
    return text


def _holds_token(variable: str) -> bool:
    return variable.startswith(_GENERAL) or any(variable == usual.variable for usual in _USUAL)


def _own_variable(host: Host) -> str | None:
    """Hosts whose spelling here could be another's have none."""
    if not re.fullmatch(r"([a-z0-9]+(-+[a-z0-9]+)*(\.|$))+", host.name):
        return None
    return f"{_GENERAL}_{re.sub('[.:]', '_', str(host)).replace('-', '__').upper()}"


def _is_for(usual: _Usual, site: Site, environment: Mapping[str, str]) -> bool:
    if usual.kind is not site.kind:
        return False
    for variable in usual.servers:
        if host := host_in(environment, variable):
            return host == site.host
    if usual.home:
        return site.host == usual.home or (site.is_named and site.is_alone)
    if site.kind is ForgeKind.GITHUB and is_public(site.host):
        return False
    return site.is_alone or site.is_named
