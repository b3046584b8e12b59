"""What the operator asks of one run of the bot."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from gradfix._results import GradfixError
from gradfix._runtime.gate import Gate

BRANCH = "gradfix/fixes"

_Item = TypeVar("_Item")


class ForgeKind(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"


@dataclass(frozen=True)
class Shard:
    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise GradfixError("--shard must be I/N with I from 1 to N, such as 2/4")
        return cls(int(match[1]), int(match[2]))

    def of(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[self.index - 1 :: self.count]


@dataclass(frozen=True, kw_only=True)
class Orders:
    forge: ForgeKind | None = None
    api_url: str | None = None
    base: str | None = None
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    unsafe_fixes: bool = False
    errors_only: bool | None = None
    fork: bool = False
    workers: int | None = None
    dry_run: bool = False
    max_prs: int | None = None
    shard: Shard = Shard()
    gate: Gate | None = None
    observing: Gate | None = None

    def __post_init__(self) -> None:
        if self.base is not None and (self.base in ("", BRANCH) or re.search(r"[*:\s]", self.base)):
            raise GradfixError(f"--base must name a branch, and not {BRANCH}")
        if self.workers is not None and self.workers < 1:
            raise GradfixError("--workers must be at least 1")
