"""Finds weights that get gradients and that no optimizer holds, and why it does not."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, GradientUse, Optimizer, Weight
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import updates
from gradfix._interp import syntax
from gradfix._interp.entries import methods_of
from gradfix._interp.records import Binding, Execution
from gradfix._interp.values import Const, Instance, Kind, Seq, Table, Term, Value, terms_in
from gradfix._torch import modules
from gradfix._torch.events import Parameter, Whole
from gradfix._torch.guesses import by_name
from gradfix._torch.terms import layer_name, operation_name

_LISTINGS = frozenset({"parameters", "named_parameters"})


class Field(NamedTuple):
    """A module's field, with a weight that it brings and the pass that reaches that."""

    binding: Binding
    backward: Backward


def _unheld(trace: Trace) -> dict[Weight, Backward]:
    """Nothing reads their gradients either."""
    used = {arrival.weight for backward in trace.backwards for arrival in backward.arrivals}
    found: dict[Weight, Backward] = {}
    for backward in trace.backwards if updates.sees_everything(trace) else ():
        is_training = trace.is_made_up(backward) or any(use.optimizer for use in backward.meant_for)
        for weight, guard in backward.weights.items() if is_training else ():
            is_idle = not (weight.owners or weight.is_watched or weight in used)
            if is_idle and not backward.is_query and trace.is_plausible(guard):
                found.setdefault(weight, backward)
    return found


def _listings(trace: Trace) -> dict[object, Term]:
    """Each module whose `parameters()` an optimizer got, alone or within another, and that call."""
    held = {w for use in trace.gradient_uses if use.optimizer for w in updates.held_by(trace, use)}
    found: dict[object, Term] = {}
    for term in trace.terms(Kind.METHOD):
        whole = term.receiver
        if term.name != "parameters" or not isinstance(whole, Term):
            continue
        weights = {weight for _, weight in trace.tensor(term).weights}
        if weights and weights <= held:
            parts = terms_in(whole.args[0]) if isinstance(whole.event, Whole) else [whole.origin]
            found.update({part: term for part in parts if part not in found})
    return found


def _fields(trace: Trace) -> list[Binding]:
    return [
        write
        for execution in trace.executions
        for write in execution.writes
        if isinstance(write.target, ast.Attribute) and isinstance(execution.node, ast.Assign)
        if execution.node.targets == [write.target] and isinstance(write.owner, Instance | Term)
    ]


def _is_trained(trace: Trace, field: Binding, backward: Backward) -> bool:
    """Whether it is set up in the constructor of a module that is meant to train as a whole."""
    function, owner = field.by.frame.function, field.owner
    if not isinstance(owner, Instance) or not modules.is_module(owner):
        return False
    if function is None or function.name != "__init__" or _lists_its_own(owner, field):
        return False
    if trace.is_made_up(backward):
        return not _is_named_elsewhere(field)
    return owner.shadow in trace.once(_listings)


def _lists_its_own(module: Instance, field: Binding) -> bool:
    """A method that only counts or sorts what `parameters()` gives adds nothing to it."""
    label = syntax.last_name(field.target or field.by.node)
    for name, method in methods_of(module.cls).items():
        mentioned = syntax.mentioned_names(method)
        is_reader = label not in mentioned and not _LISTINGS.isdisjoint(mentioned)
        if name == "__setattr__" or name in _LISTINGS or ("param" in name and not is_reader):
            return True
    return False


def _is_named_elsewhere(field: Binding) -> bool:
    """As where the file gives it to an optimizer, or reads its gradient."""
    name, text = syntax.last_name(field.target or field.by.node), field.by.frame.file.document.text
    return "optim" in text or f"{name}.grad" in text or "autograd.grad" in text


def in_plain_containers(trace: Trace) -> Iterator[Field]:
    unheld = trace.once(_unheld)
    layers = {weight.term: backward for weight, backward in unheld.items() if weight.is_network}
    for field in trace.once(_fields) if layers else ():
        if isinstance(field.value, Seq | Table):
            made = [t for t in _layers_in(field.value) if field.by.frame.spans(t.time)]
            backward = next((layers[layer] for layer in made if layer in layers), None)
            if backward and not trace.is_made_up(backward) and _is_trained(trace, field, backward):
                yield Field(field, backward)


def items_of(container: Seq | Table) -> list[Value]:
    if isinstance(container, Seq):
        return [item for _, item in container.entries]
    return [cell.value for cell in container.cells.values()]


def _layers_in(value: object, depth: int = 6) -> Iterator[Term]:
    if isinstance(value, Term):
        yield value.origin
    elif isinstance(value, Seq | Table) and depth:
        for item in items_of(value):
            yield from _layers_in(item, depth - 1)
    elif isinstance(value, Instance) and modules.is_module(value) and depth:
        for part in (value.contents, *(cell.value for cell in value.cells.values())):
            yield from _layers_in(part, depth - 1)


def plain_tensors(trace: Trace) -> Iterator[Field]:
    unheld = trace.once(_unheld)
    for field in trace.once(_fields) if unheld else ():
        weights = trace.tensor(field.value).weights if isinstance(field.value, Term) else ()
        for _, weight in weights:
            is_own = weight in unheld and not weight.is_network and weight.term.by is field.by
            name = syntax.last_name(field.target or field.by.node)
            is_plain = is_own and not is_parameter(weight.term) and not by_name.is_no_weight(name)
            if is_plain and _is_trained(trace, field, unheld[weight]):
                yield Field(field, unheld[weight])


