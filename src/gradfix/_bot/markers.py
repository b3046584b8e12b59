"""The bot's memory: one hidden line in each pull request. A stored format; see docs/bot.md."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gradfix._results import GradfixError

VERSION = 1

# Anchored, since no line of the text can begin with something from the repository.
_LINE = re.compile(r"^<!-- gradfix:v([0-9]{1,9}) (.*) -->\r?$", re.MULTILINE)


@dataclass(frozen=True)
class Marker:
    fixes: frozenset[str] = frozenset()  # the ids of the findings whose fixes are proposed
    text: str = ""  # a digest of the title and body as the bot wrote them

    def __str__(self) -> str:
        return f"<!-- gradfix:v{VERSION} text={self.text} fixes={','.join(sorted(self.fixes))} -->"


def read_marker(body: str) -> Marker | None:
    match = _LINE.search(body)
    if match is None:
        return None
    if int(match[1]) != VERSION:
        raise GradfixError("a newer gradfix wrote one of the pull requests; upgrade this one")
    fields = dict(re.findall(r"(\w+)=(\S*)", match[2]))
    fixes = frozenset(filter(None, fields.get("fixes", "").split(",")))
    return Marker(fixes, fields.get("text", ""))
