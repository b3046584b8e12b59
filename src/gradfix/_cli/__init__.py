"""The command line. Each command has a file, and `app.py` lists them."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        from gradfix._cli.app import build_app  # here, so that an early Ctrl-C is quiet too

        build_app()(args=arguments, prog_name="gradfix")
    except KeyboardInterrupt:
        sys.exit(130)
