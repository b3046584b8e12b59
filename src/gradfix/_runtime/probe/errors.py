"""Reports the exception that ends a process."""

from __future__ import annotations

import atexit
import sys
from types import TracebackType

from .journal import Journal
from .places import calling_place, own_stack, raising_place


def watch(journal: Journal) -> None:
    show = sys.excepthook
    told = False

    def tell(error: BaseException | None) -> None:
        nonlocal told
        if error is not None and not told:
            told = True
            with journal.guard():
                journal.write("uncaught", **describe(error))

    def hook(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        tell(error)
        show(kind, error, stack)

    sys.excepthook = hook
    atexit.register(lambda: tell(getattr(sys, "last_value", None)))  # if the hook was replaced


def describe(error: BaseException) -> dict[str, object]:
    place = raising_place(error) or calling_place()
    return {
        "kind": type(error).__name__,
        "message": str(error),
        "place": place,
        "stack": own_stack(error),
    }
