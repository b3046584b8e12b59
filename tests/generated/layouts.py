"""The same program arranged in other ways, none of which changes what it computes."""

import ast
import re
from collections.abc import Iterable, Sequence

from generated.cast import block
from generated.trees import names, parse, reads, walk

LAYOUTS = ("script", "function", "class", "methods")
_HEAD = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
_FIXED_NAMES = {"self", "__init__", "forward"}


def arrange(script: str, layout: str) -> str:
    """`script` is imports and definitions, then the setup, then one loop."""
    if layout == "script":
        return script
    statements = parse(script)
    head = _lines(s for s in statements if isinstance(s, _HEAD))
    *setup, loop = (s for s in statements if not isinstance(s, _HEAD))
    if layout == "function":
        return _text([*head, *block("def main():", _lines([*setup, loop])), "main()"])
    fields = (set(names(setup, ast.Store)) & set(names([loop]))) - {"p"}
    methods = _split_trip(loop, fields) if layout == "methods" else {}
    members = []
    for header, body in {"__init__(self)": setup, **methods, "fit(self)": [loop]}.items():
        for node in walk(body):
            if isinstance(node, ast.Name) and node.id in fields:
                node.id = f"self.{node.id}"
        members += block(f"def {header}:", _lines(body) or ["pass"])
    return _text([*head, *block("class Trainer:", members), "Trainer().fit()"])


def _split_trip(loop: ast.stmt, fields: set[str]) -> dict[str, list[ast.stmt]]:
    """Move the trip into a method for each update, and add what they share to `fields`."""
    if not isinstance(loop, ast.For):
        return {}
    if ast.unparse(loop.target) == "epoch" and isinstance(loop.body[0], ast.For):
        loop = loop.body[0]
    if any(isinstance(node, ast.Break | ast.Continue) for node in walk(loop.body)):
        return {}
    phases: list[list[ast.stmt]] = [[]]
    for statement in loop.body:
        phases[-1].append(statement)
        if re.search(r"\.step\(|update\(", ast.unparse(statement)):
            phases.append([])
    phases = [phase for phase in phases if phase]
    arguments = names([loop.target])
    if len(phases) > 1 and set(arguments) & set(names(loop.body, ast.Store)):
        phases = [loop.body]  # a later phase must see the rebound name
    for name in set(names(loop.body, ast.Store)) - {"p", "_", *arguments}:
        if sum(name in names(phase) for phase in phases) > 1:
            fields.add(name)
    listed = ", ".join(arguments)
    loop.body = parse(*(f"self.phase_{index}({listed})" for index in range(len(phases))))
    return {f"phase_{index}(self, {listed})": phase for index, phase in enumerate(phases)}


def extract_helper(within: list[ast.stmt], start: int, end: int, known: set[str]) -> str | None:
    """Replace some statements by a call, and give the helper. `known` are the variables."""
    run = within[start:end]
    if any(isinstance(node, ast.If | ast.For | ast.Break | ast.Continue) for node in walk(run)):
        return None
    arguments: list[str] = []
    results: list[str] = []
    for statement in run:
        arguments += [n for n in reads(statement) if n in known and n not in results]
        results += names([statement], ast.Store)
    call = f"stage({', '.join(dict.fromkeys(arguments))})"
    returned = ", ".join(dict.fromkeys(results))
    within[start:end] = parse(f"{returned} = {call}" if returned else call)
    return "\n".join(block(f"def {call}:", _lines(run) + [f"return {returned}"] * bool(returned)))


def rename(source: str, pool: Sequence[str] = ()) -> str:
    """Give everything that the program defines a name from the pool, or one that says nothing."""
    tree = ast.parse(source)
    slots = [
        (node, field)
        for node in ast.walk(tree)
        for field in ("id", "arg", "name", "attr")
        if isinstance(node, ast.Name | ast.arg | ast.FunctionDef | ast.ClassDef | ast.Attribute)
        and hasattr(node, field)
        and (field != "attr" or ast.unparse(node.value) in ("self", "Trainer()"))
    ]
    fresh: dict[str, str] = {}
    for node, field in slots:
        name = getattr(node, field)
        if not isinstance(getattr(node, "ctx", None), ast.Load) and name not in _FIXED_NAMES:
            fresh.setdefault(name, pool[len(fresh)] if len(fresh) < len(pool) else f"v{len(fresh)}")
    for node, field in slots:
        setattr(node, field, fresh.get(getattr(node, field), getattr(node, field)))
    return ast.unparse(tree) + "\n"


def _lines(statements: Iterable[ast.stmt]) -> list[str]:
    return [line for statement in statements for line in ast.unparse(statement).splitlines()]


def _text(lines: list[str]) -> str:
    return ast.unparse(ast.parse("\n".join(lines))) + "\n"
