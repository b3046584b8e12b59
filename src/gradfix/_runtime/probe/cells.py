"""Makes a notebook's kernel run the planned text of a cell in place of the one that it is sent."""

from __future__ import annotations

from typing import Any

from .imports import after_import


def serve(cells: list[tuple[str, str]]) -> None:
    """Each cell as it is saved, and as it is to run. Cells that read alike take turns."""
    waiting: dict[str, list[str]] = {}
    for saved, planned in cells:
        waiting.setdefault(saved.strip(), []).append(planned)

    def patch(module: Any) -> None:
        run_cell = module.InteractiveShell.transform_cell

        def transform_cell(shell: Any, text: str) -> Any:
            return run_cell(shell, (waiting.get(text.strip()) or [text])[0])

        def finished(result: Any) -> None:
            versions = waiting.get(getattr(getattr(result, "info", None), "raw_cell", "").strip())
            if versions:
                versions.append(versions.pop(0))

        start_events = module.InteractiveShell.init_events

        def init_events(shell: Any) -> None:
            start_events(shell)
            shell.events.register("post_run_cell", finished)

        module.InteractiveShell.transform_cell = transform_cell
        module.InteractiveShell.init_events = init_events

    if cells:
        after_import("IPython.core.interactiveshell", patch)
