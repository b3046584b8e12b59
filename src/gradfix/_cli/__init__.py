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
        from gradfix._cli.plain_call import run_if_plain  # here, so that an early Ctrl-C is quiet

        status = run_if_plain(sys.argv[1:] if arguments is None else arguments)
        if status is not None:
            sys.exit(int(status))

        from gradfix._cli.app import build_app

        build_app()(args=arguments, prog_name="gradfix")
    except KeyboardInterrupt:
        sys.exit(130)
