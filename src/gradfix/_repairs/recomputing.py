"""Moves or copies the statements that built a broken graph to where it is needed."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gradfix._autograd.graph import Node
from gradfix._autograd.walks import downstream
from gradfix._diagnosis import noise
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.crossings import Crossing, crossings
from gradfix._diagnosis.failures import Diagnosis
from gradfix._interp import syntax
from gradfix._interp.functions import receiver_of
from gradfix._interp.records import Binding, Execution, Frame, Loop
from gradfix._interp.values import Seq, Table, Term
from gradfix._repairs import cuts, obstacles, readers, rejoining
from gradfix._rewrite.edits import Carried, Edit, InlineEdit, Relocate, Replace
from gradfix._source.span import Span

_MOST_STATEMENTS = 25
_MOST_COPIED_LINES = 6
_CARRIABLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.If, ast.With, ast.For)


class Recomputation(NamedTuple):
    edits: tuple[Edit, ...]
    what: str  # the last statement's target, or its text
    is_move: bool
    is_lean: bool  # it repeats no network that this loss has no need of
    edits_a_network: bool = False  # so that the runs before and after are not condensed alike

    @property
    def is_bulky(self) -> bool:
        """Whether it repeats so much text that a maintainer would look for another way."""
        carried = (c for edit in self.edits if isinstance(edit, Relocate) for c in edit.statements)
        lines = sum(c.statement.end_line - c.statement.line + 1 for c in carried if c.copy)
        return lines > _MOST_COPIED_LINES


@dataclass
class Recomputer:
    """Plans for one failure. `nodes` are to be made anew; `into` is the loop that must do it."""

    diagnosis: Diagnosis
    nodes: set[Node]
    into: Loop | None = None
    reattach: Sequence[Term] = ()
    with_needless: bool = False  # also renew what the loss goes through for nothing
    renewed: set[Node] = field(init=False)
    links: list[Crossing] = field(init=False)
    users: list[Execution] = field(init=False)

    def __post_init__(self) -> None:
        self.trace, self.backward = self.diagnosis.trace, self.diagnosis.backward
        trace, backward = self.trace, self.backward
        self.moment = self.diagnosis.moment_for(self.nodes)
        deadline = self.into.trips[0].start if self.into else self.moment
        tainted = downstream(backward, self.nodes)
        tainted = {node for node in tainted if trace.is_plausible(backward.reach.get(node, 0))}
        is_whole = self.with_needless or bool(self.reattach)
        kept = tainted if is_whole else tainted & trace.useful_to(backward)
        # Outputs of one network that meet in one loss must all come from the same weights.
        stepped = {weight for node in self.nodes for _, weight in node.layers}
        kindred = {
            node
            for node in self.diagnosis.needless
            if self.diagnosis.outdated and any(weight in stepped for _, weight in node.layers)
        }
        kept = kept | downstream(backward, kindred)
        self.renewed = {node for node in kept if node.term.time < deadline}
        needless = () if is_whole else self.diagnosis.needless - kindred
        self.links = crossings(trace, backward, needless, by_anyone=False)
        late = sorted(kept - self.renewed, key=lambda node: node.order)
        self.users = [n.term.by for n in late if any(e.node in self.renewed for e in n.parents)]
        if any(edge.node in self.renewed for edge in backward.roots):
            self.users.append(backward.term.by)

    @property
    def use(self) -> Span:
        """The first use that fails, as near to the backward as the source shows it."""
        user, backward = (self.users or [self.backward.term.by])[0], self.backward.term.by
        frame = st.common_frame([user, backward])
        return st.span_at((frame and st.in_frame(user, frame)) or user)

    def _makers(self) -> list[Execution]:
        terms = [*(node.term for node in self.renewed), *self.reattach]
        return [term.by for term in sorted(terms, key=lambda term: term.time)]

    def _frame(self) -> Frame | None:
        return st.common_frame([*self._makers(), *self.users]) if self.renewed else None

    def plans(self) -> Iterator[Recomputation]:
        if not self.renewed or not self.users:
            return
        frame = self._frame()
        if frame is not None:
            makers = _distinct([st.in_frame(maker, frame) for maker in self._makers()])
            users = _distinct([st.in_frame(user, frame) for user in self.users])
            for anchor in self._anchors(users):
                lifted = _distinct([_beside(maker, anchor) for maker in makers])
                variants = [makers] if lifted == makers else [makers, lifted]
                if all(isinstance(e.node, ast.With) or e in makers for e in lifted):
                    variants.sort(key=lambda chosen: not _is_whole(chosen, makers))
                for chosen in variants:
                    if plan := self._plan(self._completed(chosen, anchor), users, anchor):
                        yield plan
        yield from sorted(self._across_functions(), key=lambda plan: plan.is_bulky)

    def _anchors(self, users: list[Execution]) -> Iterator[Execution]:
        together = st.side_by_side(users)
        if together is None:
            return
        first = min(together, key=lambda execution: execution.start)
        loop = self.into
        if loop is None:
            if first.start > self.moment:
                yield first
            return
        if first.outer is loop.by and first.trip and isinstance(loop.node, ast.For | ast.While):
            yield st.during(self.trace, first.trip.start, first.start)[0]
        if first.start > loop.trips[0].start:
            yield first

    def _across_functions(self) -> Iterator[Recomputation]:
        """What is made from `self` or outer variables alone can be made in another function:
        by the statements themselves, or by the call that runs them, such as `self.forward()`."""
        makers = _distinct(self._makers())
        common = st.common_frame(makers)
        for frame in common.stack() if common else ():
            if frame.function is not None or frame is common:
                yield from self._from_frame(frame, makers)
        yield from self._from_several_methods(makers)
        if common is not None:
            yield from self._from_constructor(common, makers)

    def _from_constructor(self, frame: Frame, makers: list[Execution]) -> Iterator[Recomputation]:
        """A base class in another file reads the field: the subclass's `forward` can set it."""
        owner, user = receiver_of(frame), self.users[0]
        if owner is None or frame.function is None or frame.function.name != "__init__":
            return
        chosen = _distinct([st.in_frame(maker, frame) for maker in makers])
        if user.trip is None or not all(map(_uses_only_fields, chosen)):
            return
        for anchor in st.during(self.trace, user.trip.loop.trips[0].start, user.start):
            function = anchor.frame.function
            is_forward = function is not None and function.name == "forward"
            is_own = receiver_of(anchor.frame) is owner and anchor.frame.file is frame.file
            if is_forward and is_own and not isinstance(anchor.node, ast.Expr):
                if not anchor.outer and (plan := self._plan(chosen, [user], anchor)):
                    yield plan._replace(edits_a_network=True)
                return

    def _from_several_methods(self, makers: list[Execution]) -> Iterator[Recomputation]:
        """Statements that pass their results on through fields can be gathered in one method."""
        anchor = self.users[0]
        owner = receiver_of(anchor.frame)
        if owner is None or self.into is not None or anchor.start < self.moment:
            return
        own = [
            next((e for e in maker.stack() if receiver_of(e.frame) is owner), None)
            for maker in makers
        ]
        chosen = _distinct(own)
        if None in own or len({execution.frame for execution in chosen}) < 2:
            return
        is_portable = all(
            e.frame.file is anchor.frame.file and _uses_only_fields(e) for e in chosen
        )
        if is_portable and (plan := self._plan(chosen, [anchor], anchor)):
            yield plan

    def _from_frame(self, frame: Frame, makers: list[Execution]) -> Iterator[Recomputation]:
        makers = _distinct([st.in_frame(maker, frame) for maker in makers])
        for anchor in self._callers_of_first_use():
            if anchor.frame is frame or anchor.frame.file is not frame.file:
                continue
            is_sibling = receiver_of(frame) is receiver_of(anchor.frame) is not None
            is_sibling &= not _reads_locals(makers, frame)
            is_inner = anchor.frame.scope.parent is frame.scope and not _is_read_above(
                makers, anchor
            )
            if (is_sibling or is_inner) and anchor.start > self.moment:
                chosen = makers
                if self.into is not None:
                    drawn = noise.drawn_for(self.trace, makers, self.into)
                    chosen = sorted([*drawn, *makers], key=lambda execution: execution.start)
                if plan := self._plan(chosen, [anchor], anchor):
                    yield plan
                return

    def _callers_of_first_use(self) -> Iterator[Execution]:
        """From the inside out. Helpers and branches that hold only some of the uses come last."""
        for caller in self.users[0].stack():
            users = [st.in_frame(user, caller.frame) for user in self.users]
            if None not in users and (together := st.side_by_side(_distinct(users))):
                yield together[0]
        yield from self.users[0].stack()

    def _completed(self, chosen: list[Execution], anchor: Execution) -> list[Execution]:
        """Add the statements that pass the broken values on, or begin what these build up."""
        trace, found = self.trace, list(chosen)
        waiting = [*chosen, *_distinct([st.in_frame(u, anchor.frame) for u in self.users])]
        while waiting and len(found) <= _MOST_STATEMENTS:
            statement = waiting.pop()
            written = {
                st.label_of(b) for e in found for p in st.parts_of(trace, e) for b in p.writes
            }
            for _, binding in (read for p in st.parts_of(trace, statement) for read in p.reads):
                maker = binding.by
                if maker.frame is not anchor.frame or any(e.spans(maker.start) for e in found):
                    continue
                held = (
                    node for node in trace.nodes_in(binding.value) if node.term.time <= binding.time
                )
                is_carrier = not self.renewed.isdisjoint(held)
                is_begun = statement in found and (
                    st.label_of(binding) in written or self._is_filled(binding, statement)
                )
                if (
                    (is_carrier or is_begun)
                    and maker.start < anchor.start
                    and not maker.spans(anchor.start)
                ):
                    found.append(maker)
                    waiting.append(maker)
        if self.into is not None:
            found += noise.drawn_for(trace, found, self.into)
        return sorted(found, key=lambda execution: execution.start)

    def _is_filled(self, binding: Binding, statement: Execution) -> bool:
        value = binding.value
        return isinstance(value, Seq | Table) and any(
            statement.spans(time) and born == value.born for time, born in self.trace.side_effects
        )

    def _plan(
        self, chosen: list[Execution], users: list[Execution], anchor: Execution
    ) -> Recomputation | None:
        if not all(self._can_leave_blocks(statement, chosen, anchor) for statement in chosen):
            return None
        chosen = list({execution.node: execution for execution in chosen}.values())
        if len(chosen) > _MOST_STATEMENTS or not all(
            self._can_repeat(e, chosen, anchor) for e in chosen
        ):
            return None
        inner = self._inner_edits(chosen)
        if inner is None:
            return None
        inside, outside = inner
        moved = readers.movable(self.trace, chosen, anchor, self.into)
        repeated = (e for e in chosen if self.into is not None or e not in moved)
        if any(obstacles.draws_a_batch(self.trace, execution) for execution in repeated):
            return None
        if any(
            e.frame is not anchor.frame and obstacles.draws_for_good(self.trace, e) for e in chosen
        ):
            return None
        for old, new in readers.new_names(self.trace, chosen, moved, users, anchor, self.into):
            inside += [Replace(span, new) for span in old if _within(span, chosen)]
            outside += [Replace(span, new) for span in old if not _within(span, chosen)]
        carried = tuple(
            Carried(
                span := st.span_at(execution),
                copy=execution not in moved,
                edits=tuple(edit for edit in inside if span.contains(edit.at)),
                under=st.span_at(block)
                if (block := self._needed_context(execution, anchor))
                else None,
            )
            for execution in chosen
        )
        what = _result_of(chosen[-1])
        edits = (Relocate(st.span_at(anchor), "before", carried), *outside)
        return Recomputation(
            edits, what, len(moved) == len(chosen), self._is_lean(set(chosen) - set(moved))
        )

    def _is_lean(self, copied: set[Execution]) -> bool:
        blocks = [execution for execution in copied if hasattr(execution.node, "body")]
        return not any(
            node.layers and node not in self.backward.reach and block.spans(node.term.time)
            for block in blocks
            for node in self.trace.nodes
        )

    def _can_leave_blocks(
        self, statement: Execution, chosen: list[Execution], anchor: Execution
    ) -> bool:
        """Out of its loop or branch, a statement runs once and always. That is right only if
        its last run alone counts, and the block holds an update and so cannot go along."""
        shared = {execution.node for execution in anchor.nesting()}
        for block in list(statement.nesting())[1:]:
            if block.node in shared or not isinstance(block.node, (ast.If, ast.For, ast.While)):
                continue
            runs = [other for other in chosen if block.spans(other.start)]
            is_one_way = len({other.trip for other in runs}) == 1
            is_one_way &= len({id(st.block_of(other)) for other in runs}) == 1
            builds_on_older = any(
                st.label_of(binding) in map(st.label_of, statement.writes)
                for _, binding in statement.reads
                if binding.time < block.start
            )
            if not is_one_way or builds_on_older or not self._trains(block):
                return False
        return True

    def _trains(self, statement: Execution) -> bool:
        trace = self.trace
        events = [backward.term for backward in trace.backwards if not backward.is_query]
        events += [
            *(step.term for step in trace.gradient_uses),
            *(clear.term for clear in trace.clears),
        ]
        return any(statement.spans(term.time) for term in events)

    def _can_repeat(self, statement: Execution, chosen: list[Execution], anchor: Execution) -> bool:
        trace = self.trace
        if not isinstance(statement.node, _CARRIABLE) or statement.spans(anchor.start):
            return False
        if statement.frame is not anchor.frame and not self._means_the_same(statement, anchor):
            return False
        if obstacles.is_in_the_way(trace, statement, chosen, anchor):
            return False
        whole = self._needed_context(statement, anchor) or statement
        if trace.casting_at(whole.start) != trace.casting_at(anchor.start):
            return False
        jumps = (ast.Return, ast.Break, ast.Continue)
        if any(isinstance(inner, jumps) for inner in syntax.statements_in([statement.node])):
            return False
        return not self._trains(statement) and not any(
            statement.spans(time) and not any(other.spans(born) for other in chosen)
            for time, born in trace.side_effects
        )

    def _needed_context(self, statement: Execution, anchor: Execution) -> Execution | None:
        """The `with` block round it, if that sets another precision than the anchor has."""
        block, casting_at = statement.outer, self.trace.casting_at
        if block is None or not isinstance(block.node, ast.With) or block.frame is not anchor.frame:
            return None
        return block if casting_at(statement.start) != casting_at(anchor.start) else None

    def _means_the_same(self, statement: Execution, anchor: Execution) -> bool:
        """In another function, its names may be that function's own."""
        names = {node.id for node in syntax.walk(statement.node) if isinstance(node, ast.Name)}
        own = _local_names(st.scope_node(anchor.frame)) if anchor.frame.function else set()
        if receiver_of(anchor.frame) is receiver_of(statement.frame) is not None:
            own -= {"self"}
        return names.isdisjoint(own)

    def _inner_edits(self, chosen: list[Execution]) -> tuple[list[InlineEdit], list[Edit]] | None:
        """Attach or detach the inputs as this loss needs: in what arrives, and in what stays."""
        inside: list[InlineEdit] = []
        for cut in self.reattach:
            undone = rejoining.undo(cut)
            if undone is not None and _within(undone.at, chosen):
                inside.append(undone)
        inner_links = [link for link in self.links if link[0] in self.renewed]
        outer_links = [link for link in self.links if link[0] not in self.renewed]
        outside: list[Edit] = []
        for links, within in (
            (inner_links, lambda port: _within(port.span, chosen)),
            (outer_links, None),
        ):
            if links:
                cutter = cuts.Cutter(self.trace, self.backward, by_anyone=False, within=within)
                plan = cutter.plan(links, cuts.Style.AT_USE)
                if plan is None and not self.diagnosis.outdated:
                    return None
                (outside if within is None else inside).extend(plan.edits if plan else ())
        return inside, outside


