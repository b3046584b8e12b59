"""Makes a constant of an old output that serves as the reference for a fresh one."""

from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace
from gradfix._diagnosis import ports
from gradfix._diagnosis.failures import Diagnosis
from gradfix._diagnosis.soft_targets import soft_targets
from gradfix._repairs.cuts import Cut
from gradfix._rewrite.edits import Detach


def as_reference(diagnosis: Diagnosis) -> Iterator[Cut]:
    """Only where computing it anew would set a value against itself, which nobody means."""
    trace, found = diagnosis.trace, diagnosis.comparisons
    if not found or not all(comparison.is_with_itself for comparison in found):
        return
    chosen = [next(iter(ports.uses(c.node, c.old.through)), None) for c in found]
    usable = [port for port in chosen if port and ports.nesting_of(trace, port.value) == ()]
    if len(usable) == len(chosen):
        edits = tuple(dict.fromkeys(Detach(port.span) for port in usable))
        yield Cut(edits, usable[0].frame.file.text_of(usable[0].node))


def as_label(diagnosis: Diagnosis) -> Iterator[Cut]:
    """As far out as the label is named, and only if no live output ever passes there."""
    trace, links = diagnosis.trace, soft_targets(diagnosis)
    chosen = [next(iter(ports.uses(node, edge.through)), None) for node, edge in links]
    usable = [p for p in chosen if p and all(_is_spent(trace, x) for x in ports.passages(trace, p))]
    if usable and len(usable) == len(chosen):
        edits = tuple(Detach(span) for span in sorted({port.span for port in usable}))
        yield Cut(edits, usable[0].frame.file.text_of(usable[0].node))


def _is_spent(trace: Trace, port: ports.Port) -> bool:
    return ports.nesting_of(trace, port.value) == () and all(
        any(backward.term.time < port.start for _, backward in node.freed)
        for node in trace.nodes_in(port.value)
    )
