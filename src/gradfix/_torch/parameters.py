"""`parameters()` and `named_parameters()`: one by one where the program picks among them."""

from __future__ import annotations

import ast

from gradfix._interp import syntax
from gradfix._interp.conditions import truth
from gradfix._interp.container_methods import spread
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Const, Instance, Kind, Seq, Term, Value, dotted_name, options_of
from gradfix._torch import modules, spellings, terms
from gradfix._torch.events import Parameter

_MOST_LISTED = 96
_Listed = list[tuple[int, str, Value]]  # guard, name, and the parameter


def listing(m: Machine, module: Value, method: str, call: Call) -> Value:
    is_named = method.startswith("named")
    term = m.emit(Kind.METHOD, call.node, "parameters", modules.whole(m, module, call))
    picks = _picks_by_name if is_named else _picks_by_position
    listed = _one_by_one(m, module, "", call) if picks(m.execution.node) and not call.args else None
    if listed is None or call.kwargs or len(listed) > _MOST_LISTED:
        item = spread(m, term, call)
        entry = Seq.of(_name(m, module, call), item) if is_named else item
        return Seq("list", [(TRUE, entry)], m.time, is_exact=False)
    entries = [(g, Seq.of(Const(name), p) if is_named else p) for g, name, p in listed]
    return Seq("list", entries, m.time, is_unrolled=True)


def _name(m: Machine, module: Value, call: Call) -> Term:
    """The same in each listing, so that a test and its opposite share out all the parameters."""
    return m.identify(m.unknown(call.node), "parameter's name", m.identity(module))


def rank(m: Machine, parameter: Term, method: str, call: Call) -> Term:
    """`p.dim()`, which is the same wherever it is asked."""
    return m.identify(m.emit_call(Kind.METHOD, method, parameter, call), "rank", parameter.origin)


def quantified(m: Machine, function: str, tests: Value, call: Call) -> Value | None:
    """`any` or `all` of tests on a parameter's name."""
    if not _lists_by_name(m.execution.node):
        return None
    items = m.collect(tests, call.node)
    if not isinstance(items, Seq) or not items.is_exact:
        return m.unknown(call.node, items)
    is_all, found = function == "builtins.all", FALSE
    for guard, item in items.entries:
        found = m.guards.either(found, m.guards.both(guard, truth(m, item) ^ is_all))
    return m.boolean(found ^ is_all)


@syntax.remembered
def _lists_by_name(statement: ast.AST) -> bool:
    keys = (node.value for node in syntax.walk(statement) if isinstance(node, ast.Constant))
    return "named_parameters" in syntax.called_names(statement) or "params" in keys


def is_listed(term: Value | None) -> bool:
    """Whether it is a parameter, or stands for all parameters, that such a listing gave."""
    if not isinstance(term, Term):
        return False
    source = term.receiver
    is_spread = term.name == "*" and isinstance(source, Term) and source.name == "parameters"
    return is_spread or isinstance(term.event, Parameter)


@syntax.remembered
def _picks_by_name(statement: ast.AST) -> bool:
    testing = {"startswith", "endswith", "dict", "search", "match", "split"}
    tests = (node for node in syntax.walk(statement) if isinstance(node, ast.Compare))
    is_tested = any(not isinstance(test.ops[0], (ast.Is, ast.IsNot)) for test in tests)
    return is_tested or not testing.isdisjoint(syntax.called_names(statement))


@syntax.remembered
def _picks_by_position(statement: ast.AST) -> bool:
    is_counted = "enumerate" in syntax.called_names(statement) or any(
        isinstance(node, ast.Subscript) and "parameters" in syntax.called_names(node.value)
        for node in syntax.walk(statement)
    )
    return is_counted and not {"requires_grad", "requires_grad_"}.isdisjoint(
        syntax.mentioned_names(statement)
    )


def _one_by_one(m: Machine, module: Value, path: str, call: Call) -> _Listed | None:
    """In torch's order. None if a part is out of sight, or the number of parts is."""
    if isinstance(module, Term):
        return _of_term(m, module, path, call)
    if not isinstance(module, Instance) or modules.layer_base(module) or path.count(".") > 12:
        return None
    if module.contents is not None and not module.contents.is_exact:
        return None
    found: dict[tuple[Value, str], tuple[int, str, Value]] = {}
    children = sorted(modules.children(m, module), key=lambda child: not _is_leaf(child[2]))
    for held, key, child in children:
        name = getattr(key, "value", key)
        for guard, option in options_of(child):
            inner = _one_by_one(m, option, f"{path}{name}.", call)
            if inner is None or (inner and not isinstance(name, (str, int))):
                return None
            for own, label, parameter in inner:
                assert isinstance(parameter, Term) and isinstance(parameter.event, Parameter)
                is_there = m.guards.both(m.guards.both(held, guard), own)
                identity = (parameter.receiver or parameter, parameter.event.name)
                found.setdefault(identity, (is_there, label, parameter))
    return list(found.values())


def _is_leaf(value: Value) -> bool:
    made = terms.constructor_of(value) if isinstance(value, Term) else None
    return (
        made is not None and spellings.canonical(dotted_name(made.receiver)) == "torch.nn.Parameter"
    )


def _of_term(m: Machine, term: Term, path: str, call: Call) -> _Listed | None:
    if _is_leaf(term):
        return [(TRUE, path[:-1], m.note(Parameter(""), call.node, term))]
    if not terms.layer_name(term):
        return None if modules.may_be_module(term) else []
    made = terms.constructor_of(term)
    is_stack = terms.option_of(term, "num_layers") or terms.option_of(term, "bidirectional")
    if terms.layer_of(term) is None or is_stack or "**" in made.kwargs:
        return None
    return [(TRUE, path + n, m.note(Parameter(n), call.node, term)) for n in terms.weights_of(term)]
