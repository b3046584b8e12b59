"""Marks the live graph with the user's places, and reads from it why a backward pass failed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

_MADE, _FREED, KEPT = "gradfix made", "gradfix freed", "gradfix kept"
_MOST_WRITES = 4096


class Graphs:
    def __init__(self) -> None:
        self._writes: dict[int, str] = {}  # by storage
        self.used: dict[int, str] | None = {}  # the leaves in any graph, while that is looked for

    def note_made(self, site: str, tensor: Any, *, is_part: bool = False) -> None:
        try:
            node = tensor.grad_fn
            if node is None or node.metadata.setdefault(_MADE, site) is not site:
                return
            if tensor._version and tensor._base is None:
                self._writes[_storage(tensor)] = site
            if self.used is not None and not is_part:
                self._note_used(self.used, site, node)
        except (RuntimeError, AttributeError, NotImplementedError):  # a stand-in for a tensor
            return

    def _note_used(self, used: dict[int, str], site: str, root: Any) -> None:
        waiting = [root]
        for node in waiting:
            if hasattr(node, "variable"):
                used.setdefault(id(node.variable), site)
            elif node is not None and not node.metadata.get("gradfix walked"):
                node.metadata["gradfix walked"] = True
                waiting += [parent for parent, _ in node.next_functions]

    def note_kept(self, site: str, tensor: Any) -> None:
        with suppress(RuntimeError, AttributeError):
            tensor.grad_fn.metadata[KEPT] = site

    def note_written(self, site: str, tensor: Any) -> None:
        if len(self._writes) > _MOST_WRITES:
            self._writes.clear()
        with suppress(RuntimeError, AttributeError, NotImplementedError):
            self._writes[_storage(tensor)] = site

    def note_freed(self, nodes: Iterable[Any], place: Any) -> None:
        for node in nodes:
            node.metadata.setdefault(_FREED, place)

    def autopsy(self, roots: list[Any], steps: list[tuple[Any, Any]]) -> dict[str, Any] | None:
        """Of the broken node that autograd meets first. `steps` has each weight's latest step."""
        made = _makers(roots)
        for node in sorted(made, key=_order, reverse=True):
            for name, complaint in _complaints(node):
                if "a second time" in complaint and _FREED in node.metadata:
                    return {"damage": "freed", "made": made[node], "by": node.metadata[_FREED]}
                if "inplace operation" in complaint:
                    return {"made": made[node], **self._overwriter(node, name, steps)}
        return None

    def _overwriter(self, node: Any, name: str, steps: list[tuple[Any, Any]]) -> dict[str, Any]:
        with suppress(RuntimeError, AttributeError, TypeError):
            raw = getattr(node, f"_raw{name}" if name[0] == "_" else f"_raw_{name}")
            saved = {_storage(one.data) for one in (raw if isinstance(raw, tuple) else [raw])}
            for weight, place in steps:
                if _storage(weight) in saved:
                    return {"damage": "stepped", "by": place}
            for storage in saved & self._writes.keys():
                return {"damage": "overwritten", "by": self._writes[storage]}
        return {"damage": "overwritten", "by": None}


def nodes_under(roots: Iterable[Any]) -> dict[Any, list[Any]]:
    """Each with its parents."""
    found: dict[Any, list[Any]] = {}
    waiting = [node for node in map(node_of, roots) if node is not None]
    for node in waiting:
        if node not in found:
            found[node] = [parent for parent, _ in node.next_functions if parent is not None]
            waiting += found[node]
    return found


def node_of(root: Any) -> Any:
    return getattr(root, "grad_fn", None) or getattr(root, "node", None)


def maker_of(node: Any) -> str | None:
    site: str | None = node.metadata.get(_MADE)
    return site


def _makers(roots: list[Any]) -> dict[Any, str | None]:
    """What a library has built counts as made by the user's expression that it feeds."""
    parents = nodes_under(roots)
    made = {node: maker_of(node) for node in parents}
    for node, own in parents.items():
        for parent in own:
            made[parent] = made[parent] or made[node]
    return made


def _order(node: Any) -> int:
    return int(getattr(node, "_sequence_nr", int)())


def _complaints(node: Any) -> Iterator[tuple[str, str]]:
    for name in dir(node):
        if name.startswith("_saved_") or name == "saved_tensors":
            try:
                getattr(node, name)
            except Exception as error:
                yield name, str(error)


def _storage(tensor: Any) -> int:
    return int(getattr(tensor, "untyped_storage", tensor.storage)().data_ptr())