def _distinct(executions: Sequence[Execution | None]) -> list[Execution]:
    return [execution for execution in dict.fromkeys(executions) if execution is not None]


def _result_of(statement: Execution) -> str:
    node = statement.node
    while isinstance(node, ast.With):
        node = node.body[-1]
    match node:
        case ast.Assign([ast.Tuple(targets)]) | ast.Assign(targets):
            return ", ".join(map(ast.unparse, targets))
        case ast.AugAssign(target) | ast.AnnAssign(target):
            return ast.unparse(target)
    return statement.frame.file.text_of(node)


def _local_names(function: ast.AST) -> set[str]:
    found, outer = set[str](), set[str]()
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            found.add(node.arg)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer.update(node.names)
    return found - outer


def _reads_locals(makers: Sequence[Execution], frame: Frame) -> bool:
    names = {name for maker in makers for name in syntax.loaded_names(maker.node)}
    names -= {st.label_of(binding) for maker in makers for binding in maker.writes}
    return any(name in frame.scope.cells for name in names - {"self"})


def _uses_only_fields(statement: Execution) -> bool:
    sets_local = any(binding.owner is None for binding in statement.writes)
    is_simple = isinstance(statement.node, ast.Assign | ast.AnnAssign)
    return is_simple and not sets_local and not _reads_locals([statement], statement.frame)


