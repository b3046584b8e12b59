import pytest
from rewrite.scripts import Script

from gradfix._rewrite.edits import (
    AssignmentToCall,
    Carried,
    Decorate,
    Detach,
    DetachVariable,
    Enclose,
    Insert,
    Relocate,
    Remove,
    Replace,
    Undecorate,
)
from gradfix._rewrite.errors import RewriteError


def move(*where):
    return lambda s: [s.relocate(*where)]


def copy(*where):
    return lambda s: [s.relocate(*where, copy=True)]


def insert(side, anchor):
    return lambda s: [Insert(s.statement(anchor), side, "new")]


def remove(*starts):
    return lambda s: [Remove(s.statement(start)) for start in starts]


def enclose(*ranges):
    """Each range is two letters, with which its first and its last statement start."""
    return lambda s: [Enclose(s.statement(at), s.statement(last), "c()") for at, last in ranges]


def decorate(start):
    return lambda s: [Decorate(s.statement(start), "d()")]


def undecorate(index):
    return lambda s: [Undecorate(s.statement("def"), index)]


CASES = {
    "undecorate": ("# h\n@a\ndef f(): pass\n", undecorate(0), "# h\ndef f(): pass\n"),
    "undecorate keeps a remark": (
        "@a  # why\n@b\ndef f(): pass\n",
        undecorate(0),
        "# why\n@b\ndef f(): pass\n",
    ),
    "undecorate the inner": ("@a\n@b\ndef f(): pass\n", undecorate(1), "@a\ndef f(): pass\n"),
    "indented comments end the file": (
        "a\nif t:\n  b\n\n  # c\n\n  # d\n",
        insert("after", "a"),
        "a\nnew\nif t:\n  b\n\n  # c\n\n  # d\n",
    ),
    "insert at the anchor's depth": ("if t:\n\ta\n", insert("after", "a"), "if t:\n\ta\n\tnew\n"),
    "insert below a heading": ("a\n# h\nb\n", insert("before", "b"), "a\n# h\nnew\nb\n"),
    "insert above a block's first comment": (
        "if t:\n  # h\n  b\n",
        insert("before", "b"),
        "if t:\n  new\n  # h\n  b\n",
    ),
    "insert after a whole body": (
        "if t:\n  a\nelse:\n  b\n  # end\n\nc\n",
        insert("after", "if"),
        "if t:\n  a\nelse:\n  b\n  # end\nnew\n\nc\n",
    ),
    "insert above decorators": (
        "@d\ndef f(): a\n",
        insert("before", "def"),
        "new\n@d\ndef f(): a\n",
    ),
    "insert after a joined line": ("a; b;  # c\n", insert("after", "b"), "a; b;  # c\nnew\n"),
    "insert after a form feed": (
        "if t:\n \f  a\n",
        insert("after", "a"),
        "if t:\n \f  a\n  new\n",
    ),
    "insertions that meet": (
        "if t:\n  a\nb\n",
        lambda s: [
            Insert(s.statement("b"), "before", "three"),
            Insert(s.statement("if"), "after", "two"),
            Insert(s.statement("a"), "after", "one"),
        ],
        "if t:\n  a\n  one\ntwo\nthree\nb\n",
    ),
    "detach a variable": (
        "a\n",
        lambda s: [DetachVariable(s.statement("a"), "after", "self.state", ("tuple",))],
        "a\nself.state = tuple(part.detach() for part in self.state)\n",
    ),
    "move into a loop": (
        "for e in r:\n  # draw\n  a  # z\n  b\n\n  for i in d:\n    c\n",
        move("a,b", "before", "c"),
        "for e in r:\n  for i in d:\n    # draw\n    a  # z\n    b\n    c\n",
    ),
    "move out of a loop": (
        "for i in d:\n   a\n\n   b\n",
        move("b", "after", "for"),
        "for i in d:\n   a\nb\n",
    ),
    "continuation lines follow": (
        "a = f(\n\t1,  # one\n\n)\nb = \\\n\t2\nwhile t:\n\tc\n",
        move("a,b", "before", "c"),
        "while t:\n\ta = f(\n\t\t1,  # one\n\n\t)\n\tb = \\\n\t\t2\n\tc\n",
    ),
    "strings do not": (
        "a = f('''x\n # y''', 'p\\\nq'\n  'r')\nif t:\n  c\n",
        move("a", "after", "c"),
        "if t:\n  c\n  a = f('''x\n # y''', 'p\\\nq'\n    'r')\n",
    ),
    "a compound statement moves whole": (
        "with n:\n  a\n\n  b\n  # end\nif t:\n    c\n",
        move("with", "before", "c"),
        "if t:\n    with n:\n      a\n\n      b\n      # end\n    c\n",
    ),
    "a paragraph moves down": (
        "x\n\n# one\na\nb\n\n# two\nc\n\n\ny\n",
        move("a,b", "after", "c"),
        "x\n\n# two\nc\n\n# one\na\nb\n\n\ny\n",
    ),
    "a paragraph moves up": (
        "x\n\n# one\na\n\n# two\nc\n",
        move("c", "before", "a"),
        "x\n\n# two\nc\n\n# one\na\n",
    ),
    "the header stays": (
        "#!/bin/python\n# coding: utf-8\n# mine\na\nb\n",
        move("a", "after", "b"),
        "#!/bin/python\n# coding: utf-8\nb\n# mine\na\n",
    ),
    "a licence stays": ("# MIT License\na\nb\n", move("a", "after", "b"), "# MIT License\nb\na\n"),
    "a cell marker stays": ("x\n# %%\na\nb\n", move("a", "after", "b"), "x\n# %%\nb\na\n"),
    "a string's last line is no comment": (
        "x = '''\n# s'''\na\nb\n",
        move("a", "after", "b"),
        "x = '''\n# s'''\nb\na\n",
    ),
    "a page break stays": ("a\n\f\nb\nc\n", move("b", "before", "a"), "b\na\n\f\nc\n"),
    "a copy has no comments": (
        "x\n# h\na = f(  # p\n  # q\n  '#')  # r\nb\n",
        copy("a", "after", "b"),
        "x\n# h\na = f(  # p\n  # q\n  '#')  # r\nb\na = f(\n  '#')\n",
    ),
    "a copy from a joined line": ("x; a; y\nb\n", copy("a", "after", "b"), "x; a; y\nb\na\n"),
    "a copy is edited apart from its original": (
        "a = D(x, y)\nb\n",
        lambda s: [
            Detach(s("x")),
            s.relocate("a", "after", "b", copy=True, edits=(Replace(s("a"), "c"),)),
        ],
        "a = D(x.detach(), y)\nb\nc = D(x, y)\n",
    ),
    "edits travel with a move": (
        "if t:\n  a = D(x, y)\n  c\nb\n",
        lambda s: [
            Detach(s("x")),
            Remove(s.statement("c")),
            Insert(s.statement("a"), "after", "new"),
            s.relocate("if", "after", "b", edits=(Detach(s("y")),)),
        ],
        "b\nif t:\n  a = D(x.detach(), y.detach())\n  new\n",
    ),
    "remove keeps comments": (
        "x\n# h\na(  # p\n)  # q\nb\n",
        remove("a"),
        "x\n# h\n# p\n# q\nb\n",
    ),
    "remove doubles no blank line": ("x\n\na\n\nb\n\n\ny\n", remove("a", "b"), "x\n\n\ny\n"),
    "remove and insert in one place": (
        "if t:\n  a\n",
        lambda s: remove("a")(s) + insert("after", "a")(s),
        "if t:\n  new\n",
    ),
    "an empty loop gets pass": (
        "for i in d:\n  a\n\n  b\n",
        remove("a", "b"),
        "for i in d:\n  pass\n",
    ),
    "an empty if goes": (
        "x\n\nif t:  # p\n  if u:\n    # mine\n    a\nb\n",
        move("a", "after", "b"),
        "x\n\n# p\nb\n# mine\na\n",
    ),
    "an if gives way to its body": ("if t:\n  a\n", move("a", "after", "if"), "a\n"),
    "an if that calls stays": ("if f():\n  a\n", remove("a"), "if f():\n  pass\n"),
    "an if whose test is edited stays": (
        "if t:\n  a\n",
        lambda s: [*remove("a")(s), Replace(s("t"), "u")],
        "if u:\n  pass\n",
    ),
    "an if that binds stays": ("if n := t:\n  a\n", remove("a"), "if n := t:\n  pass\n"),
    "an if with more branches stays": (
        "if t:\n  a\nelif u:\n  b\n",
        remove("a", "b"),
        "if t:\n  pass\nelif u:\n  pass\n",
    ),
    "only comments are left": ("# h\na  # p\n", remove("a"), "# h\n# p\n"),
    "enclose in four spaces by default": (
        "a\nb\nd\n",
        enclose("ab"),
        "with c():\n    a\n    b\nd\n",
    ),
    "enclose in the file's style": (
        "a\nif t:\n\tb\n",
        enclose("aa"),
        "with c():\n\ta\nif t:\n\tb\n",
    ),
    "enclose in the block's style": (
        "if t:\n\tx\nif u:\n  a\n",
        enclose("aa"),
        "if t:\n\tx\nif u:\n  with c():\n    a\n",
    ),
    "enclose takes comments along": (
        "x\n\n# %%\n# h\na  # p\n\n \n# q\nb\n  # end\n# next\ny\n",
        enclose("ab"),
        "x\n\n# %%\nwith c():\n    # h\n    a  # p\n\n \n    # q\n    b\n      # end\n# next\ny\n",
    ),
    "enclose compound statements": (
        "for i in r:\n  x\n\n  y\n@e\ndef g(): z\nb\n",
        enclose("fb"),
        "with c():\n  for i in r:\n    x\n\n    y\n  @e\n  def g(): z\n  b\n",
    ),
    "enclose shifts continuation lines but not strings": (
        "a = f('''x\n y''', f'''\n{z}''',\n\n  1) + \\\n  2\n",
        enclose("aa"),
        "with c():\n    a = f('''x\n y''', f'''\n{z}''',\n\n      1) + \\\n      2\n",
    ),
    "enclose a whole joined line": (
        "a; b  # p\nx\n",
        enclose("ab"),
        "with c():\n    a; b  # p\nx\n",
    ),
    "enclose between semicolons": (
        "# h\nx; a; b; y  # p\n",
        enclose("ab"),
        "# h\nx\nwith c():\n    a; b\ny  # p\n",
    ),
    "enclose in a one-line suite": (
        "if t:\n  for i in r: a; y  # p\n  else: z\n",
        enclose("aa"),
        "if t:\n  for i in r:\n    with c():\n      a\n    y  # p\n  else: z\n",
    ),
    "enclose around a page break": ("a\n\f\nb\n", enclose("ab"), "with c():\n    a\n\f\n    b\n"),
    "enclosures nest and adjoin": (
        "a\nb\nd\n",
        enclose("aa", "ab", "dd"),
        "with c():\n    with c():\n        a\n    b\nwith c():\n    d\n",
    ),
    "enclose with other edits": (
        "a.data = x\ng\nb\nm\n",
        lambda s: [
            *enclose("ab")(s),
            AssignmentToCall(s.statement("a"), "copy_"),
            Detach(s("x")),
            Remove(s.statement("g")),
            s.relocate("m", "after", "a"),
            Insert(s.statement("a"), "before", "first"),
            Insert(s.statement("b"), "after", "last"),
        ],
        "first\nwith c():\n    a.copy_(x.detach())\n    m\n    b\nlast\n",
    ),
    "an enclosure travels with a move but not with a copy": (
        "if t:\n  a\nb\n",
        lambda s: enclose("aa")(s) + copy("if", "after", "b")(s) + move("if", "after", "b")(s),
        "b\nif t:\n  a\nif t:\n  with c():\n    a\n",
    ),
    "decorate": ("# h\ndef f(): a\n", decorate("def"), "# h\n@d()\ndef f(): a\n"),
    "decorate innermost": (
        "class C:\n\t@e  # p\n\t# q\n\tasync def f():\n\t\ta\n",
        decorate("async"),
        "class C:\n\t@e  # p\n\t@d()\n\t# q\n\tasync def f():\n\t\ta\n",
    ),
    "decorate with other edits": (
        "def f():\n  x\n",
        lambda s: [*decorate("def")(s), *insert("before", "def")(s), Detach(s("x"))],
        "new\n@d()\ndef f():\n  x.detach()\n",
    ),
}


