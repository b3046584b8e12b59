"""A fault as a small SVG: the networks, the loss, the way back, and where the fix cuts it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from html import escape
from typing import NamedTuple

from gradfix._report.style import Style
from gradfix._results import Diagram

_VISIBLE = Style()
_LONGEST_LABEL = 24
_CHARACTER, _PADDING, _LEAST_WIDTH, _GAP, _MARGIN = 8, 28, 124, 56, 8
_TOP, _BOX, _HEIGHT = 22, 44, 106
_FORWARD, _BACKWARD = _TOP + 13, _TOP + _BOX - 13


class _Box(NamedTuple):
    name: str
    kind: str
    captions: list[str]


def draw_flow(flow: Diagram, *, is_waste: bool) -> str:
    flow = _joined(flow)
    boxes, cut = _chain(flow, "needless work" if is_waste else "graph freed or stale")
    shapes: list[str] = []
    left = _MARGIN
    for index, box in enumerate(boxes):
        label = _shortened(box.name)
        width = max(_LEAST_WIDTH, _VISIBLE.width(label) * _CHARACTER + _PADDING)
        shapes += _box(box, label, left, width)
        left += width
        if index < len(boxes) - 1:
            shapes += _link(left, is_cut=index == cut)
            left += _GAP
    width = left + _MARGIN
    return (
        f'<svg role="img" aria-label="{escape(_VISIBLE(_in_words(flow)))}" width="{width}" '
        f'viewBox="0 0 {width} {_HEIGHT}">{"".join(shapes)}</svg>'
    )


def _joined(flow: Diagram) -> Diagram:
    """Alternatives share one box."""
    names = {name: " or ".join(group) for group in flow.alternatives for name in group}

    def renamed(networks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names.get(name, name) for name in networks))

    return replace(
        flow,
        networks=renamed(flow.networks),
        trains=renamed(flow.trains),
        broken=renamed(flow.broken),
        cut_after=flow.cut_after and names.get(flow.cut_after, flow.cut_after),
    )


def _chain(flow: Diagram, harm: str) -> tuple[list[_Box], int | None]:
    """The boxes from left to right, and the index of the one behind which the fix cuts."""
    loss = _Box(flow.loss, "loss", ["the loss"])
    if flow.cut_after is not None and flow.cut_after in flow.trains:
        # The loss goes on training this network, so the cut parts one pass from the next.
        earlier = _Box(flow.cut_after, "broken", ["an earlier pass", harm])
        sound = replace(flow, broken=())
        return [earlier, *(_network(name, sound, harm) for name in flow.networks), loss], 0
    cut = flow.networks.index(flow.cut_after) if flow.cut_after in flow.networks else None
    return [*(_network(name, flow, harm) for name in flow.networks), loss], cut


def _network(name: str, flow: Diagram, harm: str) -> _Box:
    is_trained, is_broken = name in flow.trains, name in flow.broken
    captions = ["trained by this loss" if is_trained else "not trained by it"]
    if is_broken:
        captions.append(harm)
    return _Box(name, "broken" if is_broken else "trained" if is_trained else "passed", captions)


def _shortened(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"


def _box(box: _Box, label: str, left: int, width: int) -> Iterator[str]:
    middle = left + width // 2
    yield f'<g class="{box.kind}"><title>{escape(_VISIBLE(box.name))}</title>'
    yield f'<rect x="{left}" y="{_TOP}" width="{width}" height="{_BOX}" rx="8"/>'
    yield f'<text class="name" x="{middle}" y="{_TOP + 27}">{escape(_VISIBLE(label))}</text>'
    for row, caption in enumerate(box.captions):
        y = _TOP + _BOX + 17 + 15 * row
        yield f'<text class="caption-{row}" x="{middle}" y="{y}">{caption}</text>'
    yield "</g>"


def _link(left: int, *, is_cut: bool) -> Iterator[str]:
    start, end, middle = left + 5, left + _GAP - 5, left + _GAP // 2
    yield f'<path class="forward" d="M{start} {_FORWARD}H{end}m-6 -4l6 4l-6 4"/>'
    if is_cut:
        yield f'<path class="backward" d="M{end} {_BACKWARD}H{middle + 4}m6 -4l-6 4l6 4"/>'
        yield f'<path class="cut" d="M{middle} {_FORWARD + 8}V{_TOP + _BOX + 2}"/>'
        yield f'<text class="cut" x="{middle}" y="{_TOP - 8}">the fix cuts here</text>'
    else:
        yield f'<path class="backward" d="M{end} {_BACKWARD}H{start}m6 -4l-6 4l6 4"/>'


def _in_words(flow: Diagram) -> str:
    words = f"The loss {flow.loss} runs back through {', '.join(reversed(flow.networks))}."
    if flow.trains:
        words += f" It trains {', '.join(flow.trains)}."
    if flow.broken:
        words += f" The fault lies in the graph of {', '.join(flow.broken)}."
    if flow.cut_after:
        words += f" The fix cuts the graph after {flow.cut_after}."
    return words
