"""Unrelated programs in one file are each fixed as they would be alone."""

from importlib.util import decode_source
from pathlib import Path
from textwrap import indent

import pytest

import gradfix

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
GROUP = 3
# The first three cannot stand in a function. A hook on an unknown module makes the whole file wary.
NOT_SELF_CONTAINED = ("import *", "__future__", "global ", "hook")


def as_functions():
    for number, before in enumerate(sorted(CASES.glob("*/before"))):
        text = decode_source((before / "train.py").read_bytes())
        is_faulty = (before.parent / "after").is_dir()
        is_alone = len(list(before.rglob("*.py"))) == 1
        if is_faulty and is_alone and not any(words in text for words in NOT_SELF_CONTAINED):
            yield before.parent.name, f"def run_{number}():\n{indent(text.strip(), '    ')}\n\n\n"


FUNCTIONS = dict(as_functions())
NAMES = list(FUNCTIONS)
GROUPS = [NAMES[start : start + GROUP] for start in range(0, len(NAMES), GROUP)]


def fixed(source, unsafe_fixes):
    changes = gradfix.check_source(source, unsafe_fixes=unsafe_fixes).changes
    return changes[0].after.decode() if changes else source


@pytest.mark.parametrize("unsafe_fixes", [False, True], ids=["safe", "unsafe"])
@pytest.mark.parametrize("names", GROUPS, ids=lambda names: names[0])
def test_neighbours_do_not_change_a_repair(names, unsafe_fixes):
    parts = [FUNCTIONS[name] for name in names]
    together = fixed("".join(parts), unsafe_fixes)
    assert together != "".join(parts) or not unsafe_fixes
    assert together == "".join(fixed(part, unsafe_fixes) for part in parts)
