"""A script's bytes as text, and changes to that text as changes to the bytes."""

from __future__ import annotations

import codecs
import tokenize
from collections.abc import Iterable, Sequence

from gradfix._source.reading import UnreadableError
from gradfix._source.span import Splice
from gradfix._source.text import LINE_END, apply_splices, narrowed


def split_bom(data: bytes) -> tuple[bytes, bytes]:
    size = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    return data[:size], data[size:]


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnreadableError("bad encoding: Python cannot run UTF-16; save the file as UTF-8")
    if b"\0" in data:
        raise UnreadableError("a binary file, not Python source")
    bom, body = split_bom(data)
    codec = _codec(body)
    if bom and codec != "utf-8":
        raise UnreadableError(f"bad encoding: declares {codec} after a UTF-8 byte-order mark")
    try:
        return body.decode(codec)
    except UnicodeDecodeError as error:
        line = len(LINE_END.findall(body[: error.start].decode("latin-1"))) + 1
        raise UnreadableError(f"bad encoding: line {line} is not valid {codec}") from error
    except (LookupError, ValueError) as error:
        raise UnreadableError(f"bad encoding: {codec} does not decode it to text") from error


def splice_bytes(data: bytes, source: str, splices: Sequence[Splice]) -> bytes:
    """Make sorted, disjoint changes to `source`, which is `decode(data)`."""
    bom, body = split_bom(data)
    codec = _codec(body)
    try:
        if codec == "utf-8":
            return bom + apply_splices(source, splices).encode()
        # Some codecs spell one character in two ways, so what stays is never encoded again.
        splices = [piece for splice in splices for piece in narrowed(source, splice)]
        offsets = _byte_offsets(body, codec, (at for splice in splices for at in splice[:2]))
        pieces, done = [], 0
        for splice in splices:
            pieces += [body[done : offsets[splice.start]], splice.text.encode(codec)]
            done = offsets[splice.end]
        return b"".join([*pieces, body[done:]])
    except UnicodeError as error:
        raise UnreadableError(f"the change cannot be written in {codec}") from error


def _codec(body: bytes) -> str:
    # Lines that are not yet known to be UTF-8 would be refused, whatever they declare.
    lines = (
        line.decode("ascii", "replace").encode() for line in body[:4096].splitlines(keepends=True)
    )
    try:
        return codecs.lookup(tokenize.detect_encoding(lambda: next(lines, b""))[0]).name
    except SyntaxError as error:
        raise UnreadableError(f"bad encoding: {error.msg.rpartition(' ')[2]} is unknown") from error


def _byte_offsets(body: bytes, codec: str, offsets: Iterable[int]) -> dict[int, int]:
    decoder = codecs.getincrementaldecoder(codec)()
    found, read, decoded = {}, 0, 0
    for offset in offsets:
        while decoded < offset and read < len(body):
            step = offset - decoded  # no character is shorter than a byte
            decoded += len(decoder.decode(body[read : read + step]))
            read += step
        found[offset] = read
    return found


def encode(source: str) -> bytes:
    """The bytes of a file that holds this text, in the encoding that the text declares."""
    try:
        data = source.encode()
        return source.encode(_codec(split_bom(data)[1]))
    except (UnicodeError, UnreadableError):
        return source.encode(errors="surrogatepass")  # reading it back will name the cause
