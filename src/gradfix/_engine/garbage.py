"""A run leaves many cycles, and all of them die with it. So garbage is collected between runs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_WORTH_COLLECTING = 700_000


@contextmanager
def collected_between_runs() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_earlier_runs() -> None:
    """What survives, such as a syntax tree, grows older and is not looked at again."""
    if gc.get_count()[0] > _OBJECTS_WORTH_COLLECTING:
        gc.collect(0)
