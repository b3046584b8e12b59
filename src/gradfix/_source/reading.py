"""Reading a file's bytes, within limits."""

from __future__ import annotations

import stat
from contextlib import suppress
from io import BytesIO
from pathlib import Path

MEGABYTE = 1024 * 1024
MAX_CODE_SIZE = 2 * MEGABYTE
MAX_NOTEBOOK_SIZE = 64 * MEGABYTE  # mostly outputs, which are never parsed as Python


class UnreadableError(Exception):
    """Why a file cannot be analysed, worded for the user."""


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def check_size(size: int, *, notebook: bool = False) -> None:
    limit = MAX_NOTEBOOK_SIZE if notebook else MAX_CODE_SIZE
    if size > limit:
        kind = "a notebook; clear its outputs" if notebook else "code"
        raise UnreadableError(f"too large: over the limit of {limit // MEGABYTE} MB for {kind}")


def describe(error: OSError) -> str:
    """The cause alone, without the number and the path."""
    cause = error.strerror or str(error)
    return cause[:1].lower() + cause[1:]


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a named pipe would wait for ever
            raise UnreadableError("not a regular file")
        check_size(status.st_size, notebook=is_notebook(path))
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"cannot be read: {describe(error)}") from error


def first_mention(path: Path, word: bytes) -> bytes:
    """For a file that is too large to read: the first line with this word, in its place."""
    with suppress(OSError), path.open("rb") if path.is_file() else BytesIO() as file:
        for number, line in enumerate(iter(lambda: file.readline(MEGABYTE), b"")):
            if word in line:
                return b"\n" * number + line
            if file.tell() > 2 * MAX_NOTEBOOK_SIZE:
                break
    return b""
