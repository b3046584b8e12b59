"""Which forge a remote is on, and where its API is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from gradfix._bot.orders import ForgeKind, Orders
from gradfix._bot.remotes import Host, Remote
from gradfix._results import GradfixError

GITHUB_COM = Host("github.com")
GITLAB_COM = Host("gitlab.com")

_PUBLIC = {
    GITHUB_COM: ForgeKind.GITHUB,
    GITLAB_COM: ForgeKind.GITLAB,
    Host("codeberg.org"): ForgeKind.GITEA,
    Host("gitea.com"): ForgeKind.GITEA,
}
_FIRST_LABELS = {kind.value: kind for kind in ForgeKind} | {"forgejo": ForgeKind.GITEA}
_API_PATHS = {ForgeKind.GITHUB: "/api/v3", ForgeKind.GITLAB: "/api/v4", ForgeKind.GITEA: "/api/v1"}
# In order of precedence. The runners of Gitea and Forgejo set GitHub's variable too.
SERVER_VARIABLES = {
    ForgeKind.GITEA: ("GITEA_SERVER_URL", "FORGEJO_SERVER_URL"),
    ForgeKind.GITLAB: ("GITLAB_HOST", "CI_SERVER_URL"),
    ForgeKind.GITHUB: ("GITHUB_SERVER_URL", "GH_HOST"),
}


class NoAccessError(GradfixError):
    """The forge or its token is not known. A dry run can do without."""


@dataclass(frozen=True, kw_only=True)
class Site:
    kind: ForgeKind
    host: Host  # whose token the API takes
    api_url: str
    project: str  # owner/name, on GitLab with any subgroups
    clone_url: str
    serves_git: bool  # whether the token may go to `clone_url` too
    is_named: bool  # by --api-url
    is_alone: bool  # no target is on another host

    def url_of(self, project: str) -> str:
        """Of another repository on the same server."""
        before, _, after = self.clone_url.rpartition(self.project)
        return f"{before}{project}{after}"


class Sites:
    def __init__(
        self, remotes: Iterable[Remote], orders: Orders, environment: Mapping[str, str]
    ) -> None:
        self._orders, self._environment = orders, environment
        hosts = {remote.host for remote in remotes}
        self._is_alone = len(hosts) <= 1
        self._named = None if orders.api_url is None else _host_of_api(orders.api_url)
        if self._named and not self._is_alone and self._named not in hosts:
            raise GradfixError("the targets are on several hosts, and --api-url is on none of them")

    def of(self, remote: Remote) -> Site:
        named = self._named if self._is_alone or remote.host == self._named else None
        host = named or remote.host
        if host is None:
            raise NoAccessError("the remote is a folder, not a forge; pass --forge and --api-url")
        api_url = self._orders.api_url if named else None
        kind = self._kind(host, api_url)
        # Only GitLab nests projects. Elsewhere, more of a path is the server's own prefix.
        prefix = remote.path[:-2]
        if kind is ForgeKind.GITLAB and remote.host:
            root = tuple(filter(None, urlsplit(api_url or "").path.split("/")))[:-2]
            prefix = root if remote.path[: len(root)] == root else ()
        url = remote.url
        if remote.scheme == "http" and remote.host in _PUBLIC:
            url = "https" + url.removeprefix("http")
        if kind is ForgeKind.GITLAB and url.startswith("http"):  # or else it redirects
            url = url.removesuffix(".git") + ".git"
        api_url = (api_url or _default_api(kind, host, url, prefix)).rstrip("/")
        is_secure_enough = url.startswith("https:") or urlsplit(api_url).scheme == remote.scheme
        return Site(
            kind=kind,
            host=host,
            api_url=api_url,
            project="/".join(remote.path[len(prefix) :]),
            clone_url=url,
            serves_git=is_secure_enough and _is_same_machine(remote.host, host),
            is_named=named is not None,
            is_alone=self._is_alone,
        )

    def _kind(self, host: Host, api_url: str | None) -> ForgeKind:
        if kind := _PUBLIC.get(host) or self._orders.forge:
            return kind
        for kind, path in _API_PATHS.items():
            if (api_url or "").rstrip("/").endswith(path):
                return kind
        for kind, variables in SERVER_VARIABLES.items():
            if host in (host_in(self._environment, variable) for variable in variables):
                return kind
        if _is_data_residency(host):
            return ForgeKind.GITHUB
        if kind := _FIRST_LABELS.get(host.name.partition(".")[0]):
            return kind
        raise NoAccessError(
            f"cannot tell which forge {host} runs; pass --forge github, gitlab or gitea"
        )


def host_in(environment: Mapping[str, str], variable: str) -> Host | None:
    text = environment.get(variable, "").strip()
    try:
        return Host.parse(text) if text else None
    except GradfixError as error:
        raise GradfixError(f"{variable} names no valid host") from error


def is_public(host: Host) -> bool:
    return host in _PUBLIC


def _is_same_machine(git: Host | None, api: Host) -> bool:
    return git is not None and api.name in (git.name, f"api.{git.name}")


def _is_data_residency(host: Host) -> bool:
    return host.name.endswith(".ghe.com")


def _host_of_api(url: str) -> Host:
    if not re.fullmatch(r"https?://[^@?#\s]+", url):
        raise GradfixError("--api-url must be an http(s) address, with no credentials or query")
    host = Host.parse(url)
    site = Host(host.name.removeprefix("api."), host.port)
    return site if site == GITHUB_COM or _is_data_residency(site) else host


def _default_api(kind: ForgeKind, host: Host, clone_url: str, prefix: tuple[str, ...]) -> str:
    if host == GITHUB_COM or _is_data_residency(host):
        return f"https://api.{host}"
    scheme = "http" if clone_url.startswith("http:") else "https"
    url = "/".join((f"{scheme}://{host}", *prefix)) + _API_PATHS[kind]
    if scheme == "http" and not host.is_loopback:
        raise NoAccessError(
            f"the token would travel unencrypted; use an https URL, or allow it: --api-url {url}"
        )
    return url
