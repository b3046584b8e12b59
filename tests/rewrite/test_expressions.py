import ast
import sys

import pytest
from rewrite.scripts import Script

from gradfix._rewrite.edits import (
    AssignmentToCall,
    CallModule,
    Detach,
    OutOfPlace,
    RenameAttribute,
    Replace,
    Suffix,
    Surround,
    Unwrap,
)
from gradfix._rewrite.errors import RewriteError


@pytest.mark.parametrize(
    ("before", "target", "after"),
    [
        ("D(x)", "x", "D(x.detach())"),
        ("D(G(z)[0])", "G(z)[0]", "D(G(z)[0].detach())"),
        ("D(a + b)", "a + b", "D((a + b).detach())"),
        ("D(-a)", "-a", "D((-a).detach())"),
        ("D(a if c else b)", "a if c else b", "D((a if c else b).detach())"),
        ("D(lambda: a)", "lambda: a", "D((lambda: a).detach())"),
        ("D(lambda: a)", "a", "D(lambda: a.detach())"),
        ("D(a := G(z))", "a := G(z)", "D((a := G(z)).detach())"),
        ("D(await a)", "await a", "D((await a).detach())"),
        ("y = yield a", "yield a", "y = (yield a).detach()"),
        ("D(1)", "1", "D((1).detach())"),
        ("D((a + b))", "a + b", "D((a + b).detach())"),
        ("y = 2 * ( a + b )", "a + b", "y = 2 * ( a + b ).detach()"),
        ("D((a) + (b))", "(a) + (b)", "D(((a) + (b)).detach())"),
        ("(a + b)(c)", "a + b", "(a + b).detach()(c)"),
        ("D((x))", "x", "D((x.detach()))"),
        ("D(x for x in y)", "(x for x in y)", "D((x for x in y).detach())"),
        ("D(a + b for a in y)", "a + b", "D((a + b).detach() for a in y)"),
        ("D(a +  # (\n  b)", "a +  # (\n  b", "D((a +  # (\n  b).detach())"),
        ("y = (  # why\n  a + b\n)", "a + b", "y = (  # why\n  a + b\n).detach()"),
        ("y = a \\\r\n  + b\r\n", "a \\\r\n  + b", "y = (a \\\r\n  + b).detach()\r\n"),
        ("y = 1\rD(a\r+ b)\r", "a\r+ b", "y = 1\rD((a\r+ b).detach())\r"),
        ("f'{x:.2f} {y}'", "x", "f'{x.detach():.2f} {y}'"),
        ("f'é # {a + b!r}'", "a + b", "f'é # {(a + b).detach()!r}'"),
        ("D('损失😀', x)", "x", "D('损失😀', x.detach())"),
        ("D(0.5)", "0.5", "D((0.5).detach())"),
        ("y = x if[a]else b", "[a]", "y = x if[a].detach()else b"),
        ("return(x)", "x", "return(x.detach())"),
        ("try: a\nexcept x : b", "x", "try: a\nexcept x.detach() : b"),
        ("\fD(a\f+ b,\n \n\f c)", "a\f+ b", "\fD((a\f+ b).detach(),\n \n\f c)"),
        ("if (t and a\n  .b): c", "a\n  .b", "if (t and a\n  .b.detach()): c"),
        ("match t:\n  case 1 if x: a", "x", "match t:\n  case 1 if x.detach(): a"),
        ("@wrap(x)\ndef f(): pass", "x", "@wrap(x.detach())\ndef f(): pass"),
    ],
)
def test_detach_adds_parentheses_only_where_needed(before, target, after):
    script = Script(before)
    assert script.after(Detach(script(target))) == after


