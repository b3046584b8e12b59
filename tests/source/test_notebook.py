import ast
import json
from pathlib import Path

import pytest

from gradfix._source.document import Document, Position, UnreadableError
from gradfix._source.span import Splice


def notebook_bytes(*sources, as_lines=True, **style):
    cells = [{"cell_type": "markdown", "source": ["D(fake) é"]}]
    for source in sources:
        written = source.splitlines(keepends=True) if as_lines else source
        outputs = [{"source": ["D(fake)"]}]
        cells.append({"cell_type": "code", "outputs": outputs, "source": written})
    return json.dumps({"cells": cells, "nbformat": 4}, **style).encode()


def load(data):
    return Document.from_bytes(Path("train.ipynb"), data)


def notebook(*sources):
    return load(notebook_bytes(*sources, indent=1))


def replace(document, old, new):
    start = document.text.index(old)
    return document.spliced([Splice(start, start + len(old), new)])


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%matplotlib inline\nx = 1", "...\nx = 1"),
        ("!pip install it's \\\n  more(\nx = 1", "...\nx = 1"),
        ("for f in fs:\n    !rm {f}", "for f in fs:\n    ..."),
        ("a, b = !ls\nc = %env HOME", "a, b = __\nc = __"),
        ("torch.nn?\n??torch\n?", "...\n...\n0"),
        ("pip install torch", "..."),
        ("cat = 1", "cat = 1"),
        ("%%time\nx = 1", "...\nx = 1"),
        ("\n%%capture out\n%%timeit -n 1\nx = 1", "...\n...\nx = 1"),
        ("%%time\n  x = 1", "if 1:\n    x = 1"),
        ("%time loss.backward()", "...\nloss.backward()"),
        ("y = %timeit -n 3 -o f(x)", "y = f(x)"),
        ("%time for x in y: pass", "..."),
        ("x = (a\n  % b\n  != c)  # why?", "x = a % b != c"),
        ("x = '''\n%a\n!b'''\n!ls", "x = '\\n%a\\n!b'\n..."),
        ("x = a \\\n % b", "x = a % b"),
        ("await f()", "await f()"),
        ("  x = 1", "if 1:\n    x = 1"),
        ("%%bash\nls -l", ""),
        ("%%writefile m.txt\nx = 1", ""),
    ],
)
def test_a_cell_reads_as_python(cell, python):
    document = notebook(cell)
    assert ast.unparse(document.parse()) == python
    assert document.masked == ()


def test_a_broken_cell_is_named_and_the_rest_go_on():
    document = notebook("a = 1", "b = 1\nc = (", "d = 1")
    assert ast.unparse(document.parse()) == "a = 1\n...\nd = 1"
    assert document.masked == ("cell 3: syntax error on line 2: '(' was never closed",)


def test_positions_count_within_the_cell():
    document = notebook("a = 1\n", "", "%%time\n%time é = D(fake)", "  z = 1")
    names = {n.id: n for n in ast.walk(document.parse()) if isinstance(n, ast.Name)}
    places = {name: document.position(n.lineno, n.col_offset) for name, n in names.items()}
    assert places["a"] == Position(1, 1, 2, "a = 1")
    assert places["fake"] == Position(2, 13, 4, "%time é = D(fake)")
    assert places["z"] == Position(1, 3, 5, "  z = 1")


@pytest.mark.parametrize(
    "style",
    [{"indent": 1}, {"indent": 2, "ensure_ascii": False}, {}, {"as_lines": False, "indent": 1}],
)
@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ('s = "é😀\\n"\nD(fake)', "fake", "fake.detach()", 's = "é😀\\n"\nD(fake.detach())'),
        ("a\nb", "a\n", "a\né\n", "a\né\nb"),
        ("a\nb", "b\n", "b\nc\n", "a\nb\nc"),
        ("a\nb\n", "b\n", "b\nc\n", "a\nb\nc\n"),
        ("a\nb\n", "b\n", "", "a\n"),
        ("a\nb", "b\n", "", "a"),
        ("a\nb", "a\n", "", "b"),
        ("a", "a\n", "b\na\n", "b\na"),
        ("a\r\nb\r\n", "a\r\n", "c\r\na\r\n", "c\r\na\r\nb\r\n"),
        ("a\n!ls\nb", "a\n...\nb", "c\n...\nd", "c\n!ls\nd"),
        ("%time D(fake)", "fake", "real", "%time D(real)"),
    ],
)
def test_a_change_is_written_in_the_notebooks_own_style(style, before, old, new, after):
    document = load(notebook_bytes("x", before, "y", **style))
    assert replace(document, old, new).data == notebook_bytes("x", after, "y", **style)


def test_odd_json_survives():
    data = (
        b'\xef\xbb\xbf {"metadata":{"lr":1e-7},\r\n"cells" : [{"source" : [ "a \\u003c \\/*b"'
        b' ], "cell_type":"raw"},{"source":["D(fa","ke) \\u003c 1",""],"cell_type":"code"}]}'
    )
    assert replace(load(data), ")", ".detach())").data == data.replace(b"ke)", b"ke.detach())")


def test_a_statement_moves_between_cells():
    document = notebook("z = 1", "for i in r:\n    f(z)")
    at = document.text.index("    f(z)")
    moved = document.spliced([Splice(0, 6, ""), Splice(at, at, "    z = 1\n")])
    assert [part.source for part in moved.parts] == ["for i in r:\n    z = 1\n    f(z)\n"]


@pytest.mark.parametrize(
    ("cells", "old", "new"),
    [
        (["a\n!ls\nb"], "...\n", ""),
        (["a", "b"], "a\n...\nb", "a\nb"),
        (["a", "b"], "a\n", "a"),
        (["%time a"], "...;  a\n", ""),
        (["%%time\na"], "...", "b\n..."),
        (["a"], "a", "a("),
    ],
)
def test_damage_is_refused(cells, old, new):
    with pytest.raises(UnreadableError):
        replace(notebook(*cells), old, new)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "invalid JSON"),
        (b"[" * 100_000, "invalid JSON"),
        (b"[]", "no list of cells"),
        (b'{"worksheets": []}', "format 3"),
        (b'{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "in R, not Python"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
        (b'{"cells": "\xe9"}', "must be UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        load(data)
