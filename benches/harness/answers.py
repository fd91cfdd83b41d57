"""Compares the programs' results, so that a fast but wrong one is noticed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

SQL = "select name, count(*), sum(dur) from slice group by name"


class Total(NamedTuple):
    slices: int
    nanoseconds: int


Totals = dict[str, Total]

_NOTHING = Total(0, 0)


def from_rows(rows: Iterable[Sequence[Any]]) -> Totals:
    """Adds up rows of name, count and time. Perfetto v52 gives some names on several rows."""
    totals: Totals = {}
    for name, slices, nanoseconds in rows:
        before = totals.get(name, _NOTHING)
        totals[name] = Total(before.slices + slices, before.nanoseconds + nanoseconds)
    return totals


def count(totals: Totals) -> int:
    return sum(total.slices for total in totals.values())


def difference(ours: Totals, theirs: Totals) -> str | None:
    """Describes any difference beyond rounding, which is one nanosecond for each slice."""
    names = sorted(ours.keys() | theirs.keys(), key=str)
    pairs = ((name, ours.get(name, _NOTHING), theirs.get(name, _NOTHING)) for name in names)
    wrong = [
        (name, a, b)
        for name, a, b in pairs
        if a.slices != b.slices or abs(a.nanoseconds - b.nanoseconds) > a.slices
    ]
    if not wrong:
        return None
    name, a, b = wrong[0]
    return (
        f"{count(theirs):,} slices to our {count(ours):,}, and {len(wrong)} of {len(names)} names "
        f"differ; for `{name!s:.80}` it has {b.slices:,} in {b.nanoseconds:,} ns "
        f"and we have {a.slices:,} in {a.nanoseconds:,} ns"
    )