@pytest.mark.parametrize(
    ("code", "nesting", "after"),
    [
        ("scales", "list", "[scale.detach() for scale in scales]"),
        ("self.losses", "list", "[loss.detach() for loss in self.losses]"),
        ("policies", "list", "[policy.detach() for policy in policies]"),
        ("fake_list", "list", "[fake.detach() for fake in fake_list]"),
        ("inputs", "list", "[item.detach() for item in inputs]"),
        ("passes", "list", "[item.detach() for item in passes]"),
        ("fake.fakes", "list", "[item.detach() for item in fake.fakes]"),
        ("G(item)", "list", "[item2.detach() for item2 in G(item)]"),
        ("a + b", "list", "[item.detach() for item in a + b]"),
        ("a if c else b", "list", "[item.detach() for item in (a if c else b)]"),
        ("state", "tuple", "tuple(part.detach() for part in state)"),
        ("a, b", "tuple", "tuple(part.detach() for part in (a, b))"),
        ("out", "dict", "{key: value.detach() for key, value in out.items()}"),
        ("key | b", "dict", "{key2: value.detach() for key2, value in (key | b).items()}"),
        ("states", "list tuple", "[tuple(part.detach() for part in state) for state in states]"),
        ("x", "list list", "[[item2.detach() for item2 in item] for item in x]"),
    ],
)
def test_containers_are_detached_item_by_item(code, nesting, after):
    script = Script(f"y = {code}\n")
    assert script.after(Detach(script(code), tuple(nesting.split()))) == f"y = {after}\n"


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        ("D(*xs)", lambda s: Detach(s("xs"), ("tuple",)), "D(*[x.detach() for x in xs])"),
        ("D(*xs)", lambda s: Detach(s("*xs"), ("list",)), "D(*[x.detach() for x in xs])"),
        ("D(x)", lambda s: Detach(s("x"), keep_grad=True), "D(x.detach().requires_grad_())"),
        (
            "return[a]",
            lambda s: Detach(s("[a]"), ("tuple",)),
            "return tuple(part.detach() for part in [a])",
        ),
        (
            "f'{d}'",
            lambda s: Detach(s("d"), ("dict",)),
            "f'{({key: value.detach() for key, value in d.items()})}'",
        ),
        ("t += loss.item", lambda s: Suffix(s("loss.item"), "()"), "t += loss.item()"),
        ("y = a * b", lambda s: Suffix(s("a * b"), ".clone()"), "y = (a * b).clone()"),
        ("D(x.data)", lambda s: Unwrap(s("x.data"), s("x"), ".clone()"), "D(x.clone())"),
        ("D((a + b).data)", lambda s: Unwrap(s("(a + b).data"), s("a + b")), "D(a + b)"),
        ("2 * V(a + b)", lambda s: Unwrap(s.call(), s("a + b")), "2 * (a + b)"),
        ("V(a + b)", lambda s: Unwrap(s.call(), s("a + b"), ".sum()"), "(a + b).sum()"),
        ("y = V(a\n.b)", lambda s: Unwrap(s.call(), s("a\n.b")), "y = (a\n.b)"),
        ("y = [V(a\n.b)]", lambda s: Unwrap(s.call(), s("a\n.b")), "y = [a\n.b]"),
        ("(  # why\n a\n).detach()", lambda s: Unwrap(s.call(), s("a")), "(  # why\n a\n)"),
        ("y = V(a := b)", lambda s: Unwrap(s.call(), s("a := b")), "y = (a := b)"),
        ("a - x", lambda s: Replace(s("x"), "b - c"), "a - (b - c)"),
        ("x - a", lambda s: Replace(s("x"), "b - c"), "b - c - a"),
        ("x ** 2", lambda s: Replace(s("x"), "-b"), "(-b) ** 2"),
        ("f(x)", lambda s: Replace(s("x"), "a, b"), "f((a, b))"),
        ("f(x for x in y)", lambda s: Replace(s("(x for x in y)"), "y"), "f(y)"),
        ("if x: a", lambda s: Replace(s("x"), "b or c"), "if b or c: a"),
        ("a if[x]else b", lambda s: Replace(s("[x]"), "c"), "a if c else b"),
        ("a if(x)else b", lambda s: Replace(s("x"), "lambda: c"), "a if (lambda: c) else b"),
        ("if t:\n  f(x)", lambda s: Replace(s("x"), "g(\n    a)"), "if t:\n  f(g(\n    a))"),
        ("x = f()", lambda s: Replace(s("x"), "fresh"), "fresh = f()"),
        ("x.relu_()  # why", lambda s: Replace(s.call(), "x = x.relu()"), "x = x.relu()  # why"),
        ("a; x = 1; b", lambda s: Replace(s.statement("x"), "y = 2"), "a; y = 2; b"),
        ("m.forward(x)", lambda s: CallModule(s.call()), "m(x)"),
        ("(a or b) . forward (x)", lambda s: CallModule(s.call()), "(a or b) (x)"),
        ("m \\\n  .forward(x)", lambda s: CallModule(s.call()), "m(x)"),
        ("(m  # a.b\n  .forward(x))", lambda s: CallModule(s.call()), "(m  # a.b\n  (x))"),
    ],
)
def test_single_edits(before, edit, after):
    script = Script(before)
    assert script.after(edit(script)) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x += y  # skip", "x = x + y  # skip"),
        ("x+=y", "x=x+y"),
        ("x += a * b", "x = x + a * b"),
        ("x += a + b", "x = x + (a + b)"),
        ("x *= (a + b)", "x = x * (a + b)"),
        ("x **= -a", "x = x ** -a"),
        ("x += a, b", "x = x + (a, b)"),
        ("self.h[i] //= \\\n  2", "self.h[i] = self.h[i] // \\\n  2"),
    ],
)
def test_out_of_place(before, after):
    script = Script(before)
    assert script.after(OutOfPlace(script.statement(""))) == after


