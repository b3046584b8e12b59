"""The code that goes around an expression to detach it, or each item in it."""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._rewrite.edits import Container
from gradfix._rewrite.precedence import Level


def detaching(code: str, nesting: Sequence[Container], keep_grad: bool) -> tuple[str, str, Level]:
    """What to put before and after `code`, and how tightly it must bind to stand there."""
    if not nesting:
        return "", ".detach()" + ".requires_grad_()" * keep_grad, Level.ATOM
    from gradfix._rewrite.comprehensions import item_by_item

    before, after = item_by_item(code, nesting, keep_grad)
    return before, after, Level.ATOM if after.startswith(".") else Level.OR