def _is_read_above(makers: Sequence[Execution], anchor: Execution) -> bool:
    """An assignment makes a name local to the whole function, so that earlier reads would fail."""
    names = {st.label_of(binding) for maker in makers for binding in maker.writes}
    body = getattr(st.scope_node(anchor.frame), "body", None)
    return (
        not isinstance(body, list)
        or anchor.node not in body
        or any(
            names & syntax.loaded_names(statement) for statement in body[: body.index(anchor.node)]
        )
    )


def _within(span: Span, statements: Sequence[Execution]) -> bool:
    return any(st.span_at(statement).contains(span) for statement in statements)


def _beside(maker: Execution, anchor: Execution) -> Execution:
    """The outermost statement that holds the maker but not the anchor."""
    shared = {execution.node for execution in anchor.nesting()}
    return [
        execution
        for execution in maker.nesting()
        if execution.node not in shared or execution is maker
    ][-1]


def _is_whole(chosen: list[Execution], makers: list[Execution]) -> bool:
    """Whether these are `with` blocks that hold nothing but makers, so their context goes along."""
    nodes = {maker.node for maker in makers}
    blocks = [execution.node for execution in chosen if isinstance(execution.node, ast.With)]
    return bool(blocks) and all(set(block.body) <= nodes for block in blocks)
