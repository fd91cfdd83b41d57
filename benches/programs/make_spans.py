"""Prints what `span`, `mark` and `counter` cost, idle and recording. Needs the wheel installed."""

import statistics
import tempfile
import timeit
from pathlib import Path

import tracewell

_COUNT = 200_000
_SETUP = "from contextlib import nullcontext; from tracewell import counter, mark, span"
_STATEMENTS = (
    "with nullcontext(): pass",
    "with span('a'): pass",
    "with span('a', n=1): pass",
    "mark('a')",
    "counter('a', 1)",
)


def nanoseconds(statement: str) -> float:
    runs = timeit.repeat(statement, _SETUP, number=_COUNT)
    return statistics.median(runs) / _COUNT * 1e9


if __name__ == "__main__":
    idle = list(map(nanoseconds, _STATEMENTS))
    with tempfile.TemporaryDirectory() as directory, tracewell.record(Path(directory, "spans.tw")):
        recording = list(map(nanoseconds, _STATEMENTS))
    for statement, off, on in zip(_STATEMENTS, idle, recording, strict=True):
        print(f"{statement:28}{off:8,.0f} ns idle{on:8,.0f} ns recording")
