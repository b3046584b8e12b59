"""Pairs the units of two versions of a file.

By edit distance, since difflib's longest match pairs the wrong lines when several read alike.
"""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._runtime.units import Unit

_SLACK = 32  # how far a pair may lie off the diagonal, beyond the difference in length
_FAR = 1 << 30


def align(old: Sequence[Unit], new: Sequence[Unit]) -> dict[int, int]:
    """From indices in `old` to indices in `new`, for the units that were kept or edited."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if _cost(old[i], new[i])), shorter)
    tail = next((i for i in range(shorter - head) if _cost(old[~i], new[~i])), shorter - head)
    middle = _cheapest(old[head : len(old) - tail], new[head : len(new) - tail])
    return {
        **{i: i for i in range(head)},
        **{head + i: head + j for i, j in middle.items()},
        **{len(old) - i: len(new) - i for i in range(1, tail + 1)},
    }


def _cost(old: Unit, new: Unit) -> int:
    return _FAR if old.shape != new.shape else int(old.text != new.text)


def _cheapest(old: Sequence[Unit], new: Sequence[Unit]) -> dict[int, int]:
    band = abs(len(old) - len(new)) + _SLACK
    rows = [{j: j for j in range(min(len(new), band) + 1)}]
    for i, unit in enumerate(old, 1):
        above, row = rows[-1], {0: i}
        for j in range(max(1, i - band), min(len(new), i + band) + 1):
            paired = above.get(j - 1, _FAR) + _cost(unit, new[j - 1])
            row[j] = min(paired, above.get(j, _FAR) + 1, row.get(j - 1, _FAR) + 1)
        rows.append(row)
    pairs, i, j = {}, len(old), len(new)
    while i and j:
        if rows[i][j] == rows[i - 1].get(j - 1, _FAR) + _cost(old[i - 1], new[j - 1]):
            i, j = i - 1, j - 1
            pairs[i] = j
        elif rows[i][j] == rows[i - 1].get(j, _FAR) + 1:
            i -= 1
        else:
            j -= 1
    return pairs
