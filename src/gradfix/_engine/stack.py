"""Room on Python's stack for the interpreter, which recurses as deeply as the program nests."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_RECURSION_LIMIT = 8_000
_Answer = TypeVar("_Answer")


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def in_one_chunk(work: Callable[[], _Answer]) -> _Answer:
    """CPython maps memory for frames 16 KB at a time, and unmaps it on each return over the edge.

    Under this function's huge frame it maps 1 MB instead, half of which is left for `work`.
    """
    return work()


in_one_chunk.__code__ = in_one_chunk.__code__.replace(co_stacksize=1 << 16)
