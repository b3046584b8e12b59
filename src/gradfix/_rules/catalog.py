"""All rules. Within a stage, an earlier rule has the first say on a failure."""

from gradfix._rules import (
    carried_state,
    cut_gradient,
    direct_forward_call,
    early_step,
    forward_outside_loop,
    gradient_leak,
    graph_hoarding,
    inplace_on_saved,
    missing_detach,
    needless_retain_graph,
    shared_graph,
    stale_output,
    uncalled_method,
)
from gradfix._rules.model import Rule

RULES: tuple[Rule, ...] = (
    missing_detach.check,
    forward_outside_loop.check,
    stale_output.check,
    needless_retain_graph.check,
    direct_forward_call.check,
    early_step.check,
    carried_state.check,
    shared_graph.check,
    inplace_on_saved.check,
    uncalled_method.check,
    gradient_leak.check,
    cut_gradient.check,
    graph_hoarding.check,
)
NAMES = {rule.code: rule.name for rule in RULES}
# These alone are asked about a module for which no trainer is in sight.
WITHIN_A_FORWARD_PASS = (inplace_on_saved.check,)
