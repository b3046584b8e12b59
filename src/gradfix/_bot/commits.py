"""The bot's commit, sealed so that any later change to it shows.

An amended commit keeps its author and message, so neither tells whose work it is. The seal is a
digest of the rest of the commit object: tree, parent, both identities with their dates, message.
"""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Mapping

_TRAILER = b"Gradfix-Seal: v1 "
_NAME, _EMAIL = "gradfix", "gradfix@noreply.invalid"


def sealed(tree: str, parent: str, message: str, environment: Mapping[str, str]) -> bytes:
    """The bytes of a commit object."""
    name = _tidy(environment.get("GIT_AUTHOR_NAME", "")) or _NAME
    email = _tidy(environment.get("GIT_AUTHOR_EMAIL", "")) or _EMAIL
    person = f"{name} <{email}> {int(time.time())} +0000"
    text = f"tree {tree}\nparent {parent}\nauthor {person}\ncommitter {person}\n\n{message}\n\n"
    content = text.encode(errors="replace")
    return content + _TRAILER + _seal(content)


def is_sealed(commit: bytes) -> bool:
    content, _, seal = commit.rpartition(_TRAILER)
    return seal == _seal(content)


def _seal(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:32].encode() + b"\n"


def _tidy(text: str) -> str:
    return re.sub(r"[<>\n]", "", text).strip()
