"""`gradfix apply --patch`."""

from pathlib import Path

from gradfix._cli.console import Console
from gradfix._cli.diff import print_changes
from gradfix._cli.request import read_stdin
from gradfix._cli.status import Status
from gradfix._report.style import counted
from gradfix._results import GradfixError
from gradfix._source.patches import changes_of
from gradfix._source.reading import describe
from gradfix._source.writing import write_changes


def apply_patch(name: str, *, dry_run: bool) -> Status:
    changes = changes_of(_read(name), Path.cwd())
    console = Console.err()
    if not changes:
        console.print(["The patch changes nothing."])
        return Status.CLEAN
    files = counted(len(changes), "file")
    if dry_run:
        print_changes(changes)
        console.print([console.style(f"The patch fits, and would change {files}.", "strong")])
        return Status.FOUND
    if left := write_changes(changes).left:
        reasons = "; ".join(f"{change.path}: {reason}" for change, reason in left)
        raise GradfixError(f"cannot apply the patch: {reasons}")
    print_changes(changes)
    console.print(
        [console.style(f"Patched {files}. `gradfix check` shows what is left.", "strong")]
    )
    return Status.CLEAN


def _read(name: str) -> bytes:
    if name == "-":
        return read_stdin()
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise GradfixError(f"cannot read the patch {name}: {describe(error)}") from error
