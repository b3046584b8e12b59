"""Tells from the text how much code a definition names, and whether any of it is about training."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._interp import syntax
from gradfix._source.project import Location, Project, SourceFile
from gradfix._torch import operations, spellings
from gradfix._torch.libraries import readers

_TRAINING_WORDS = spellings.words(
    "backward manual_backward grad step zero_grad requires_grad requires_grad_ parameters "
    "named_parameters forward training_step Variable Parameter"
)
_RUNNING_CODE = spellings.words("globals eval exec __import__")
_MODELLED = spellings.FRAMEWORKS | spellings.words(
    "torchvision transformers diffusers peft timm deepspeed bitsandbytes apex"
)
_FOR_DATA = (
    "torch.utils.data.", "torch.hub.download_url", "torch.distributed.", "torch.version",
    "torchvision.transforms", "torchvision.io", "torchvision.datasets",
)  # fmt: skip
_OF_TORCH = spellings.words(
    "Tensor dtype float float16 float32 float64 bfloat16 long int int32 int64 uint8 bool "
    "contiguous_format manual_seed Generator is_tensor no_grad"
)
_Place = tuple[SourceFile, ast.stmt]


class Extent(NamedTuple):
    statements: int  # counted to the end only in plain code
    is_plain: bool  # none of it makes or trains a network
    makes_objects: bool  # of the project's classes
    calls_libraries: bool  # that have no model
    calls_forward: bool

    def __or__(self, other: Extent) -> Extent:
        return Extent(
            self.statements + other.statements,
            self.is_plain and other.is_plain,
            self.makes_objects or other.makes_objects,
            self.calls_libraries or other.calls_libraries,
            self.calls_forward or other.calls_forward,
        )


class _Text(NamedTuple):
    own: Extent
    named: list[_Place]


def extent(project: Project, file: SourceFile, definition: ast.stmt, enough: int = 0) -> Extent:
    """Code that is not plain is counted beyond its own file only up to `enough` statements.

    The answer is kept on the node. No fix turns plain code into other code, or back.
    """
    answers, key = vars(definition), f"_gradfix_extent_{enough}"
    if key not in answers:
        places, seen, total = (
            [(file, definition)],
            {definition},
            Extent(0, True, False, False, False),
        )
        for place in places:
            is_enough = not total.is_plain and total.statements >= enough
            if is_enough and (not enough or place[0] is not file):
                continue
            text = _text(project, *place)
            total |= text.own
            places += (named for named in text.named if named[1] not in seen)
            seen.update(statement for _, statement in text.named)
        answers[key] = total
    answer: Extent = answers[key]
    return answer


def _text(project: Project, file: SourceFile, statement: ast.stmt) -> _Text:
    answers = vars(statement)
    if "_gradfix_text" not in answers:
        answers["_gradfix_text"] = _Reader(project, file).read(statement)
    answer: _Text = answers["_gradfix_text"]
    return answer


class _Reader:
    def __init__(self, project: Project, file: SourceFile) -> None:
        self._project, self._file = project, file
        self._named: dict[ast.stmt, _Place] = {}
        self._is_plain, self._calls_libraries = True, False
        self._followed: set[tuple[SourceFile, tuple[str, ...]]] = set()

    def read(self, statement: ast.stmt) -> _Text:
        nodes = _without_annotations(statement)
        paths = sorted(set(_paths(nodes)))
        keywords = (node.arg for node in nodes if isinstance(node, ast.keyword))
        self._is_plain = all(map(_TRAINING_WORDS.isdisjoint, (*paths, keywords))) and not any(
            isinstance(node, ast.Global | ast.Nonlocal) for node in nodes
        )
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        local = _variables(statement, nodes)
        for path in paths:
            for node in imports:
                self._follow_import(self._file, node, path)
            if path[0] not in local:
                self._is_plain &= path[0] not in _RUNNING_CODE
                self._follow(self._file, path)
        is_class = isinstance(statement, ast.ClassDef)
        calls_forward = any(map(_calls_forward, nodes))
        size = sum(isinstance(node, ast.stmt) for node in nodes)
        own = Extent(size, self._is_plain, is_class, self._calls_libraries, calls_forward)
        return _Text(own, list(self._named.values()))

    def _follow(self, file: SourceFile, path: tuple[str, ...]) -> None:
        defined = syntax.definitions(file.tree)
        if (file, path) in self._followed:
            return
        self._followed.add((file, path))
        self._is_plain &= path[0] not in file.rebound_globals
        for outer in defined.get(path[0]) or defined.get("*") or ():
            inner = list(syntax.statements_in([outer]))
            imports = [s for s in inner if isinstance(s, ast.Import | ast.ImportFrom)]
            for node in imports:
                self._follow_import(file, node, path)
            if len(inner) > 1:
                inner = [s for s in inner if path[0] in syntax.defined_names(s)]
            self._named.update((s, (file, s)) for s in inner if s not in imports)

    def _follow_import(
        self, file: SourceFile, node: ast.Import | ast.ImportFrom, path: tuple[str, ...]
    ) -> None:
        for alias in node.names:
            name, level = alias.name, getattr(node, "level", 0)
            if isinstance(node, ast.ImportFrom):
                if name == "*" or (alias.asname or name) == path[0]:
                    rest = path if name == "*" else (name, *path[1:])
                    self._follow_module(file, node.module or "", level, rest)
            elif (alias.asname or name.partition(".")[0]) == path[0]:
                self._follow_module(file, name if alias.asname else path[0], 0, path[1:])

    def _follow_module(
        self, importer: SourceFile, module: str, level: int, path: tuple[str, ...]
    ) -> None:
        package = module.partition(".")[0]
        is_framework = not level and package in spellings.FRAMEWORKS
        location = None if is_framework else self._project.resolve(importer.path, module, level)
        if location is not None:
            self._follow_location(location, path)
            return
        name = ".".join((module, *path))
        self._is_plain &= not level and not readers.loads_code(name)
        if not readers.only_reads(name):
            self._is_plain &= not may_make_networks(name)
            self._calls_libraries |= package not in (*sys.stdlib_module_names, "torch")

    def _follow_location(self, location: Location, path: tuple[str, ...]) -> None:
        file = self._project.parsed(location.file) if location.file else None
        if not path or (location.file and file is None):  # handed on whole, or unreadable
            self._is_plain = False
            return
        if file is not None:
            self._follow(file, path)
        if (inner := self._project.submodule(location, path[0])) is not None:
            is_shadowed = file is not None and path[0] in syntax.definitions(file.tree)
            if path[1:] or not is_shadowed:
                self._follow_location(inner, path[1:])


def may_make_networks(name: str) -> bool:
    """Of a modelled library, all but constants, operations on tensors and tools for data may."""
    last = spellings.last(name)
    if name.partition(".")[0] not in _MODELLED or name.startswith(_FOR_DATA):
        return False
    is_operation = operations.named(name) is not None and not spellings.is_layer_class(name)
    return not (
        is_operation
        or (last.isupper() and "_" in last)
        or last.startswith("__")
        or last in _OF_TORCH
    )


def _calls_forward(node: ast.AST) -> bool:
    callee = node.func if isinstance(node, ast.Call) else None
    is_forward = isinstance(callee, ast.Attribute) and callee.attr == "forward"
    return is_forward and not isinstance(getattr(callee, "value", None), ast.Call)  # `super()`


def _without_annotations(statement: ast.stmt) -> list[ast.AST]:
    nodes = syntax.walk(statement)
    hints = (getattr(node, "annotation", None) or getattr(node, "returns", None) for node in nodes)
    inside = {inner for hint in hints if hint is not None for inner in syntax.walk(hint)}
    return [node for node in nodes if node not in inside]


def _paths(nodes: list[ast.AST]) -> Iterator[tuple[str, ...]]:
    """`a.b.c` as its parts. One that follows another expression starts with an empty part."""
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and node not in inner:
            parts = []
            while isinstance(node, ast.Attribute):
                parts.append(node.attr)
                node = node.value
            yield getattr(node, "id", ""), *reversed(parts)


def _variables(statement: ast.stmt, nodes: list[ast.AST]) -> set[str]:
    """A function's own. One that only an inner scope binds may hide a name of the module's."""
    if not isinstance(statement, syntax.FUNCTIONS):
        return {""}
    defined = (syntax.defined_names(inner) for inner in syntax.statements_in(statement.body))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    parameters = {node.arg for node in syntax.walk(statement.args) if isinstance(node, ast.arg)}
    return {""} | parameters | (assigned & {name for names in defined for name in names})
