"""Questions about executed statements: where they stand, and who reads what they wrote."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from gradfix._autograd.trace import Trace
from gradfix._interp import syntax
from gradfix._interp.records import Binding, Execution, Frame
from gradfix._interp.values import Term
from gradfix._source.span import Span


def span_at(execution: Execution) -> Span:
    return Span.of(execution.frame.file.path, execution.node)


def callee_of(call: Term) -> Span:
    return Span.of(call.frame.file.path, getattr(call.node, "func", call.node))


def in_frame(execution: Execution, frame: Frame) -> Execution | None:
    """The statement of this frame during which the execution took place."""
    return next((caller for caller in execution.stack() if caller.frame is frame), None)


def common_frame(executions: Sequence[Execution]) -> Frame | None:
    """The innermost call during which all of these took place."""
    for caller in executions[0].stack():
        if all(in_frame(other, caller.frame) for other in executions[1:]):
            return caller.frame if caller.start else None
    return None


def block_of(execution: Execution) -> list[ast.stmt]:
    frame = execution.frame
    outer = execution.outer.node if execution.outer else None
    holder = outer or (frame.function.node if frame.function else frame.file.tree)
    return next((b for b in syntax.blocks_of(holder) if execution.node in b), [execution.node])


def side_by_side(executions: Sequence[Execution]) -> list[Execution] | None:
    """For statements of one frame: those that hold them in the innermost block that they share."""
    for first in executions[0].nesting():
        block = block_of(first)
        lifted = [next((e for e in x.nesting() if e.node in block), None) for x in executions]
        if all(lifted):
            return [execution for execution in lifted if execution is not None]
    return None


def during(trace: Trace, start: int, end: int) -> Sequence[Execution]:
    """The statements, of any frame, that begin in this stretch of time."""
    executions = trace.executions
    first = bisect_left(executions, start, key=lambda execution: execution.start)
    return executions[first : bisect_right(executions, end, key=lambda execution: execution.start)]


def terms_of(trace: Trace, execution: Execution) -> Sequence[Term]:
    log = trace.log
    first = bisect_left(log, execution.start, key=lambda term: term.time)
    return log[first : bisect_right(log, execution.end, key=lambda term: term.time)]


def parts_of(trace: Trace, execution: Execution) -> Iterator[Execution]:
    """The statement and, for a compound one, those that ran inside it in the same frame."""
    return (e for e in during(trace, execution.start, execution.end) if e.frame is execution.frame)


def every_run_of(trace: Trace, node: ast.stmt) -> list[Execution]:
    return trace.once(_by_statement).get(node, [])


def _by_statement(trace: Trace) -> dict[ast.stmt, list[Execution]]:
    index: dict[ast.stmt, list[Execution]] = {}
    for execution in trace.executions:
        index.setdefault(execution.node, []).append(execution)
    return index


def _reads(trace: Trace) -> set[ast.expr]:
    return {node for execution in trace.executions for node, _ in execution.reads}


def label_of(binding: Binding) -> str:
    return ast.unparse(binding.target) if binding.target is not None else ""


def scope_node(frame: Frame) -> ast.AST:
    return frame.function.node if frame.function else frame.file.tree


@syntax.remembered
def _loads(root: ast.AST) -> dict[str, list[ast.expr]]:
    found: dict[str, list[ast.expr]] = {}
    for node in syntax.walk(root):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            prefix = "." if isinstance(node, ast.Attribute) else ""
            found.setdefault(prefix + syntax.last_name(node), []).append(node)
    return found


def has_unseen_reader(trace: Trace, binding: Binding) -> bool:
    """Whether the source reads this name somewhere that the run never came to."""
    seen = trace.once(_reads)
    frame, target = binding.by.frame, binding.target
    if isinstance(target, ast.Name):
        loads = _loads(scope_node(frame)).get(target.id, [])
        if frame.function is None:
            loads = [node for node in loads if not _is_local_elsewhere(frame, node)]
    elif isinstance(target, ast.Attribute) and not trace.is_open:
        loads = _loads(frame.file.tree).get(f".{target.attr}", [])
    else:
        return isinstance(target, ast.Attribute)
    return any(node not in seen for node in loads)


def _is_local_elsewhere(frame: Frame, load: ast.expr) -> bool:
    """Whether a name like a global's is a function's own."""
    name = syntax.last_name(load)
    for statement in syntax.statements_in(frame.file.tree.body):
        is_scope = isinstance(statement, (*syntax.FUNCTIONS, ast.ClassDef))
        if is_scope and statement.lineno <= load.lineno <= (statement.end_lineno or 0):
            return any(
                getattr(node, "arg", None) == name
                or (
                    getattr(node, "id", None) == name
                    and isinstance(getattr(node, "ctx", 0), ast.Store)
                )
                for node in syntax.walk(statement)
            )
    return False


def unused_name(frame: Frame, name: str) -> str:
    taken = set(frame.file.document.text.replace(".", " ").split()) | set(_loads(frame.file.tree))
    candidates = (f"fresh_{name}", *(f"fresh_{name}_{number}" for number in range(2, 99)))
    return next(candidate for candidate in candidates if candidate not in taken)
