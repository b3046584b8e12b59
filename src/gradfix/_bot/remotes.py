"""Clone URLs, taken apart."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from gradfix._results import GradfixError

_SCP_STYLE = re.compile(r"(?P<login>(?:[\w.-]+@)?[\w.-]{2,}):(?!:)/?(?P<path>.*)")
_HOSTNAME = re.compile(r"[a-z0-9_][a-z0-9_.-]*|[0-9a-f:]+")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Host:
    name: str
    port: int | None = None  # None for the scheme's usual one

    @classmethod
    def parse(cls, text: str) -> Host:
        """From a URL, or from a bare `name:port`."""
        try:
            parts = urlsplit(text if "://" in text else f"https://{text}")
            name, port = parts.hostname or "", parts.port
        except ValueError:
            name, port = "", None
        if not _HOSTNAME.fullmatch(name):
            raise GradfixError(f"`{without_credentials(text)}` names no valid host")
        return cls(name, None if port == _DEFAULT_PORTS.get(parts.scheme) else port)

    @property
    def is_loopback(self) -> bool:
        return re.fullmatch(r"localhost|::1|127(\.[0-9]+){3}", self.name) is not None

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"


@dataclass(frozen=True)
class Remote:
    url: str  # for git, with no password in it
    scheme: str
    host: Host | None  # of the web server; None for a repository on disk
    path: tuple[str, ...]  # without `.git`

    @property
    def name(self) -> str:
        return "/".join((str(self.host), *self.path) if self.host else self.path[-2:])


def is_url(text: str) -> bool:
    return "://" in text or _SCP_STYLE.fullmatch(text) is not None


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)\S*@", "", text)


def parse_remote(url: str) -> Remote:
    scp = None if "://" in url else _SCP_STYLE.fullmatch(url)
    try:
        parts = urlsplit(f"ssh://{scp['login']}/{scp['path']}" if scp else url)
    except ValueError as error:
        raise GradfixError("not a valid clone URL") from error
    path = tuple(filter(None, unquote(parts.path).rstrip("/").removesuffix(".git").split("/")))
    host: Host | None
    match parts.scheme:
        case "http" | "https":
            host = Host.parse(url)
            url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        case "ssh" if parts.password is None:
            host = Host(Host.parse(parts.geturl()).name)  # SSH's port says nothing of the web's
        case "file":
            host = None
        case _:
            raise GradfixError("a clone URL must use HTTPS, HTTP, or SSH without a password")
    if len(path) < 2 or {".", ".."} & set(path):
        raise GradfixError("a clone URL must end in the owner and the name of a repository")
    return Remote(url, parts.scheme, host, path)
