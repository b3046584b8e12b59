"""The edits that let a collected value go of its graph."""

from __future__ import annotations

import json
from collections.abc import Sequence

from gradfix._diagnosis.entry_parts import Part
from gradfix._rewrite.edits import Detach, Replace
from gradfix._source.span import Span


def released(parts: Sequence[Part]) -> tuple[Detach | Replace, ...]:
    """A dict that also holds other things is copied, so that its other readers keep the graph."""
    edits: dict[Span, Detach | Replace] = {}
    for part in parts:
        if part.key is None:
            edits[part.span] = Detach(part.span, part.nesting)
        else:
            keys = dict.fromkeys(other.key for other in parts if other.span == part.span)
            quoted = (json.dumps(key, ensure_ascii=False) for key in keys)
            items = ", ".join(f"{key}: {part.text}[{key}].detach()" for key in quoted)
            edits[part.span] = Replace(part.span, f"{{**{part.text}, {items}}}")
    return tuple(edits.values())
