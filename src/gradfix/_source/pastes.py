"""Scripts that are not quite Python: exports of notebooks, and pastes from a prompt or a page."""

from __future__ import annotations

import ast
import re
from difflib import SequenceMatcher

from gradfix._source.magics import Masked, mask_magics
from gradfix._source.parsing import parse, parses
from gradfix._source.span import Splice
from gradfix._source.text import apply_splices, lines_with_ends, opener_for

_SIGN = re.compile(r"(?m)^[ \t]*(?:[!%][\w%./]|\w+ ?= ?[!%]|>>> |```)")
_PROMPT = re.compile(r"(?:>>>|\.\.\.)(?: |(?=[\r\n])|$)")
_FENCE = re.compile(r"\s*```+\s*(\w*)")
_PYTHON = ("", "py", "python", "python3", "pycon", "ipython")


def as_python(source: str) -> Masked | None:
    """Of the same length, line for line. None for a script that needs no help, or is past it."""
    if not _SIGN.search(source) or parses(opener_for(source) + source):
        return None
    lines = lines_with_ends(source)
    outside = _outside_fences(lines)
    has_prompts = any(line.startswith(">>> ") for line in lines)
    comments, prompts, at = [], [], 0
    for line, is_prose in zip(lines, outside, strict=True):
        prompt = _PROMPT.match(line) if has_prompts else None
        if prompt and not is_prose:
            prompts.append(Splice(at, at + prompt.end(), " " * prompt.end()))
        elif line.strip() and (is_prose or has_prompts):
            length = len(line.rstrip("\r\n"))
            comments.append(Splice(at, at + length, "#".ljust(length)))
        at += len(line)
    masked = mask_magics(apply_splices(source, sorted(comments + prompts)), is_script=True)
    return masked and masked._replace(masks=(*masked.masks, *(c[:2] for c in comments)))


def _outside_fences(lines: list[str]) -> list[bool]:
    fences = [_FENCE.match(line) for line in lines]
    if not any(fences):
        return [False] * len(lines)
    language, outside = None, []
    for fence in fences:
        if fence:
            language = fence[1].lower() if language is None else None
        outside.append(bool(fence) or language not in _PYTHON)
    return outside


def has_prompts(source: str, code: str) -> bool:
    return source.count(">>> ") > code.count(">>> ")


def with_prompts(source: str, code: str, wanted: str) -> str:
    """`code` is how `source` reads. Gives the source that reads as `wanted`."""
    written, old, new = map(lines_with_ends, (source, code, wanted))
    opened = parse(opener_for(wanted) + wanted).body[0]
    starts = {node.lineno - 2 for node in opened.body} if isinstance(opened, ast.If) else set()
    lines = []
    for tag, first, last, start, end in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "equal":
            lines += written[first:last]
            continue
        for at in range(start, end):
            prompt = ">>> " if at in starts else "... "
            lines.append(prompt + new[at][4:] if new[at].strip() else "..." + new[at].lstrip(" "))
    return "".join(lines)
