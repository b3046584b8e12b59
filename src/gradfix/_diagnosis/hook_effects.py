"""Whether running a forward hook that was skipped could change a program's numbers."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator

from gradfix._autograd.trace import Trace
from gradfix._interp import syntax
from gradfix._interp.values import Function, Kind, Term, terms_among
from gradfix._torch import roles, spellings
from gradfix._torch.events import Whole
from gradfix._torch.terms import operation_name

_RECORDING = spellings.words("append update setdefault add __setitem__ extend")
_ONLY_SHOWING = spellings.words("print len clear")
_REGISTERING = "register_"


def may_act(hook: Function) -> bool:
    """True unless the hook only prints, or records what nothing computes with."""
    node = hook.node
    if any(not _gives_none(result) for result in _results(node)):
        return True
    own = {parameter.arg for parameter in node.args.args} - {"self"}
    own.update(
        n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )
    own -= {
        name for n in ast.walk(node) if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names
    }
    for call in (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)):
        name = syntax.last_name(call.func)
        is_helper = isinstance(call.func, ast.Name) and not hasattr(builtins, name)
        is_method = syntax.root_name(call.func) == "self" and name not in _RECORDING
        if is_helper or is_method or name == "register_hook" or name.rstrip("_") + "_" == name:
            return True
    records = list(_records(node))
    # What a hook's factory was given has another name outside.
    own.update(str(name) for name, cell in hook.scope.cells.items() if cell.target is None)
    own.discard("self")
    if any(syntax.root_name(record) in own for record in records):
        return True
    return _is_used_elsewhere({syntax.last_name(record) for record in records}, hook)


def is_needed(trace: Trace, hook: Function, skipped: Term) -> bool:
    """Whether the program goes on to look, in an empty dict, for what only this hook records."""
    if trace.once(_may_run_hooks_unseen):
        return False
    records = {syntax.last_name(record) for record in _records(hook.node)}
    return any(
        absent.time > skipped.time
        and not trace.is_plausible(skipped.guard, absent.guard ^ 1)
        and syntax.last_name(_searched(absent.node)) in records
        for absent in trace.missing
    )


def _may_run_hooks_unseen(trace: Trace) -> bool:
    """As a layer does that is given a module, or one of whose parts has a hook."""
    hooked = (term for module in trace.hooks.by_module for term in roles.shadows(module))
    return any(roles.parent_of(term) for term in hooked) or any(
        isinstance(term.event, Whole) or term.origin in trace.roles.modules
        for call in trace.terms(Kind.CALL)
        for term in terms_among((*call.args, *call.kwargs.values()))
    )


def _searched(lookup: ast.AST) -> ast.AST:
    """The `seen` of `seen[key]` and of `seen.pop(key)`."""
    inner = lookup.func if isinstance(lookup, ast.Call) else lookup
    return getattr(inner, "value", inner)


def _results(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[ast.expr]:
    if isinstance(node, ast.Lambda):
        return [node.body]
    statements = syntax.statements_in(node.body)
    return [s.value for s in statements if isinstance(s, ast.Return) and s.value]


def _gives_none(result: ast.expr) -> bool:
    if isinstance(result, ast.Call):
        return syntax.last_name(result.func) in {"print", *_RECORDING} - {"setdefault"}
    return isinstance(result, ast.Constant) and result.value is None


def _records(hook: ast.AST) -> Iterator[ast.expr]:
    """The containers, fields and outer variables that the hook writes to."""
    outer = {
        name for n in ast.walk(hook) if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names
    }
    for node in ast.walk(hook):
        target: ast.expr | None = None
        if isinstance(node, ast.Call) and syntax.last_name(node.func) in _RECORDING:
            target = getattr(node.func, "value", None)
        elif isinstance(node, ast.AugAssign):
            target = node.target
        elif isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", None), ast.Store):
            is_local = (
                isinstance(node, ast.Name | ast.Tuple) and syntax.last_name(node) not in outer
            )
            target = None if is_local else node
        while isinstance(target, ast.Subscript):
            target = target.value
        if target is not None:
            yield target


def _is_used_elsewhere(names: set[str], hook: Function) -> bool:
    waiting: list[ast.AST] = [hook.scope.file.tree]
    while waiting and names:
        node = waiting.pop()
        is_shown = isinstance(node, ast.Call) and syntax.last_name(node.func) in _ONLY_SHOWING
        if node is hook.node or is_shown:
            continue
        if syntax.last_name(node) in names and isinstance(getattr(node, "ctx", None), ast.Load):
            return True
        waiting += ast.iter_child_nodes(node)
    return False


def has_unplaced_hook(trace: Trace) -> bool:
    """Whether the source registers a hook that the run did not see arrive on a module."""
    if trace.may_have_global_hook:
        return True
    if not (trace.is_open or trace.gap or trace.terms(Kind.SKIPPED)):
        return trace.hooks.were_copied or any(map(_is_global_hook, trace.terms(Kind.CALL)))
    files = {trace.entry_file, *(frame.file for frame in trace.frames)}
    placed = {term.node for term in trace.log if term.name in spellings.MODULE_METHODS}
    return trace.hooks.were_copied or any(
        isinstance(node, ast.Call)
        and _is_module_hook(syntax.last_name(node.func))
        and node not in placed
        for file in files
        if "_hook(" in file.document.text
        for node in ast.walk(file.tree)
    )


def _is_module_hook(name: str) -> bool:
    return name.startswith(_REGISTERING) and name.endswith("_hook") and "ward" in name


def _is_global_hook(call: Term) -> bool:
    return _is_module_hook(operation_name(call))
