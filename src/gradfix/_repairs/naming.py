"""How a file can spell one of torch's names, with the imports that it has."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradfix._interp import syntax
from gradfix._source.project import SourceFile


def spelling(file: SourceFile, dotted: str) -> str | None:
    """The shortest. An excerpt that uses `torch` without importing it may go on doing so."""
    imported = [*_imports(file.tree)] or [("torch", "torch")] * ("torch." in file.document.text)
    options = [
        name + dotted.removeprefix(meaning)
        for name, meaning in imported
        if f"{dotted}.".startswith(f"{meaning}.")
    ]
    return min(options, key=len, default=None)


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each name of the module's that stands for a part of torch."""
    for statement in syntax.statements_in(tree.body):
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                if alias.name.partition(".")[0] == "torch":
                    yield (alias.asname, alias.name) if alias.asname else ("torch", "torch")
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            module = statement.module or ""
            for alias in statement.names if module.partition(".")[0] == "torch" else ():
                yield alias.asname or alias.name, f"{module}.{alias.name}"
