import ast
import codecs
import os
import sys
import warnings
from pathlib import Path

import pytest

from gradfix._source.document import Document, Position, UnreadableError, read_bytes
from gradfix._source.reading import MAX_CODE_SIZE
from gradfix._source.span import Splice


def script(data):
    return Document.from_bytes(Path("train.py"), data)


def detach(document):
    end = document.text.index("fake") + len("fake")
    return document.spliced([Splice(end, end, ".detach()")])


@pytest.mark.parametrize(
    "data",
    [
        b"x = 1\nD(fake)\n",
        b"x = 1\r\nD(fake)\r\n",
        b"x = 1\rD(fake)\r",
        b"x = 1\r\ny = 2\rz = 3\nD(fake)",
        b"\x0cx = 1\n\x0c\nD(fake)\n",
        codecs.BOM_UTF8 + b"x = 1\nD(fake)\n",
        "x = '\u2028\x85'\ny = '\u732b'; D(fake)\n".encode(),
        b"# coding: latin-1\nx = '\xe9'; D(fake)  # \xff\n",
        b"#!/bin/python\r# -*- coding: latin-1-unix -*-\rx = '\xe9'; D(fake)\r",
        b"# coding: cp932\nx = '\x87\x90'; D(fake)  # \xfa\x4a\n",
        b"# coding: iso2022_jp\nx = '\x1b$@G-\x1b(B'; D(fake)\n",
        b"    x = 1\r\n    D(fake)\r\n",
        b"# pasted\n\n\tx = '''\nraw'''\n\tD(fake)",
    ],
)
def test_only_the_spliced_bytes_change(data):
    document = script(data)
    (name,) = (n for n in ast.walk(document.parse()) if getattr(n, "id", "") == "fake")
    position = document.position(name.lineno, name.col_offset)
    assert position.excerpt[position.column - 1 :].startswith("fake)")
    assert position.line == len(data[: data.index(b"fake")].splitlines())
    assert detach(document).data == data.replace(b"fake", b"fake.detach()")


def test_a_wide_splice_keeps_the_spelling_of_what_it_repeats():
    data = b"# coding: cp932\nD(fake)  # \x87\x90\n"
    document = script(data)
    splice = Splice(0, len(document.text), document.text.replace("fake", "real"))
    assert document.spliced([splice]).data == data.replace(b"fake", b"real")


def test_a_character_that_the_encoding_lacks_is_refused():
    with pytest.raises(UnreadableError, match="cannot be written in ascii"):
        script(b"# coding: ascii\nx\n").spliced([Splice(16, 17, "\u732b")])


def test_insertions_at_one_offset_keep_their_order():
    splices = [Splice(0, 1, "c"), Splice(0, 0, "b"), Splice(0, 0, "a")]
    assert script(b"x").spliced(splices).data == b"bac"


def test_overlapping_splices_are_a_bug():
    with pytest.raises(ValueError, match="overlap"):
        script(b"abc").spliced([Splice(0, 2, ""), Splice(1, 3, "")])


def test_the_line_that_opens_a_snippet_is_hidden():
    document = script(b"  x = 1\n")
    assert document.position(1, 0) == Position(1, 1, None, "  x = 1")
    with pytest.raises(UnreadableError, match="outside the indented snippet"):
        document.spliced([Splice(0, 0, "import torch\n")])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"x = 1\nprint 'hi'\n", "Python 2 syntax on line 2"),
        (b"x = 10L\n", "Python 2"),
        (b"x = (\n", "syntax error on line 1"),
        (b"  x = 1\n  y = = 2\n", "syntax error on line 2"),
        (b"  x = 1\ny = 2\n", "line 2: it is indented less"),
        (b"\x7fELF\0\0", "binary"),
        ("x = 1".encode("utf-16"), "UTF-16"),
        (b"x = 1\ny = '\xe9'\n", "line 2 is not valid utf-8"),
        (b"# coding: klingon\n", "klingon is unknown"),
        (b"# coding: hex\n", "does not decode it to text"),
        (codecs.BOM_UTF8 + b"# coding: latin-1\n", "byte-order mark"),
        (b"(" * 300 + b")" * 300, "limit of 200 brackets"),
        (b"".join(b" " * n + b"if x:\n" for n in range(120)), "levels of indentation"),
        (b"x = 1" + b"+1" * 200_000, "nested too deeply"),
        (b"-" * 100_000 + b"1", "nested too deeply"),
        (b"#" * (MAX_CODE_SIZE + 1), "limit of 2 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        script(data).parse()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python knows the syntax")
def test_newer_syntax_is_suspected():
    with pytest.raises(UnreadableError, match=r"newer syntax than Python 3\.11"):
        script(b"def f[T](x: T): ...\n").parse()


def test_a_raised_recursion_limit_does_not_crash_the_parser():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(1_000_000)
    try:
        with pytest.raises(UnreadableError, match="nested too deeply"):
            script(b"x = 1" + b"+1" * 300_000).parse()
        assert sys.getrecursionlimit() == 1_000_000
    finally:
        sys.setrecursionlimit(limit)


def test_the_users_warnings_are_not_ours():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        script(b"x = '\\d'; y = 1if x else 2\n").parse()
    assert caught == []


def test_read_bytes(tmp_path):
    (tmp_path / "a.py").write_bytes(b"x\r\n")
    (tmp_path / "big.py").write_bytes(b"#" * (MAX_CODE_SIZE + 1))
    os.mkfifo(tmp_path / "pipe.py")
    assert read_bytes(tmp_path / "a.py") == b"x\r\n"
    for name, cause in [("big", "too large"), ("pipe", "not a regular"), ("gone", "no such file")]:
        with pytest.raises(UnreadableError, match=cause):
            read_bytes(tmp_path / f"{name}.py")
