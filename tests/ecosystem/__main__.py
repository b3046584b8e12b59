"""Run gradfix on other people's code, which is read but never run or changed.

Exits with 1 on a crash, on a patch that does not apply or settle, or if too few mutants are
restored. Differences from a baseline are listed, and do not change the status.
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .build import Build
from .compare import differences
from .mutants import Mutant, all_mutants, sample
from .packages import PINS, fetch
from .recall import try_mutant
from .summary import failures, render, section
from .survey import copy_project, survey


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.ecosystem", description=__doc__)
    add = parser.add_argument
    add("--checkouts", type=Path, metavar="FOLDER", help="check its subfolders, not the packages")
    add("--only", nargs="+", metavar="NAME", help="only these packages or checkouts")
    add("--cache", type=Path, default=Path.home() / ".cache/gradfix/ecosystem", metavar="FOLDER")
    add("--gradfix", type=shlex.split, default=[sys.executable, "-m", "gradfix"], metavar="COMMAND")
    baseline = parser.add_mutually_exclusive_group().add_argument
    baseline("--baseline", type=shlex.split, metavar="COMMAND", help="compare with this build")
    baseline("--baseline-report", type=Path, metavar="FILE", help="compare with a saved report")
    add("--save", type=Path, metavar="FILE", help="save the report as JSON")
    add("--mutants", type=int, default=50, metavar="N", help="of each kind (%(default)s)")
    add("--seed", type=int, default=0, help="of the sample of mutants (%(default)s)")
    add("--workers", type=int, metavar="N", help="passed to gradfix")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each run (%(default)s)")
    options = parser.parse_args(arguments)

    names = sorted(PINS)
    if options.checkouts:
        names = sorted(path.name for path in options.checkouts.glob("[!.]*") if path.is_dir())
        if not names:
            parser.error(f"no checkouts in {options.checkouts}")
    if unknown := set(options.only or ()) - set(names):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    options.names = [name for name in names if name in (options.only or names)]
    return options


def _examine(build: Build, projects: dict[str, Path], mutants: list[Mutant]) -> dict:
    report = {"projects": {}, "mutants": []}
    for name, project in projects.items():
        own = [mutant for mutant in mutants if mutant.project == name]
        print(f"{name}, with {len(own)} mutants", file=sys.stderr)
        report["projects"][name] = survey(build, project)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            report["mutants"] += pool.map(partial(try_mutant, build, project), own)
    return report


def main(arguments: list[str] | None = None) -> int:
    options = _options(arguments)
    baseline = options.baseline_report and json.loads(options.baseline_report.read_text())
    with tempfile.TemporaryDirectory() as scratch:
        projects = {}
        for name in options.names:
            source = options.checkouts / name if options.checkouts else fetch(name, options.cache)
            projects[source.name] = copy_project(source, Path(scratch, source.name))
        sites = [mutant for project in projects.values() for mutant in all_mutants(project)]
        mutants = sample(sites, options.mutants, options.seed)

        def examine(command: list[str]) -> dict:
            # Runs start inside each project, where a relative path would no longer lead anywhere.
            program = str(Path(command[0]).absolute()) if "/" in command[0] else command[0]
            build = Build((program, *command[1:]), options.workers, options.timeout)
            return _examine(build, projects, mutants)

        report = examine(options.gradfix)
        if options.baseline:
            baseline = examine(options.baseline)
    report |= {"seed": options.seed, "sites": Counter(site.edit.kind for site in sites)}
    print(render(report), end="")
    if baseline:
        print(section("Differences from the baseline", differences(baseline, report)), end="")
    if options.save:
        options.save.write_text(json.dumps(report, indent=1))
    missed = failures(report)
    print(f"Failed: {'; '.join(missed)}" if missed else "Passed")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
