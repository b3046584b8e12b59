"""A notebook's JSON: its code cells, and changes to them that leave every other byte alone."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from gradfix._source.encoding import split_bom
from gradfix._source.reading import UnreadableError
from gradfix._source.span import Splice
from gradfix._source.text import LINE_END, apply_splices

_DECODER = json.JSONDecoder()
_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")
_CHARACTER = re.compile(
    r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.",  # a surrogate pair is one character
    re.DOTALL,
)
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")
_LINE_FEED = r"\n"


def code_cells(data: bytes) -> dict[int, str]:
    """The source of each Python cell, by its number among all cells, from 1."""
    try:
        notebook = json.loads(split_bom(data)[1].decode())
    except UnicodeDecodeError as error:
        raise UnreadableError("bad encoding: a notebook must be UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"not a notebook: invalid JSON ({error})") from error
    cells = _field(notebook, "cells")
    if not isinstance(cells, list):
        if _field(notebook, "worksheets") is not None:
            raise UnreadableError("a notebook in format 3 or older; save it again in Jupyter")
        raise UnreadableError("not a notebook: it has no list of cells")
    metadata = _field(notebook, "metadata")
    language = _field(metadata, "kernelspec", "language")
    language = language or _field(metadata, "language_info", "name")
    if not _is_python(language):
        raise UnreadableError(f"a notebook in {language}, not Python")
    return {
        number: _source(cell, number)
        for number, cell in enumerate(cells, 1)
        if _field(cell, "cell_type") == "code"
        and _is_python(_field(cell, "metadata", "vscode", "languageId"))
    }


def splice_cells(data: bytes, changes: Mapping[int, Sequence[Splice]]) -> bytes:
    """Make sorted, disjoint changes. Each cell counts as its source and one more line feed."""
    bom, body = split_bom(data)
    raw = body.decode()
    cells = _members(raw, raw.index("{"))["cells"]
    rewritten = [
        _splice_source(raw, _members(raw, start)["source"], changes[number])
        for number, (start, _) in enumerate(_items(raw, cells), 1)
        if number in changes
    ]
    return bom + apply_splices(raw, rewritten).encode()


def file_line(data: bytes, cell: int, line: int) -> int | None:
    """The line of the JSON that holds this line of a cell; None if the notebook has no such."""
    try:
        raw = split_bom(data)[1].decode()
        cells = list(_items(raw, _members(raw, raw.index("{"))["cells"]))
        start = _members(raw, cells[cell - 1][0])["source"]
        passed = 0
        for first, last in _items(raw, start) if raw[start] == "[" else ():
            start = first
            passed += len(LINE_END.findall(json.loads(raw[first:last])))
            if passed >= line:
                break
    except (ValueError, LookupError):
        return None
    return len(LINE_END.findall(raw, 0, start)) + 1


def _field(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    return not language or "python" in str(language).lower()


def _source(cell: object, number: int) -> str:
    source = _field(cell, "source") or ""
    if isinstance(source, str):
        return source
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        return "".join(source)
    raise UnreadableError(f"not a notebook: the source of cell {number} is not text")


def _items(raw: str, start: int) -> Iterator[tuple[int, int]]:
    """Where the items of an array stand, or the keys and values of an object in turn."""
    at = start + 1
    while True:
        punctuation = _PUNCTUATION.match(raw, at)
        at = punctuation.end() if punctuation else at
        if raw[at] in "]}":
            return
        _, end = _DECODER.raw_decode(raw, at)
        yield at, end
        at = end


def _members(raw: str, start: int) -> dict[str, int]:
    items = list(_items(raw, start))
    pairs = zip(items[::2], items[1::2], strict=True)
    return {json.loads(raw[slice(*key)]): value[0] for key, value in pairs}


def _splice_source(raw: str, start: int, splices: Sequence[Splice]) -> Splice:
    if raw[start] == "[":
        strings = list(_items(raw, start))
        if len(strings) > 1:
            gap = raw[strings[0][1] - 1 : strings[1][0] + 1]
        else:
            gap = f'",{raw[start + 1 : strings[0][0]] or " "}"'
    else:
        strings, gap = [(start, _DECODER.raw_decode(raw, start)[1])], ""

    # `inner` runs from the first quote to the last; `offsets` finds each character in it.
    first, last = strings[0][0] + 1, strings[-1][1] - 1
    inner = raw[first:last]
    characters = [
        character
        for opening, closing in strings
        for character in _CHARACTER.finditer(raw, opening + 1, closing - 1)
    ]
    offsets = [character.start() - first for character in characters]
    lacks_last_line = characters[-1][0] == _LINE_FEED and characters[-1].end() == last
    if lacks_last_line:
        inner += gap
    offsets.append(len(inner))
    inner += _LINE_FEED + gap
    offsets.append(len(inner))

    ascii_only = raw.isascii() and _ESCAPED_LETTER.search(raw) is not None

    def spelled(text: str) -> str:
        lines = (json.dumps(line, ensure_ascii=ascii_only)[1:-1] for line in text.split("\n"))
        return (_LINE_FEED + gap).join(lines)

    inner = apply_splices(
        inner, (Splice(offsets[at], offsets[end], spelled(text)) for at, end, text in splices)
    )
    inner = inner.removesuffix(_LINE_FEED + gap)
    if strings[-1][1] - strings[-1][0] > len('""'):
        inner = inner.removesuffix(gap)
    return Splice(first, last, inner)