@pytest.mark.parametrize(
    ("before", "target", "after"),
    [
        ("y = [a, b]  # why", "[a, b]", "y = nn.List([a, b])  # why"),
        ("[\r\n\ta,  # why\r\n]", "[\r\n\ta,  # why\r\n]", "nn.List([\r\n\ta,  # why\r\n])"),
        ("y = a + b", "a + b", "y = nn.List(a + b)"),
        ("y = 2 * (a + b)", "a + b", "y = 2 * nn.List(a + b)"),
        ("y = (  # why\n  a\n)", "a", "y = nn.List(  # why\n  a\n)"),
        ("y = a, b", "a, b", "y = nn.List((a, b))"),
        ("y = (a, b)", "(a, b)", "y = nn.List((a, b))"),
        ("y = yield a", "yield a", "y = nn.List((yield a))"),
        ("f(a for a in b)", "(a for a in b)", "f(nn.List(a for a in b))"),
        ("f(*a)", "a", "f(*nn.List(a))"),
        ("return(a)", "a", "return nn.List(a)"),
    ],
)
def test_surround(before, target, after):
    script = Script(before)
    assert script.after(Surround(script(target), "nn.List")) == after


@pytest.mark.parametrize(
    ("before", "target", "after"),
    [
        ("d.sample()", "d.sample", "d.rsample()"),
        ("d.sample.sample", "d.sample", "d.rsample.sample"),
        ("N('é') . sample ()", "N('é') . sample", "N('é') . rsample ()"),
        ("(d  # why\n  .sample())", "d  # why\n  .sample", "(d  # why\n  .rsample())"),
        ("d.sample = 1", "d.sample", "d.rsample = 1"),
        ("f'{d.sample()}'", "d.sample", "f'{d.rsample()}'"),
    ],
)
def test_rename_attribute(before, target, after):
    script = Script(before)
    assert script.after(RenameAttribute(script(target), "rsample")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("p.data = v  # why", "p.copy_(v)  # why"),
        ("self.w[0].data=a + b; c", "self.w[0].copy_(a + b); c"),
        ("p.data = a, b", "p.copy_((a, b))"),
        ("p.data = yield", "p.copy_((yield))"),
        ("p.data = (  # why\r\n\ta\r\n)", "p.copy_(  # why\r\n\ta\r\n)"),
        ("p.data = \\\n  v", "p.copy_(v)"),
        ("(a or b).data = v", "(a or b).copy_(v)"),
        ("(p\n .data) = v", "(p\n .copy_)(v)"),
    ],
)
def test_assignment_to_call(before, after):
    script = Script(before)
    assert script.after(AssignmentToCall(script.statement(""), "copy_")) == after


