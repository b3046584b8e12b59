"""Spares the walk through long code that lies beside training.

A run enters such code until it has spent an allowance, so a small program is followed in full.
Beyond that, a call counts as one into a library without a model, or as making mere data, with a
guess on record that keeps the run's fixes from being safe.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import reduce

from gradfix._interp import classes, syntax
from gradfix._interp.entries import methods_of
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Class, Function, Instance, Seq, Table, Value
from gradfix._torch import events, repeats, spellings
from gradfix._torch.extent import Extent, extent
from gradfix._torch.guesses.record import Belief
from gradfix._torch.plain_values import PlainValues

# In statements, with all that the code names.
_ALLOWANCE = 800
_LONG_PLAIN_CODE = 20
_LONG_DATA_CODE = 100
_LONG_ERRAND = 300
_LONG_NETWORK = 400
_DECIDING_GRADIENTS = spellings.words(
    "backward manual_backward grad step zero_grad detach no_grad requires_grad requires_grad_"
)


class SideCalls:
    def __init__(self, m: Machine) -> None:
        self._m, self._plain = m, PlainValues(m)
        self._plain_or_unknown = PlainValues(m, allows_unknown=True)
        self.repeats = repeats.Repeats(m, self._plain_or_unknown)
        self._allowance = _ALLOWANCE
        self._spared: dict[ast.AST, bool] = {}

    def _spares(self, definition: ast.AST, statements: int, call: Call) -> bool:
        if definition not in self._spared:
            self._spared[definition] = statements > self._allowance
            self._allowance -= 0 if self._spared[definition] else statements
        if self._spared[definition]:
            self._m.note(events.Supposed(Belief.LEAVES_VARIABLES), call.node)
        return self._spared[definition]

    def run(self, function: Function, call: Call, body: Callable[[], Value]) -> Value:
        is_outermost = function.scope.parent is None and not isinstance(function.node, ast.Lambda)
        if is_outermost and (
            result := self._if_plain(function, call) or self._if_errand(function, call)
        ):
            return result
        return self.repeats.beside_training(function, call, body)

    def construct(self, cls: Class, call: Call) -> Value | None:
        """A stand-in for a very large network or data set."""
        m = self._m
        if cls.scope is None or cls.scope.parent is None or cls.scope.parent.parent is not None:
            return None
        is_data_set = any(base.startswith("torch.utils.data") for base in cls.outside_bases)
        is_network = any(map(spellings.is_module_base, cls.outside_bases))
        if not (is_data_set or is_network) or cls.scope.file is m.entry_file:
            return None
        if is_network and _trains(cls):
            return None
        assert cls.node is not None
        enough = _LONG_DATA_CODE if is_data_set else _LONG_NETWORK
        code = extent(m.project, cls.scope.file, cls.node, _ALLOWANCE + 1)
        # Whether a `.forward` call may be changed depends on the hooks that users add.
        if code.statements < enough or (is_network and code.calls_forward):
            return None
        if is_network:  # its constructor's loops would spend the budget of the call anyway
            self._spared[cls.node] = True
        if not self._spares(cls.node, code.statements, call):
            return None
        made = _as_library(m, cls.name, call)
        if is_network:
            m.note(events.Wrapped(), call.node, made)
        return made

    def _if_plain(self, function: Function, call: Call) -> Value | None:
        m, code = self._m, _extent_of(self._m, function, 0)
        if code.is_plain and function.owner and function.style != "static":
            code = _with_other_methods(m, call.argument(0), function, code)
        if not code.is_plain or code.statements < _LONG_PLAIN_CODE:
            return None
        is_discarded = syntax.is_discarded(call.node, m.execution.node)
        given = (*call.args, *call.kwargs.values())
        if code.makes_objects and not is_discarded:
            return None
        if not all(map(self._plain_or_unknown.holds, given)):
            return None
        is_known = not code.calls_libraries and all(map(self._plain.holds, given))
        if not (is_known or is_discarded) and code.statements < _LONG_DATA_CODE:
            return None  # it would cost a guess
        if not self._spares(function.node, code.statements, call):
            return None
        for value in given:
            _forget_contents(m, value, call)
        if is_known or is_discarded:
            return m.note(events.Data(), call.node)
        return _as_library(m, function.name, call)

    def _if_errand(self, function: Function, call: Call) -> Value | None:
        """A long function of another file whose result is dropped, such as one that saves."""
        m = self._m
        if function.owner or function.scope.file is m.entry_file:
            return None
        if not syntax.is_discarded(call.node, m.execution.node) or m.library.may_steer(function):
            return None
        statements = _extent_of(m, function, _ALLOWANCE + 1).statements
        if statements < _LONG_ERRAND or not self._spares(function.node, statements, call):
            return None
        return _as_library(m, function.name, call)


def _as_library(m: Machine, name: str, call: Call) -> Value:
    return m.call(m.imported(f"{spellings.NOT_ENTERED}.{name}", call.node), call)


def _extent_of(m: Machine, function: Function, enough: int) -> Extent:
    assert not isinstance(function.node, ast.Lambda)
    return extent(m.project, function.scope.file, function.node, enough)


def _trains(cls: Class) -> bool:
    """Whether its own text makes a loss, or decides where gradients go."""
    names = [syntax.mentioned_names(a.node) for a in cls.ancestors if a.node is not None]
    return any(
        name in _DECIDING_GRADIENTS or "loss" in name.lower() or name == "training_step"
        for name in frozenset(methods_of(cls)).union(*names)
    )


def _with_other_methods(m: Machine, owner: Value | None, method: Function, own: Extent) -> Extent:
    """A constructor is always entered: what the object keeps later must be seen."""
    assert not isinstance(method.node, ast.Lambda)
    if not isinstance(owner, Instance) or method.name in ("__init__", "__post_init__"):
        return own._replace(is_plain=False)
    names = {method.name} if "super" in syntax.called_names(method.node) else set()
    names |= syntax.reachable_methods(methods_of(owner.cls), [*syntax.own_fields(method.node)[0]])
    others = (
        extent(m.project, ancestor.scope.file, node)
        for ancestor in owner.cls.ancestors
        if ancestor.node and ancestor.scope
        for name in names
        for node in syntax.definitions(ancestor.node).get(name, ())
        if node is not method.node
    )
    return reduce(operator.or_, others, own)


def _forget_contents(m: Machine, value: Value, call: Call) -> None:
    """Code that was not entered may have changed it."""
    if isinstance(value, Instance):
        methods = methods_of(value.cls)
        changing = (method for name, method in methods.items() if name != "__init__")
        for name in sorted({name for f in changing for name in syntax.own_fields(f)[1]}):
            classes.set_attribute(m, value, name, m.note(events.Data(), call.node), call.node)
    if isinstance(value, Instance | Table):
        for cell in value.cells.values():
            if isinstance(cell.value, Seq | Table):
                cell.value.is_exact = False
    if isinstance(value, Table) or (isinstance(value, Seq) and value.kind == "list"):
        value.is_exact = False
