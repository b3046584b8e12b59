"""All rules. Within a stage, an earlier rule has the first say on a failure."""

from gradfix._rules import (
    direct_forward_call,
    early_step,
    forward_outside_loop,
    missing_detach,
    needless_retain_graph,
    stale_output,
)
from gradfix._rules.model import Rule

RULES: tuple[Rule, ...] = (
    missing_detach.check,
    forward_outside_loop.check,
    stale_output.check,
    needless_retain_graph.check,
    direct_forward_call.check,
    early_step.check,
)
NAMES = {rule.code: rule.name for rule in RULES}
