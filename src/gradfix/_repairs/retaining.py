"""The `retain_graph` argument of a backward call."""

from __future__ import annotations

import ast
from dataclasses import replace

from gradfix._autograd.graph import Backward, Weight
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.severed import inputs_of
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._interp.values import Const, Count, Term
from gradfix._rewrite.edits import DropArgument, Edit, RenameKeyword, Replace, SetKeyword
from gradfix._source.span import Span
from gradfix._torch.operations import Effect
from gradfix._torch.terms import effect_of


def _argument(trace: Trace, backward: Backward) -> ast.expr | ast.keyword | None:
    call, position = backward.term.node, trace.retain_position(backward)
    if not isinstance(call, ast.Call):
        return None
    keyword = next((k for k in call.keywords if k.arg == "retain_graph"), None)
    is_aligned = len(call.args) == len(backward.term.args) and not any(
        isinstance(argument, ast.Starred) for argument in call.args
    )
    return keyword or (call.args[position] if is_aligned and position < len(call.args) else None)


def written_flag(trace: Trace, backward: Backward) -> tuple[Span, DropArgument] | None:
    """Where the call says `retain_graph=True` in so many words, and the edit that drops it."""
    term = backward.term
    path, call, argument = term.frame.file.path, term.node, _argument(trace, backward)
    if argument is None:
        return _forwarded_flag(backward)
    value = argument.value if isinstance(argument, ast.keyword) else argument
    if not isinstance(value, ast.Constant) or value.value is not True:
        return _forwarded_flag(backward)
    return Span.of(path, argument), DropArgument(Span.of(path, call), Span.of(path, value))


def _forwarded_flag(backward: Backward) -> tuple[Span, DropArgument] | None:
    """The flag as a caller wrote it, for a wrapper that passes it on."""
    flag, frame = backward.term.kwargs.get("retain_graph"), backward.term.frame
    call = frame.call
    if flag is None or call is None or frame.parent is None or not isinstance(call.node, ast.Call):
        return None
    path = frame.parent.file.path
    for keyword in call.node.keywords:
        is_literal = isinstance(keyword.value, ast.Constant) and keyword.value.value is True
        if keyword.arg == "retain_graph" and is_literal and call.kwargs.get(keyword.arg) is flag:
            has_default = frame.function is not None and _defaults_to_off(frame.function.node)
            drop = DropArgument(Span.of(path, call.node), Span.of(path, keyword.value))
            return (Span.of(path, keyword), drop) if has_default else None
    return None