@pytest.mark.parametrize("final_newline", [True, False])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("case", CASES)
def test_layout(case, newline, final_newline):
    before, edits, after = CASES[case]
    if not final_newline:
        before, after = before[:-1], after[:-1]
    if "\n" in before:
        before, after = before.replace("\n", newline), after.replace("\n", newline)
    script = Script(before)
    assert script.after(*edits(script)) == after


@pytest.mark.parametrize(
    ("before", "edits", "reason"),
    [
        ("if t: a\nfor i in x:\n  b\n", move("for", "after", "a"), "own line"),
        ("if t:\n  a\nelif u:\n  b\n", insert("before", "elif"), "own line"),
        ("if t:\n  a\n", move("if", "after", "a"), "into itself"),
        ("a\nb\n", enclose("ba"), "not siblings"),
        ("a\nif t:\n  b\n", enclose("ab"), "not siblings"),
        ("a\nb\nd\n", enclose("ab", "bd"), "conflict"),
        ("a\nb\n", lambda s: enclose("ab")(s) + remove("a")(s), "conflict"),
        ("a\nb\n", lambda s: enclose("ab")(s) + remove("b")(s), "conflict"),
        ("a\nb\n", lambda s: enclose("aa")(s) + move("a", "after", "b")(s), "conflict"),
        ("a\n", lambda s: [Enclose(s.statement("a"), s.statement("a"), "c: d #")], "one line"),
        ("a(f'''{x\n=}''')\n", enclose("aa"), "prints code"),
        ("class C: a\n", decorate("class"), "not a function"),
        ("def f(): a\n", lambda s: decorate("def")(s) + remove("def")(s), "conflict"),
        ("a\nb\n", move("a", "after", "a"), "conflict"),
        ("a\nb\n", lambda s: move("a", "after", "b")(s) + remove("a")(s), "conflict"),
        ("a(x)\n", lambda s: [*remove("a")(s), Detach(s("x"))], "conflict"),
        ("a\n", lambda s: [Insert(s.statement("a"), "after", "b\nc")], "one line"),
        ("a\n", lambda s: [Insert(s.statement("a"), "after", "if b:")], "one statement"),
        ("a\nb\n", lambda s: [s.relocate("a", "after", "b", edits=(Detach(s("b")),))], "outside"),
    ],
)
def test_refusals(before, edits, reason):
    script = Script(before)
    with pytest.raises(RewriteError, match=reason):
        script.rewrite(*edits(script))