def is_parameter(made: Value | None) -> bool:
    return isinstance(made, Term) and operation_name(made) == "Parameter"


def _moves(trace: Trace) -> Iterator[tuple[Term, Weight]]:
    """A new leaf goes to a device, in the expression that makes it."""
    for move in trace.terms(Kind.METHOD):
        made = move.receiver
        if move.name not in ("to", "cuda") or not isinstance(made, Term) or made.by is not move.by:
            continue
        device = move.argument(0, "device")
        stays = move.name == "to" and (device is None or _is_cpu(device))
        is_placed = "device" in ast.unparse(made.node) or "cuda" in ast.unparse(made.node)
        for _, weight in () if stays or is_placed else trace.tensor(made).weights:
            if weight.term is made and trace.is_plausible(move.guard, weight.enabled):
                yield move, weight


def _is_cpu(device: object) -> bool:
    if isinstance(device, Term) and operation_name(device) == "device":
        return _is_cpu(device.argument(0))
    return isinstance(device, Const) and device.value == "cpu"


def moved_leaves(trace: Trace) -> Iterator[tuple[Term, Term]]:
    """Those that an optimizer is given by name, each with that optimizer."""
    for move, leaf in _moves(trace):
        for optimizer in leaf.owners:
            if leaf.term in terms_in(optimizer.term.argument(0, "params")):
                yield move, optimizer.term


def moved_parameters(trace: Trace) -> Iterator[tuple[Term, Backward]]:
    """Those that are meant to be a module's."""
    for move, leaf in _moves(trace):
        statement = move.by.node
        is_whole = isinstance(statement, ast.Assign) and statement.value is move.node
        is_field = any(modules.is_module(write.owner) for write in move.by.writes)
        backward = next((b for b in trace.backwards if leaf in b.weights), None)
        if is_whole and is_field and is_parameter(leaf.term) and backward:
            yield move, backward


def replaced_parts(trace: Trace) -> Iterator[tuple[Field, Optimizer]]:
    """A module gets a new part after an optimizer has taken its parameters."""
    unheld = trace.once(_unheld)
    layers = {weight.term: backward for weight, backward in unheld.items() if weight.is_network}
    for field in trace.once(_fields) if layers else ():
        owner = field.owner.shadow if isinstance(field.owner, Instance) else field.owner
        listing = trace.once(_listings).get(getattr(owner, "origin", None))
        if listing is None or listing.time > field.time:
            continue
        made = (t for t in _layers_in(field.value) if t in layers and t.time > listing.time)
        if (layer := next(made, None)) is not None:
            steps = (use for use in layers[layer].meant_for if use.optimizer)
            if (
                (step := next(steps, None))
                and step.optimizer
                and step.optimizer.term.time < field.time
            ):
                yield Field(field, layers[layer]), step.optimizer


def replaced_items(trace: Trace) -> Iterator[tuple[Execution, Backward, Optimizer]]:
    """The same, by `model[2] = layer` or `setattr`."""
    for weight, backward in trace.once(_unheld).items():
        statement = weight.term.by
        match statement.node:
            case ast.Assign([ast.Subscript()], value) | ast.Expr(
                ast.Call(ast.Name("setattr"), [_, _, value])
            ) if value is weight.term.node:
                runs = (n.term for n in backward.reach if any(w is weight for _, w in n.weights))
                owners = (frame.callee for run in runs for frame in run.frame.stack())
                listings = (trace.once(_listings).get(getattr(o, "shadow", None)) for o in owners)
                optimizer = next((use.optimizer for use in backward.meant_for), None)
                if any(listings) and optimizer and optimizer.term.time < statement.start:
                    yield statement, backward, optimizer


def other_networks(trace: Trace) -> Iterator[tuple[GradientUse, Backward, Weight]]:
    """A step gets no gradient at all, and the pass before it trains nothing."""
    unheld = trace.once(_unheld)
    reached = {weight for backward in trace.backwards for weight in backward.weights}
    for step in () if trace.is_rough else updates.idle_steps(trace):
        held = updates.held_by(trace, step)
        if (
            trace.is_open
            or not held
            or any(weight in reached and len(weight.owners) < 2 for weight in step.weights)
            or any(map(trace.is_unseen, held))
        ):
            continue
        for backward in trace.backwards_for(step)[:1]:
            weights = [w for w in backward.weights if w in unheld and w.term.kind is Kind.CALL]
            weights = [weight for weight in weights if layer_name(weight.term)]
            if weights and not backward.arrivals and not any(map(trace.is_unseen, weights)):
                yield step, backward, weights[0]


def dropped_groups(trace: Trace) -> Iterator[tuple[Term, Backward]]:
    """A parameter is put in a group for an optimizer, and no optimizer gets that group."""
    unheld = trace.once(_unheld)
    for execution in trace.executions if unheld else ():
        for write in execution.writes:
            group = write.value
            listed = group.cells.get(("constant", "params")) if isinstance(group, Table) else None
            for term in terms_in(listed.value) if listed else ():
                weights = trace.tensor(term).weights if isinstance(term.event, Parameter) else ()
                if backward := next((unheld[w] for _, w in weights if w in unheld), None):
                    yield term, backward
                    break
