"""Named tuples and dataclasses that only hold what they were made with."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradfix._interp.entries import methods_of
from gradfix._interp.values import Class, Instance, Term, Value, options_of, terms_in

_OWN_CODE = frozenset({"__new__", "__init__", "__post_init__"})
_NO_PLAIN_FIELD = ("ClassVar", "InitVar", "KW_ONLY", "init=")


def is_plain(cls: Class) -> bool:
    """Whether it takes one argument for each field, and stores it untouched."""
    declared = (
        ast.unparse(statement)
        for ancestor in cls.ancestors
        for statement in (ancestor.node.body if ancestor.node else ())
        if isinstance(statement, ast.AnnAssign)
    )
    return (
        bool(cls.record_fields)
        and _OWN_CODE.isdisjoint(methods_of(cls))
        and not any(word in text for text in declared for word in _NO_PLAIN_FIELD)
    )


def fields_of(value: Value) -> dict[str, Value]:
    """Nothing for another kind of value, or for a record whose fields are ever assigned."""
    if not isinstance(value, Instance) or not is_plain(value.cls):
        return {}
    is_changed = any(cell.target is not None for cell in value.cells.values())
    if is_changed or set(value.cells) != set(value.cls.record_fields or ()):
        return {}
    return {str(name): cell.value for name, cell in value.cells.items()}


def terms_held(value: Value) -> Iterator[Term]:
    """As `terms_in`, but also those in the fields of a record."""
    yield from terms_in(value)
    for _, option in options_of(value):
        for field in fields_of(option).values():
            yield from terms_held(field)
