"""Tests gradfix against PyTorch on generated programs, and fails if they disagree on any.

PYTHONPATH=tests python -m generated 10000 --seed 0 --workers 2 --save disagreements
"""

import argparse
import multiprocessing
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from generated.figures import summary
from generated.programs import sample
from generated.properties import Trial, examine
from generated.runner import warm_up
from generated.shrinking import shrink

_SHRINK_ATTEMPTS = 40


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m generated", description=__doc__.split("\n")[0])
    parser.add_argument("count", type=int, help="how many programs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="where disagreements go")
    parser.add_argument(
        "--shrink", type=int, default=10, metavar="N", help="shrink the first N of each property"
    )
    options = parser.parse_args()
    if options.count < 1 or options.workers < 1:
        parser.error("the count and --workers must be at least 1")
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
    trials: list[Trial] = []
    saved: Counter[str] = Counter()
    with ExitStack() as stack:
        apply = map
        if options.workers > 1:
            pool = multiprocessing.get_context("spawn").Pool(options.workers, warm_up)
            apply = stack.enter_context(pool).imap
        else:
            warm_up()
        for number, trial in enumerate(apply(examine, sample(options.seed, options.count))):
            trials.append(trial)
            for name in trial.violations if options.save else ():
                saved[name] += 1
                stem = f"{name}-{options.seed}-{number}"
                _save(trial, name, options.save / f"{stem}.py")
                # The whole program stays too: shrinking can slip from one cause to another.
                if saved[name] <= options.shrink:
                    small = shrink(trial, name, _SHRINK_ATTEMPTS)
                    _save(small, name, options.save / f"{stem}-small.py")
            if len(trials) % 500 == 0:
                print(f"{len(trials)} of {options.count}", file=sys.stderr)
    print(summary(trials))
    return int(any(trial.violations for trial in trials))


def _save(trial: Trial, name: str, path: Path) -> None:
    path.write_text(f"# {trial.violations[name]}\n{trial.program.source}", "utf-8")


if __name__ == "__main__":
    sys.exit(main())
