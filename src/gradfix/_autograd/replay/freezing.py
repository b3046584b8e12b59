"""Replays what turns `requires_grad` on and off."""

from __future__ import annotations

from gradfix._autograd.graph import Weights
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import Const, Kind, Term
from gradfix._torch import roles
from gradfix._torch.events import (
    Toggled,
)
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.terms import layer_name


def switch(state: State, weights: Weights, guard: int, enabled: int) -> None:
    guards = state.guards
    for held, weight in weights:
        when = guards.both(guard, held)
        when = TRUE if guards.implies(weight.term.guard, when) else when
        weight.enabled = guards.select(when, enabled, weight.enabled)


def switch_perhaps(state: State, weights: Weights, guard: int) -> None:
    """These may have been frozen or thawed: no crash rests on them, and no removal either."""
    switch(state, weights, guard, state.guards.doubt)


def _picks_some(state: State, term: Term, parameter: Term) -> bool:
    """Whether it sets only those of many parameters that a test or an index picks."""
    if parameter.kind not in (Kind.ELEMENT, Kind.PICK, Kind.ITEM) and parameter.name not in (
        "weight",
        "bias",
    ):
        return False
    if parameter.kind is Kind.ATTRIBUTE and all(map(layer_name, roles.origins(parameter.receiver))):
        return False
    flag = term.argument(0, "requires_grad")
    is_computed = (
        flag is not None
        and not isinstance(flag, Const)
        and getattr(flag, "time", term.time) > parameter.time
    )
    looping = state.guards.both(
        term.trip.loop.by.guard if term.trip else term.guard, parameter.guard
    )
    is_tested = bool(state.guards.plausible(state.guards.without(looping, term.guard)))
    return (
        is_tested
        or parameter.kind is not Kind.ELEMENT
        or (is_computed and state.truth(flag) > TRUE)
    )


def set_requires_grad(state: State, term: Term, inputs: list[Input], enabled: int) -> None:
    guards = state.guards
    for guard, through, tensor in inputs:
        happens = guards.both(term.guard, guard)
        if tensor.weights:
            is_of_network = any(weight.is_network for _, weight in tensor.weights)
            picks_some = is_of_network and _picks_some(state, term, through)
            if picks_some and not state.suppose(Belief.PICKS_ALIKE, term):
                every = [(TRUE, weight) for _, weight in tensor.weights]
                switch_perhaps(state, every, term.trip.loop.by.guard if term.trip else term.guard)
            else:
                switch(state, tensor.weights, happens, enabled)
        elif enabled:
            # Whoever asks this of an input takes it for a leaf.
            tensor.sources = [(g, node) for g, node in tensor.sources if not node.is_foreign]
            when = TRUE if guards.implies(through.guard, happens) else happens
            if is_leaf := guards.without(when, state.tensors.needs_grad(tensor)):
                tensor.weights = [(is_leaf, state.tensors.new_leaf(term, enabled))]
            tensor.is_inert, tensor.is_tensor = False, True


def freeze_by_helper(state: State, term: Term, name: str, weights: Weights) -> None:
    """An unseen helper such as `set_requires_grad(net, False)` or `freeze(net)`."""
    flags = [v for v in (*term.args, *term.kwargs.values()) if isinstance(v, Const)]
    enabled = state.truth(flags[0]) if flags else int(bool(by_name.thaws(name)))
    if not flags and by_name.thaws(name) is None:
        enabled = state.guards.variable()
    switch(state, weights, term.guard, enabled)


def toggled(state: State, term: Term, event: Toggled) -> None:
    if not event.is_on:
        for weight, enabled in state.toggled.items():
            switch(state, [(TRUE, weight)], term.guard, enabled)
        return
    chosen = {w for _, o in state.optimizers(term.args[0], TRUE) for w in o.weights}
    for _, listed, _ in state.tensors.inputs(term.args[1:]):
        for _, optimizer in state.optimizers(listed, TRUE):
            for weight in optimizer.weights:
                if weight not in chosen:
                    state.toggled.setdefault(weight, weight.enabled)
                    switch(state, [(TRUE, weight)], term.guard, FALSE)
