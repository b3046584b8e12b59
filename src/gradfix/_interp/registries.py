"""Containers that fill themselves as classes are defined, anywhere in the project."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gradfix._interp import syntax
from gradfix._source.project import Project

_SIGN = re.compile(rb"\((?:type|(?:abc\.)?ABCMeta)\):")
_METACLASSES = ("type", "ABCMeta")


def self_filling(project: Project) -> frozenset[str]:
    """The names that an `__init_subclass__` or a metaclass mentions."""
    files = filter(None, map(project.parsed, project.paths_where(_has_sign)))
    hooks = (hook for file in files for hook in _hooks(file.tree))
    return frozenset[str]().union(*map(syntax.mentioned_names, hooks))


def _has_sign(data: bytes) -> bool:
    return b"__init_subclass__" in data or (
        (b"(type)" in data or b"Meta)" in data) and bool(_SIGN.search(data))
    )


def _hooks(tree: ast.Module) -> Iterator[ast.stmt]:
    for cls in syntax.statements_in(tree.body):
        if isinstance(cls, ast.ClassDef):
            is_meta = any(syntax.last_name(base) in _METACLASSES for base in cls.bases)
            names = ("__new__", "__init__") if is_meta else ("__init_subclass__",)
            yield from (member for member in cls.body if getattr(member, "name", "") in names)
