"""Reads a unified diff, and works out what it makes of the files. Writes nothing."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple

from gradfix._results import FileChange, GradfixError
from gradfix._source.document import Document
from gradfix._source.encoding import split_bom
from gradfix._source.reading import UnreadableError, read_bytes
from gradfix._source.roots import project_root

if TYPE_CHECKING:
    from unidiff.patch import Hunk as ParsedHunk

_BEYOND_LINES = re.compile(
    r"^(?:(?:new|deleted) file mode|(?:old|new) mode|(?:rename|copy) from"
    r"|GIT binary patch|Binary files|(?:---|\+\+\+) /dev/null)\b",
    re.MULTILINE,
)
_FIRST_HEADER = re.compile(r"^--- .*\n\+\+\+ ", re.MULTILINE)
_CRLF_HUNK_HEADER = re.compile(r"^@@ .*\r$", re.MULTILINE)
_SIGNED_LINE = re.compile(r"^[-+]", re.MULTILINE)


class PatchError(Exception):
    """Why a patch cannot be applied, worded for the user."""


class Hunk(NamedTuple):
    start: int  # the index of the first old line
    old: list[str]
    new: list[str]
    signs: str  # one for each line of its body


class FilePatch(NamedTuple):
    source: str
    target: str
    hunks: list[Hunk]


def git_lines(data: bytes) -> list[str]:
    """For git, only a line feed ends a line."""
    return [line.decode(errors="surrogateescape") for line in io.BytesIO(data)]


def parse(text: str) -> list[FilePatch]:
    from unidiff.errors import UnidiffParseError
    from unidiff.patch import PatchSet

    try:
        files = PatchSet(io.StringIO(text, newline="\n"))
    except UnidiffParseError as error:
        raise PatchError(f"it is damaged ({str(error).strip()})") from error
    return [FilePatch(f.source_file, f.target_file, [_hunk(hunk) for hunk in f]) for f in files]


def patched(lines: Sequence[str], hunks: Iterable[Hunk]) -> list[str]:
    result: list[str] = []
    done = 0
    for hunk in hunks:
        start = _position(hunk, lines, done)
        result += [*lines[done:start], *hunk.new]
        done = start + len(hunk.old)
    return [*result, *lines[done:]]


def changes_of(patch: bytes, directory: Path) -> list[FileChange]:
    """What a patch that names its files from `directory` would change."""
    try:
        return _changes(patch, directory.resolve())
    except PatchError as error:
        raise GradfixError(f"cannot apply the patch: {error}. Nothing was changed.") from error


def _changes(patch: bytes, directory: Path) -> list[FileChange]:
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise PatchError("it is in UTF-16; save it with `gradfix diff --output FILE`")
    text = split_bom(patch)[1].decode(errors="surrogateescape")
    is_converted = _CRLF_HUNK_HEADER.search(text) is not None  # by an editor on Windows
    if is_converted or text.partition("\n")[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    if text and not text.endswith("\n"):  # an editor or a shell has trimmed it
        is_crlf = text.rpartition("\n")[0].endswith("\r") and not text.endswith("\r")
        text += "\r\n" if is_crlf else "\n"
    changes: dict[Path, FileChange] = {}
    for file in _whole(text):
        name = _name(file)
        location = _location(name, directory)
        try:
            earlier = changes.get(location)
            current = earlier.after if earlier else read_bytes(location)
            lines = git_lines(current)
            wants_crlf = is_converted and bool(lines) and lines[0].endswith("\r\n")
            hunks = map(_with_crlf, file.hunks) if wants_crlf else file.hunks
            after = "".join(patched(lines, hunks)).encode(errors="surrogateescape")
        except (PatchError, UnreadableError) as error:
            raise PatchError(f"{name}: {error}") from error
        before = earlier.before if earlier else current
        changes[location] = FileChange(path=name, location=location, before=before, after=after)
    for change in changes.values():
        _check_syntax(change)
    return [change for change in changes.values() if change.before != change.after]


def _whole(text: str) -> list[FilePatch]:
    """The files that have hunks, provided that no part of the patch has gone unread."""
    if _BEYOND_LINES.search(text):
        raise PatchError("it creates, deletes or renames a file, or changes more than its lines")
    header = _FIRST_HEADER.search(text)
    if header is None:
        if text.strip():
            raise PatchError("it is not a unified diff")
        return []
    files = parse(text)
    # unidiff takes what stands outside a hunk's stated length for a comment.
    signs = "".join(hunk.signs for file in files for hunk in file.hunks)
    understood = 2 * len(files) + len(signs.replace(" ", ""))
    if len(_SIGNED_LINE.findall(text, header.start())) != understood:
        raise PatchError("it has + or - lines outside any hunk; delete whole hunks only")
    return [file for file in files if file.hunks]


def _hunk(parsed: ParsedHunk) -> Hunk:
    body: list[tuple[str, str]] = []
    for line in parsed:
        if line.line_type == "\\" and body:
            body[-1] = (body[-1][0], body[-1][1].removesuffix("\n"))
        elif line.line_type in (" ", "+", "-"):
            body.append((line.line_type, line.value))
    return Hunk(
        start=parsed.source_start - bool(parsed.source_length),
        old=[text for sign, text in body if sign != "+"],
        new=[text for sign, text in body if sign != "-"],
        signs="".join(sign for sign, _ in body),
    )


def _with_crlf(hunk: Hunk) -> Hunk:
    old, new = ([line.replace("\n", "\r\n") for line in side] for side in (hunk.old, hunk.new))
    return hunk._replace(old=old, new=new)


def _position(hunk: Hunk, lines: Sequence[str], first: int) -> int:
    """Where the hunk says, or else the one place that has its old lines."""

    def fits(side: list[str], at: int) -> bool:
        end = at + len(side)
        if " " in hunk.signs:  # context is missing only at the ends of a file
            if hunk.signs[-1] != " " and end != len(lines):
                return False
            if hunk.signs[0] != " " and at != 0:
                return False
        return first <= at and end <= len(lines) and list(lines[at:end]) == side

    def places(side: list[str]) -> list[int]:
        return [at for at, line in enumerate(lines) if [line] == side[:1] and fits(side, at)]

    if fits(hunk.old, hunk.start):
        return hunk.start
    found, made = places(hunk.old), places(hunk.new)
    if len(found) == 1 and not made:
        return found[0]
    which = f"the hunk for line {hunk.start + 1}"
    if made:
        raise PatchError(f"{which} seems to be applied already")
    raise PatchError(f"{which} " + ("fits in several places" if found else "no longer fits"))


def _name(file: FilePatch) -> str:
    source, target = _unquoted(file.source), _unquoted(file.target)
    if source.startswith("a/") and target.startswith("b/"):
        source, target = source[2:], target[2:]
    if source != target:
        raise PatchError(f"it renames {source} to {target}")
    return source


def _unquoted(name: str) -> str:
    data = name.encode(errors="surrogateescape")
    if len(data) > 1 and data[0] == data[-1] == ord('"'):
        with suppress(UnicodeError):
            data = data[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(data)


def _location(name: str, directory: Path) -> Path:
    if "\0" in name:
        raise PatchError(f"{name} is not a path")
    root = project_root(directory)
    location = Path(os.path.realpath(directory / name))
    if PurePath(name).anchor or not location.is_relative_to(root):
        raise PatchError(f"{name} leads out of the project")
    if ".git" in (part.lower() for part in location.relative_to(root).parts):
        raise PatchError(f"{name} belongs to git")
    return location


def _check_syntax(change: FileChange) -> None:
    """Deleting one hunk of a move can leave a block empty."""
    known = _faults(change.location, change.before)
    faults = _faults(change.location, change.after)
    if len(faults) > len(known):
        fault = next((fault for fault in faults if fault not in known), faults[0])
        raise PatchError(f"{change.path} would be left broken ({fault})")


def _faults(location: Path, data: bytes) -> tuple[str, ...]:
    try:
        document = Document.from_bytes(location, data)
        document.parse()
    except UnreadableError as error:
        return (str(error),)
    return document.masked