@pytest.mark.parametrize(
    ("before", "edits", "after"),
    [
        (
            "D.forward(G.forward(z))",
            lambda s: [
                CallModule(s("G.forward(z)")),
                Detach(s("G.forward(z)")),
                CallModule(s.call()),
            ],
            "D(G(z).detach())",
        ),
        ("D(x)", lambda s: [Surround(s("x"), "f"), Detach(s("x"))], "D(f(x).detach())"),
        ("D(x)", lambda s: [Detach(s("x")), Surround(s("x"), "f")], "D(f(x.detach()))"),
        (
            "d.a",
            lambda s: [Suffix(s("d.a"), "()"), RenameAttribute(s("d.a"), "b"), Detach(s("d"))],
            "d.detach().b()",
        ),
        (
            "p.a = v",
            lambda s: [
                AssignmentToCall(s.statement("p"), "m"),
                Detach(s("v")),
                Replace(s("p"), "q"),
            ],
            "q.m(v.detach())",
        ),
        ("D(x)", lambda s: [Detach(s("x")), Detach(s("x"))], "D(x.detach())"),
        ("D(x)", lambda s: [Detach(s("x")), Replace(s("x"), "a + b")], "D((a + b).detach())"),
        ("a + b", lambda s: [Detach(s("a + b")), Suffix(s("b"), ".T")], "(a + b.T).detach()"),
        ("x += y", lambda s: [OutOfPlace(s.statement("x")), Detach(s("y"))], "x = x + y.detach()"),
        (
            "2 * V(x)",
            lambda s: [Unwrap(s.call(), s("x")), Replace(s("x"), "a + b")],
            "2 * (a + b)",
        ),
    ],
)
def test_edits_nest(before, edits, after):
    script = Script(before)
    assert script.after(*edits(script)) == after


@pytest.mark.parametrize(
    ("before", "edits", "reason"),
    [
        ("D(x)", lambda s: [Replace(s("x"), "a"), Replace(s("x"), "b")], "conflict"),
        ("D(x)", lambda s: [Replace(s.call(), "a"), Detach(s("x"))], "conflict"),
        ("D(x)", lambda s: [Detach(s("x")._replace(column=1))], "no such expression"),
        ("D(x)", lambda s: [Replace(s("x"), "a +")], "as an expression"),
        ("D(x)", lambda s: [Replace(s("x"), "a  # why")], "swallow"),
        ("D(x)", lambda s: [CallModule(s.call())], "not a method call"),
        ("D(x, y)", lambda s: [Unwrap(s("x"), s("y"))], "not inside"),
        ("x = 1", lambda s: [Detach(s("x"))], "would not parse"),
        ("V(x,  # why\n y)", lambda s: [Unwrap(s.call(), s("x"))], "`# why` would be lost"),
        ("D(xs := G())", lambda s: [Detach(s("xs := G()"), ("list",))], ":="),
        ("a.b", lambda s: [RenameAttribute(s("a.b"), name) for name in "cd"], "conflict"),
        ("a.b()", lambda s: [RenameAttribute(s("a.b"), "c"), CallModule(s.call())], "conflict"),
        ("a.b", lambda s: [RenameAttribute(s("a"), "c")], "not an attribute"),
        ("a.b", lambda s: [RenameAttribute(s("a.b"), "c d")], "not be valid"),
        ("a.b = 1", lambda s: [AssignmentToCall(s.statement("a"), m) for m in "cd"], "conflict"),
        (
            "a.b = 1",
            lambda s: [AssignmentToCall(s.statement("a"), "m"), RenameAttribute(s("a.b"), "c")],
            "conflict",
        ),
        ("a.b = c = 1", lambda s: [AssignmentToCall(s.statement("a"), "m")], "one attribute"),
        ("a.b += 1", lambda s: [AssignmentToCall(s.statement("a"), "m")], "not a plain assignment"),
        ("x[1:]", lambda s: [Detach(s("1:"))], "by itself"),
        ("x[f()] += 1", lambda s: [OutOfPlace(s.statement("x"))], "twice"),
        ("f'{x = }'", lambda s: [Detach(s("x"))], "prints the code"),
    ],
)
def test_refusals(before, edits, reason):
    script = Script(before)
    with pytest.raises(RewriteError, match=reason):
        script.rewrite(*edits(script))


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="later parsers place these nodes exactly")
def test_a_node_that_python_misplaces_is_refused():
    script = Script("print(f'{a, b}')")
    with pytest.raises(RewriteError, match="f-string"):
        script.rewrite(Detach(script.spans(ast.Tuple)[0]))
