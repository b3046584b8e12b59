"""`gradfix pr`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gradfix._bot.orders import ForgeKind, Orders, Shard
from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.status import Status
from gradfix._runtime.gate import gates_of


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def pr(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGETS",
            help="Local checkouts or clone URLs. By default, the working directory.",
            show_default=False,
        ),
    ] = None,
    targets_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file of targets, one a line.")
    ] = None,
    forge: Annotated[
        ForgeKind | None,
        typer.Option(help="What a self-hosted server runs. Forgejo counts as gitea."),
    ] = None,
    api_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The address of the forge's API.")
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="BRANCH", help="The branch to fix, if not the default branch."),
    ] = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: Annotated[
        bool,
        typer.Option(
            "--unsafe-fixes", help="Propose unsafe fixes too. No repository's settings can."
        ),
    ] = False,
    errors_only: parameters.ErrorsOnly = None,
    fork: Annotated[
        bool, typer.Option("--fork", help="Propose through your fork, which is made if need be.")
    ] = False,
    workers: parameters.Workers = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the pull request; change nothing.")
    ] = False,
    max_prs: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Open at most N new pull requests.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Take only part I of N of the targets.")
    ] = None,
    verify: parameters.Verify = None,
    run: parameters.Run = None,
    steps: parameters.Steps = None,
    timeout: parameters.Timeout = None,
    output_format: Annotated[Format, typer.Option(help="How to print the summary.")] = Format.TEXT,
) -> Status:
    """Open a pull request with the fixes, or keep the open one up to date.

    Works in a temporary clone. The token is read from GRADFIX_TOKEN or the forge's usual variable.
    Exit status: 0 if every target was handled, 1 if --verify turned one down, 2 if any failed.
    """
    from gradfix._bot import summary
    from gradfix._bot.fleet import visit_all
    from gradfix._bot.outcome import Action
    from gradfix._bot.targets import list_targets

    observing, gate = gates_of(run, verify, steps, timeout)
    orders = Orders(
        forge=forge,
        api_url=api_url,
        base=base,
        select=tuple(select or ()),
        ignore=tuple(ignore or ()),
        unsafe_fixes=unsafe_fixes,
        errors_only=errors_only,
        fork=fork,
        workers=workers,
        dry_run=dry_run,
        max_prs=max_prs,
        shard=Shard() if shard is None else Shard.parse(shard),
        gate=gate,
        observing=observing,
    )
    out, err = Console.out(), Console.err()
    outcomes = []
    for outcome in visit_all(list_targets(targets or (), targets_file), orders):
        outcomes.append(outcome)
        err.print(summary.render_progress(outcome, err.style, dry_run=dry_run))
        if dry_run and output_format is Format.TEXT:
            out.print(summary.render_preview(outcome, out.style))
    if output_format is Format.JSON:
        out.print([summary.render_json(outcomes, dry_run=dry_run)], is_exact=True)
    else:
        out.print(summary.render_table(outcomes, out.style, dry_run=dry_run))
    actions = {outcome.action for outcome in outcomes}
    if Action.FAILED in actions:
        return Status.FAILED
    return Status.FOUND if Action.UNVERIFIED in actions else Status.CLEAN
