"""What a reviewer should know of a fix, beyond its rule's words: moves, and outdated comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gradfix._engine.draft import Draft
from gradfix._rewrite.edits import Detach, DetachVariable, DropArgument, Edit, Relocate, Unwrap
from gradfix._source.span import Span

_MOST_NAMED = 3
_LONGEST_CODE = 40
_COMMENT = re.compile(r"""(?:[^'"#]|"[^"]*"|'[^']*')*#(?!\s*gradfix:)(.*)""")
# What a comment may say that an edit of this kind makes false.
_CLAIMS: dict[type, str] = {
    DropArgument: r"retain|keep.*graph|in.?place",
    Detach: r"(no|not|n't|without)\W.*detach|attached|"
    r"keeps? .*graph|(flow|propagat)\w* .*(into|through|to)",
    Unwrap: r"detach|no.grad|no gradient|stop.?grad",
    Relocate: r"\b(once|reuse[sd]?|same|before|after|first|outside)\b",
}
_CLAIMS[DetachVariable] = _CLAIMS[Detach]


def moves(draft: Draft, edits: Sequence[Edit]) -> str:
    """To follow a description, as in ": `opt.step()` goes after `loss.backward()`"."""
    told = []
    for edit in (edit for edit in edits if isinstance(edit, Relocate)):
        codes = [_code(draft, one.statement) for one in edit.statements if not one.copy]
        more = f" and {len(codes) - _MOST_NAMED} more" if len(codes) > _MOST_NAMED else ""
        verb = "go" if len(codes) > 1 else "goes"
        if codes:
            listed = ", ".join(codes[:_MOST_NAMED])
            told.append(f"{listed}{more} {verb} {edit.side} {_code(draft, edit.at)}")
    return f": {'; '.join(told)}" if told else ""


def _code(draft: Draft, at: Span) -> str:
    text = draft.text_at(at).decode(errors="replace").replace("`", "'").strip()
    return f"`{text if len(text) <= _LONGEST_CODE else text[: _LONGEST_CODE - 3] + '...'}`"


def doubtful_comments(draft: Draft, edits: Sequence[Edit]) -> Iterator[Span]:
    """On an edited line or right above it. Their places are in the files as they were read."""
    for edit in edits:
        claim = _CLAIMS.get(type(edit))
        places = [edit.at]
        if isinstance(edit, Relocate):
            places = [carried.statement for carried in edit.statements]
        for at in places if claim else ():
            lines, first = draft.file(at.path).document.lines, at.line
            while first > 1 and lines[first - 2].lstrip().startswith("#"):
                first -= 1
            for number in range(first, at.end_line + 1):
                comment = _COMMENT.match(lines[number - 1])
                if comment and re.search(claim or "", comment[1], re.IGNORECASE):
                    line = draft.original_line(at.path, number, comment.start(1))
                    yield Span(at.path, line, 0, line, 0)
