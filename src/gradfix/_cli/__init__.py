"""The command line. Each command has a file, and `app.py` lists them."""

import atexit
import gc
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    # Nearly all that a short run allocates lives to its end: collecting often, or once more on
    # the way out, costs time and frees nothing.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        from gradfix._cli.app import build_app  # here, so that an early Ctrl-C is quiet
        from gradfix._source.signals import unwinding

        with unwinding():
            build_app()(args=arguments, prog_name="gradfix")
    except KeyboardInterrupt:
        sys.exit(130)