@pytest.mark.parametrize(
    ("before", "edits", "after"),
    [
        ("a; b  # note\nc\n", move("a", "after", "c"), "b  # note\nc\na\n"),
        ("a; b; c\nd\n", move("a,c", "after", "d"), "b\nd\na\nc\n"),
        ("a; b\nc\n", move("a,b", "after", "c"), "c\na\nb\n"),
        ("a; b  # note\nc\n", move("a,b", "after", "c"), "# note\nc\na\nb\n"),
        ("a; \\\n  b\n", remove("b"), "a\n"),
        ("while t: a  # note\n", remove("a"), "while t: pass  # note\n"),
        ("if t: a  # note\nb\n", remove("a"), "# note\nb\n"),
        ("a; b\n", insert("after", "a"), "a; new; b\n"),
        ("a\nfor i in x: b\n", move("a", "before", "b"), "for i in x: a; b\n"),
    ],
)
def test_statements_that_share_a_line(before, edits, after):
    script = Script(before)
    assert script.after(*edits(script)) == after


def test_a_statement_takes_the_header_of_its_block_along():
    script = Script("with c(1):  # note\n  a\n  b\n  d\nif t:\n    e\n")
    carried = (Carried(script.statement(s), False, under=script.statement("with")) for s in "bd")
    after = script.after(Relocate(script.statement("e"), "before", tuple(carried)))
    assert after == "with c(1):  # note\n  a\nif t:\n    with c(1):\n      b\n      d\n    e\n"
