"""The calls at which a fault can show: sought in bytes first, since few files hold one."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from gradfix._interp import syntax
from gradfix._source import reserved
from gradfix._torch import spellings

_IN_BYTES = {
    b"backward": re.compile(rb"(\.\s*|manual_)backward\b|import .*\bbackward\b|^\s*backward[,(]"),
    b"grad": re.compile(rb"autograd\.grad\s*\(|import .*\bgrad\b|[\s=]grad\("),
    b"zero_grad": re.compile(rb"\.zero_grad\("),
    b"async": re.compile(rb"\.cuda\(.*async\s*="),
    b".data[0]": re.compile(rb"(?i)(loss\w*|\))\.data\[0\]"),
    b"forward": re.compile(rb"(?<!super\(\))\.\s*forward\s*\("),
    b"training_step": re.compile(rb"def training_step"),
    b"compute_loss": re.compile(rb"def compute_loss\(\s*(self,\s*model\b|$)"),
}
_ONLY_IF_CHECKED = (b"forward", b"zero_grad", b"async", b".data[0]")
_PROSE = re.compile(
    rb"""
      \#[^\r\n]*
    | '''(?:[^'\\]++|\\.|'(?!''))*+'''
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
    | '(?:[^'\\\r\n]++|\\\r\n|\\.)*+'
    | "(?:[^"\\\r\n]++|\\\r\n|\\.)*+"
    """,
    re.VERBOSE | re.DOTALL,
)
_FORWARD = re.compile(rb"def forward\(.*?(?=\n\s*def |\nclass |\Z)", re.DOTALL)
# Not a counter's `+= 1`, and not a list's `+= [x]`.
_IN_PLACE = r"[-+*/]= *(?![ \[(]|1\s)|[a-z]_\(|inplace=True|\w\[[^]\n]*[:,][^\n]*\] = "
_IN_CONSTRUCTOR = (
    r"Dropout\w*\(.*True|self\.\w+ = (?!.*Parameter).*requires_grad(=True|_\((True)?\))"
    r"|Parameter\(.*\)\.(to|cuda)\("
)
_TRAINER = re.compile(r"^\s*class \w+\([^)]*Trainer\b", re.MULTILINE)
_ALIAS = re.compile(r"\b(?:backward|grad) as (\w+)")


class Interest(NamedTuple):
    trains: bool
    calls_forward: bool


def may_hold_seed(data: bytes, *, is_checked: bool, skips_prose: bool) -> bool:
    """A file that is not being checked matters only if it may train with one that is."""
    if is_checked and b"gradfix:" in data:  # a faulty suppression is reported wherever it stands
        return True
    if is_checked and b"def forward(" in data and _may_fail_alone(data):
        return True
    words = [word for word in _IN_BYTES if is_checked or word not in _ONLY_IF_CHECKED]
    return _mentions(data, words) and (not skips_prose or _mentions(_without_prose(data), words))


def _may_fail_alone(data: bytes) -> bool:
    bodies = (body[0] for body in _FORWARD.finditer(data))
    return bool(re.search(_IN_CONSTRUCTOR.encode(), data)) or any(
        re.search(_IN_PLACE.encode(), body) for body in bodies
    )


def may_fail_alone(forward: str, whole_class: str) -> bool:
    """Whether a module may write in place to a tensor that it has made, or hide a weight."""
    return bool(re.search(_IN_PLACE, forward) or re.search(_IN_CONSTRUCTOR, whole_class))


def _mentions(data: bytes, words: list[bytes]) -> bool:
    for word in words:
        pattern, position = _IN_BYTES[word], data.find(word)
        while position >= 0:
            start, end = data.rfind(b"\n", 0, position) + 1, data.find(b"\n", position)
            if pattern.search(data[start : end if end >= 0 else None]):
                return True
            position = data.find(word, end) if end >= 0 else -1
    return False


def _without_prose(data: bytes) -> bytes:
    """Without comments and strings, but for f-strings, which hold code."""
    return _PROSE.sub(_unless_formatted, data)


def _unless_formatted(match: re.Match[bytes]) -> bytes:
    prefix = match.string[max(0, match.start() - 2) : match.start()]
    return match[0] if b"f" in prefix.lower() else b""


def differentiates_functions(data: bytes) -> bool:
    """Whether it uses tools that take a function's gradient with no backward call of their own."""
    return re.search(rb"autograd\.functional|torch\.func\b|functorch|captum", data) is not None


def backward_names(text: str) -> frozenset[str]:
    """The names under which this file may call for a backward pass."""
    has_alias = "backward as " in text or "grad as " in text
    names = spellings.BACKWARD_CALLS.union(_ALIAS.findall(text) if has_alias else ())
    has_trainer = "def compute_loss" in text and "transformers" in text and _TRAINER.search(text)
    return names | {"compute_loss"} if has_trainer else names


def pattern_for(names: frozenset[str]) -> re.Pattern[str]:
    calls = "|".join(sorted({"forward", "zero_grad", *names} - {"backward"}))
    starts = r"|\.train\(" if "compute_loss" in names else ""
    return re.compile(
        rf"backward\b|\.data\[0\]|{reserved.ASYNC}|(?:{calls})\s*\(|training_step{starts}"
    )


def interest_in(statement: ast.stmt, names: frozenset[str]) -> Interest:
    has_trainer, calls_forward = "compute_loss" in names, False
    trains = has_trainer and getattr(statement, "name", "") == "compute_loss"
    trains |= "zero_grad" in syntax.called_names(statement) and _may_lack_backward(statement)
    for node in syntax.walk(statement):
        if isinstance(node, ast.Call):
            name = syntax.last_name(node.func)
            trains |= any(keyword.arg == reserved.ASYNC for keyword in node.keywords)
            trains |= name in names or (has_trainer and _starts_trainer(node))
            calls_forward |= name == "forward" and not _is_parents_method(node)
        elif isinstance(node, ast.Subscript) and syntax.last_name(node.value) == "data":
            trains |= _IN_BYTES[b".data[0]"].search(ast.unparse(node).encode()) is not None
        elif isinstance(node, ast.Expr):
            trains |= syntax.last_name(node.value) == "backward"
    return Interest(trains, calls_forward)


def _may_lack_backward(statement: ast.stmt) -> bool:
    """A function that only clears and steps is a helper, whose caller goes backward."""
    if not isinstance(statement, syntax.FUNCTIONS):
        return True
    computes = any(isinstance(own, ast.Assign) for own in syntax.statements_in(statement.body))
    return computes and "step" in syntax.called_names(statement)


def _starts_trainer(call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute) or call.func.attr != "train":
        return False
    owner = call.func.value
    return "trainer" in syntax.last_name(getattr(owner, "func", owner)).lower()


def _is_parents_method(call: ast.Call) -> bool:
    """`super().forward(x)` and `Base.forward(self, x)`, which nobody would change."""
    if not isinstance(call.func, ast.Attribute):
        return True
    is_super = syntax.last_name(getattr(call.func.value, "func", call)) == "super"
    return is_super or (bool(call.args) and getattr(call.args[0], "id", "") in ("self", "ctx"))


def calls_backward(line: str) -> bool:
    return (
        re.search(r"(\.\s*|manual_)backward\s*\(|autograd\.grad\s*\(|def training_step", line)
        is not None
    )
