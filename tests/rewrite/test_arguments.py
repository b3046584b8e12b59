import pytest
from rewrite.scripts import Script

from gradfix._rewrite.edits import CallModule, Detach, DropArgument, RenameKeyword, SetKeyword
from gradfix._rewrite.errors import RewriteError


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(r=True)", "f()"),
        ("f( r = (True) , )", "f()"),
        ("f(\n  r=True,\n)", "f()"),
        ("f(r=True, b=2)", "f(b=2)"),
        ("f(a, r=True, b=2)", "f(a, b=2)"),
        ("f('é', r=True)", "f('é')"),
        ("f((a), r=True,)", "f((a),)"),
        ("f(r=True, *a, **b)", "f(*a, **b)"),
        ("f(a, True)", "f(a)"),
        ("f(None, True)", "f()"),
        ("f(None, r=True)", "f()"),
        ("f(None, r=True, b=2)", "f(None, b=2)"),
        ("f(None, True, b=2)", "f(b=2)"),
        ("f(a, True, False)", "f(a, None, False)"),
        ("f(a, True, None)", "f(a)"),
        ("f(True, a, None)", "f(None, a)"),
        ("f(\n  r=True,\n  b=2,\n)", "f(\n  b=2,\n)"),
        ("f(\n  a,\n  r=True,\n  b=2,\n)", "f(\n  a,\n  b=2,\n)"),
        ("f(\n  a,\n  r=True,\n)", "f(\n  a,\n)"),
        ("f(\n  a,\n  r=True\n)", "f(\n  a\n)"),
        ("f(a,\n  r=True)", "f(a)"),
        ("f(a, \\\n  r=True)", "f(a)"),
        ("f(a, r=True,\n  b=2)", "f(a,\n  b=2)"),
        ("f(  # why\n  r=True\n)", "f(  # why\n)"),
        ("f(r=True  # why\n)", "f(  # why\n)"),
        ("f(\n  a,  # one\n  r=True,\n)", "f(\n  a,  # one\n)"),
        ("f(\n  a,\n  r=True,  # two\n)", "f(\n  a,\n  # two\n)"),
        ("f(a, r=True,  # why\n  b=2)", "f(a,  # why\n  b=2)"),
        ("f(a,  # why\n  r=True)", "f(a,  # why\n  )"),
        ("f(\n  r=  # why\n  True,\n  b=2)", "f(\n  # why\n  b=2)"),
        ("f(r=(  # why\n  True), b=2)", "f(  # why\n  b=2)"),
        (
            "f(  # (a)\n  g=w,  # b, c\n  # d\n  r = True ,  # e, (f)\n  i=h,\n)",
            "f(  # (a)\n  g=w,  # b, c\n  # d\n  # e, (f)\n  i=h,\n)",
        ),
    ],
)
def test_drop_argument(before, after, newline):
    script = Script(before.replace("\n", newline))
    edit = DropArgument(script.call(), script("True"))
    assert script.after(edit) == after.replace("\n", newline)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(k=1)"),
        ("f(a)", "f(a, k=1)"),
        ("f(a,)", "f(a, k=1,)"),
        ("f(k = 0, b=2)", "f(k = 1, b=2)"),
        ("f(x for x in y)", "f((x for x in y), k=1)"),
        ("f((x for x in y))", "f((x for x in y), k=1)"),
        ("f(\n\ta,  # why\n)", "f(\n\ta,  # why\n\tk=1,\n)"),
        ("f(\r\n  a  # why\r\n)", "f(\r\n  a,  # why\r\n  k=1\r\n)"),
        ("f(a,\n  b)", "f(a,\n  b, k=1)"),
    ],
)
def test_set_keyword(before, after):
    script = Script(before)
    assert script.after(SetKeyword(script.call(), "k", "1")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(old=1)", "f(new=1)"),
        ("f(old, old = old, **old)", "f(old, new = old, **old)"),
        ("f(g(old=1), old=2)", "f(g(old=1), new=2)"),
        ("f(\r\n\t'é',\r\n\told=1,  # old\r\n)", "f(\r\n\t'é',\r\n\tnew=1,  # old\r\n)"),
    ],
)
def test_rename_keyword(before, after):
    script = Script(before)
    assert script.after(RenameKeyword(script.call(), "old", "new")) == after


def test_a_keyword_is_renamed_among_other_edits():
    script = Script("f(a=x, b=y)")
    call = script.call()
    edits = RenameKeyword(call, "a", "b"), DropArgument(call, script("y")), Detach(script("x"))
    assert script.after(*edits) == "f(b=x.detach())"


def test_many_edits_of_one_call():
    script = Script("m.forward(x, a=1, b=2)")
    call = script.call()
    edits = [DropArgument(call, script("1")), DropArgument(call, script("2")), CallModule(call)]
    assert script.after(*edits, SetKeyword(call, "c", "3"), Detach(script("x"))) == (
        "m(x.detach(), c=3)"
    )


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        (lambda s: [DropArgument(s.call(), s("x")), Detach(s("x"))], "conflict"),
        (lambda s: [DropArgument(s.call(), s("x")), SetKeyword(s.call(), "k", "1")], "conflict"),
        (lambda s: [SetKeyword(s.call(), "n", "1"), SetKeyword(s.call(), "n", "2")], "conflict"),
        (lambda s: [RenameKeyword(s.call(), "b", "n")], "no keyword `b`"),
        (lambda s: [RenameKeyword(s.call(), "k", "n"), SetKeyword(s.call(), "n", "1")], "conflict"),
        (lambda s: [SetKeyword(s.call(), "n", "1"), RenameKeyword(s.call(), "k", "n")], "already"),
        (lambda s: [DropArgument(s.call(), s("f"))], "no such argument"),
        (lambda s: [DropArgument(s.call(), s("*a"))], "starred"),
    ],
)
def test_refusals(edits, reason):
    script = Script("f(*a, b, k=x)")
    with pytest.raises(RewriteError, match=reason):
        script.rewrite(*edits(script))
