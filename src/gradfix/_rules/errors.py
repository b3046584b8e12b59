"""PyTorch's autograd errors, each with the rules whose faults raise it, the commonest first."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from gradfix._results import Finding, Place
from gradfix._rules.catalog import RULES
from gradfix._rules.model import Rule

_CAUSES = {
    "backward through the graph a second time": "GF101 GF202 GF203 GF103 GF102",
    "modified by an inplace operation": "GF204 GF201 GF103 GF102 GF202",
    "does not require grad and does not have a grad_fn": "GF302 GF210 GF308",
    "differentiated Tensors? (does not require grad|.*not have been used)": "GF210 GF302",
    "Inference tensors cannot be saved": "GF210",
    "leaf Variable that requires grad .* in-place|moved into the graph interior": "GF206",
    "optimize a non-leaf Tensor|only change requires_grad flags of leaf": "GF207",
    r"call numpy\(\) on (Tensor|Variable) that requires grad|graph leaves\) support the": "GF208",
    "implicitly created only for scalar outputs": "GF209",
    "invalid index of a 0-dim tensor|retain_variables|Legacy autograd function": "GF401",
    "Found dtype Long but expected Float|Mismatch in shape: grad_output": "GF401",
    "builtin_function_or_method": "GF205",
}


def causes_of(text: str) -> list[Rule]:
    """Empty if the text holds none of these errors."""
    words, by_code = " ".join(text.split()), {rule.code: rule for rule in RULES}
    found = [
        (match.start(), codes)
        for pattern, codes in _CAUSES.items()
        for match in re.finditer(pattern, words)
    ]
    return [by_code[code] for code in max(found)[1].split()] if found else []


def findings_for(
    findings: Iterable[Finding], causes: list[Rule], is_named: Callable[[Place], bool]
) -> list[Finding]:
    """Those that foretell such an error, at a place that its traceback names."""
    return [
        finding
        for finding in findings
        if finding.raises and not {*causes_of(finding.raises)}.isdisjoint(causes)
        if any(map(is_named, (finding.place, *finding.related)))
    ]
