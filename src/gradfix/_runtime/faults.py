"""The faults that a run shows by itself, told from its live graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gradfix._engine.options import Seen
from gradfix._rules.catalog import RULES
from gradfix._rules.errors import causes_of
from gradfix._rules.model import Report, Rule
from gradfix._runtime.observation import Places
from gradfix._runtime.report import first_sentence
from gradfix._runtime.run import Ending, Failure, Run
from gradfix._source.span import Span

_RULES = {rule.code: rule for rule in RULES}
_DAMAGES = {
    "freed": (
        "GF203",
        "this backward pass needs a graph that an earlier one has freed",
        "this backward pass frees it",
        "Detach the value if only one of the passes is to train what made it. Otherwise compute it "
        "again or, with no step between the two, retain the graph in the first.",
    ),
    "carried": (
        "GF202",
        "this backward pass runs into a graph that it has freed on an earlier trip",
        "on an earlier trip, this frees it",
        "Detach what one trip hands to the next, or compute it again on each.",
    ),
    "stepped": (
        "GF201",
        "this backward pass needs weights that a step has changed since the forward pass",
        "this step changes the weights that it saved",
        "Compute the value after the step, or step after this backward pass.",
    ),
    "overwritten": (
        "GF204",
        "this backward pass needs a tensor that has been overwritten in place",
        "this overwrites a tensor that it saved",
        "Use the out-of-place form, or write into a clone.",
    ),
}
_Story = list[tuple[Span | None, str]]


def is_autograd_error(failure: Failure) -> bool:
    return bool(failure.story or causes_of(failure.message))


def faults(run: Run, places: Places) -> Iterator[Seen]:
    if run.failure:
        yield from _crash(run.failure, places) if is_autograd_error(run.failure) else ()
        return
    latest = {_subject(r): r for r in run.sightings if r["event"] in ("leak", "pile", "unfed")}
    for record in latest.values():
        if record["event"] == "leak":
            yield from _leak(record, places)
        elif record["event"] == "pile" and record["count"]:
            yield from _pile(record, places)
        elif record["event"] == "unfed" and record["used"]:
            yield from _unfed(record, run, places)


def _subject(record: Mapping[str, Any]) -> str:
    return repr([record.get(name) for name in ("event", "place", "own", "number")])


def _seen(rule: Rule, at: Span | None, story: _Story, **fields: Any) -> Iterator[Seen]:
    told = [(span, text) for span, text in story if span]
    if at is not None:
        report = Report(at=at, story=told, **fields)
        yield Seen(rule, report, frozenset(span[:2] for span in (at, *(s for s, _ in told))))


def _crash(failure: Failure, places: Places) -> Iterator[Seen]:
    frames = [span for frame in failure.stack if (span := places.line(frame.path, frame.line))]
    at = frames[0] if frames else None
    if failure.story:
        made, by = places.span(failure.story["made"]), places.span(failure.story["by"])
        damage = failure.story["damage"]
        code, message, harm, advice = _DAMAGES[
            "carried" if (damage, by) == ("freed", at) else damage
        ]
        rule = _RULES[code]
        story: _Story = [(made, "the graph is built here"), (by, harm), (at, "it is needed here")]
    else:
        rule, story = causes_of(failure.message)[0], [(at, "PyTorch raises here")]
        message, advice = (
            "the run fails here",
            f"`gradfix explain {rule.name}` shows the usual cause.",
        )
    raises = first_sentence(str(failure))
    for seen in _seen(
        rule, at, story, severity="error", message=message, raises=raises, advice=advice
    ):
        yield seen._replace(lines=seen.lines.union(span[:2] for span in frames))


def _leak(record: Mapping[str, Any], places: Places) -> Iterator[Seen]:
    left, own, step = (places.span(record[name]) for name in ("left", "own", "step"))
    story = [
        (left, "this leaves gradients"),
        (own, "this adds to them"),
        (step, "this applies both"),
    ]
    yield from _seen(
        _RULES["GF301"],
        own,
        story,
        severity="error",
        message="in the run, a step also applied gradients that an earlier pass had left behind",
        advice="Clear that optimizer's gradients just before this backward pass.",
    )


def _pile(record: Mapping[str, Any], places: Places) -> Iterator[Seen]:
    made, kept, back = (places.span(record[name]) for name in ("made", "kept", "place"))
    yield from _seen(
        _RULES["GF303"],
        kept or made,
        [
            (made, "the graph is built here"),
            (back, "it goes backward here"),
            (kept, "this keeps it"),
        ],
        severity="warning",
        message="in the run, the graphs of these losses piled up",
        advice="Keep `loss.detach()` or `loss.item()`, not the loss itself.",
    )


def _unfed(record: Mapping[str, Any], run: Run, places: Places) -> Iterator[Seen]:
    """A run that was cut short may have ended in a warm-up."""
    used, step = places.span(record["used"][0]), places.span(record["step"])
    own = [s for s in run.steps if s.instance == record["number"]]
    is_whole, is_sure = not any(any(s.gradients) for s in own), run.ending is Ending.FINISHED
    yield from _seen(
        _RULES["GF302"],
        used,
        [(used, "they are used here"), (step, "this step never had a gradient for them")],
        severity="error" if is_whole and is_sure else "warning",
        message="in the run, some of an optimizer's weights were used, and never got a gradient",
        advice="Let this result reach a loss, with no cut on the way; or freeze these weights.",
        assumptions=() if is_sure else ("that stays so after the steps that were run",),
    )