def _defaults_to_off(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> bool:
    arguments = function.args
    defaults = [*[None] * (len(arguments.args) - len(arguments.defaults)), *arguments.defaults]
    pairs = zip(
        (*arguments.args, *arguments.kwonlyargs), (*defaults, *arguments.kw_defaults), strict=False
    )
    for parameter, default in pairs:
        if parameter.arg == "retain_graph":
            return isinstance(default, ast.Constant) and not default.value
    return arguments.kwarg is not None


def keep_where_needed(trace: Trace, earlier: Backward, later: Backward) -> Edit | None:
    """As `keep`, but only for that call of a wrapper, or on that branch, which needs it."""
    edit = keep(trace, earlier, later)
    if not isinstance(edit, SetKeyword) or edit.name != "retain_graph":
        return None
    if (argument := _argument(trace, earlier)) is not None:
        return _through_wrapper(earlier, argument)
    test = _test_before(trace, earlier, later)
    return None if test is None else replace(edit, code=test)


def _through_wrapper(earlier: Backward, argument: ast.expr | ast.keyword) -> SetKeyword | None:
    """The caller of a function that passes one of its parameters on as the flag can set it."""
    frame, name = earlier.term.frame, getattr(getattr(argument, "value", None), "id", "")
    cell, call = frame.scope.cells.get(name), frame.call.node if frame.call else None
    if cell is None or cell.target is not None or not isinstance(call, ast.Call):
        return None
    if frame.function is None or frame.parent is None or frame.call is None:
        return None
    is_default = isinstance(cell.value, Const)
    is_positional = any(value is cell.value for value in frame.call.args)
    is_own = syntax.last_name(call.func) == frame.function.name and not frame.call.is_open
    if is_positional or not is_default or not is_own:
        return None
    return SetKeyword(Span.of(frame.parent.file.path, call), name, "True")


def _test_before(trace: Trace, earlier: Backward, later: Backward) -> str | None:
    """The test of the `if` that holds the later pass, if it can as well be made at the earlier."""
    first = earlier.term.by
    caller = st.in_frame(later.term.by, first.frame)
    block = st.block_of(first)
    branch = next((e for e in caller.nesting() if e.node in block), None) if caller else None
    if branch is None or branch.trip is not first.trip or not isinstance(branch.node, ast.If):
        return None
    between = block[block.index(first.node) + 1 : block.index(branch.node)]
    is_straight = all(isinstance(statement, ast.Assign | ast.Expr) for statement in between)
    is_settled = all(binding.time < first.start for _, binding in branch.reads)
    is_stepped = any(first.start < use.term.time < branch.start for use in trace.gradient_uses)
    test = branch.node.test
    if not (is_straight and is_settled and _only_reads(test)) or is_stepped:
        return None
    text = first.frame.file.text_of(test)
    if "\n" in text or not _is_needed_only_in(trace, earlier, branch.node.body):
        return None
    return text if _is_boolean(test, branch) else f"bool({text})"


def _is_needed_only_in(trace: Trace, earlier: Backward, body: list[ast.stmt]) -> bool:
    """The re-check cannot tell this: it gives a flag that is no constant the benefit of doubt."""
    runs = (backward for backward in trace.backwards if backward.term.node is earlier.term.node)
    return all(
        any(e.node in body for caller in other.term.by.stack() for e in caller.nesting())
        for run in runs
        for node in run.reach
        for other in trace.visitors[node]
        if other.term.time > run.term.time
    )


def _is_boolean(test: ast.expr, branch: Execution) -> bool:
    """PyTorch refuses a float for the flag, and even NumPy's `bool`."""
    if not isinstance(test, ast.Compare):
        return isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
    are_plain = all(isinstance(binding.value, Const | Count) for _, binding in branch.reads)
    names = (part for part in ast.walk(test) if isinstance(part, ast.Name | ast.Attribute))
    return are_plain and {node for node, _ in branch.reads}.issuperset(names)


def _only_reads(test: ast.expr) -> bool:
    plain = (ast.Name, ast.Attribute, ast.Constant, ast.Compare, ast.BoolOp, ast.BinOp, ast.UnaryOp)
    parts = [part for part in ast.walk(test) if isinstance(part, ast.expr)]
    return all(isinstance(p, plain) and getattr(p, "attr", "") != "grad" for p in parts)


def keep(trace: Trace, earlier: Backward, later: Backward) -> Edit | None:
    """The edit that makes the earlier call keep its graph."""
    term, argument = earlier.term, _argument(trace, earlier)
    if not isinstance(term.node, ast.Call) or not term.operands:
        return None  # a framework makes this call
    if earlier.is_query and _is_penalty(trace, earlier, later):
        return SetKeyword(span_of(term), "create_graph", "True")
    if isinstance(argument, ast.expr):
        return Replace(Span.of(term.frame.file.path, argument), "True")
    return SetKeyword(span_of(term), "retain_graph", "True")


def creating_graph(query: Term) -> tuple[Edit, ...]:
    call = query.node
    if not isinstance(call, ast.Call) or len(call.args) > 3:
        return ()
    flags = [keyword.value for keyword in call.keywords if keyword.arg == "retain_graph"]
    if flags and getattr(flags[0], "value", None) is True:
        return (RenameKeyword(span_of(query), "retain_graph", "create_graph"),)
    return () if flags else (SetKeyword(span_of(query), "create_graph", "True"),)


def _is_penalty(trace: Trace, query: Backward, later: Backward) -> bool:
    """Whether a gradient for an input enters the later loss with nothing but arithmetic between."""
    if any(isinstance(target, Weight) and target.owners for target in query.inputs or ()):
        return False
    barriers = {node.term for node in later.reach if node.layers}
    if not any(isinstance(target, Weight) for target in query.inputs or ()):
        # A factor that comes from the gradients for features weighs a loss, and is no penalty.
        barriers.update(node.term for node in later.reach if node.term.name == "mul")
    waiting, seen = list(later.losses), set()
    while waiting:
        term = waiting.pop()
        is_cut = effect_of(term) in (Effect.DETACH, Effect.COPY, Effect.FRESH)
        if (
            term.time >= query.term.time
            and term not in seen
            and term not in barriers
            and not is_cut
        ):
            seen.add(term)
            waiting += inputs_of(term)
    return query.term in seen
