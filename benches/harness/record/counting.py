"""Counts the calls and samples in what each tool wrote."""

import json
import mmap
import re
from pathlib import Path
from typing import NamedTuple

from harness.common import BenchError
from harness.ours import Tracewell
from harness.process import run


class Calls(NamedTuple):
    """The numbers of calls to the two functions of `make_calls.py`."""

    python: int
    c: int


def our_calls(us: Tracewell, trace: Path) -> Calls:
    counts = (
        f"count(*) filter (where name = '{name}') as {column}"
        for column, name in zip(Calls._fields, ("leaf", "math.fabs"), strict=True)
    )
    return Calls(*_row(us, trace, f"select {', '.join(counts)} from slice where not unfinished"))


def viztracer_calls(trace: Path) -> Calls:
    """Searches the text, since parsing millions of events would take gigabytes."""
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        patterns = (rb'"name": ?"leaf \(', rb'"name": ?"math\.fabs"')
        return Calls(*(sum(1 for _ in re.finditer(pattern, text)) for pattern in patterns))


def verify(tool: str, found: Calls, made: Calls) -> None:
    if found != made:
        raise BenchError(
            f"{tool}'s file holds {found.python:,} of {made.python:,} Python calls "
            f"and {found.c:,} of {made.c:,} C calls"
        )


def our_samples(us: Tracewell, trace: Path) -> int:
    return _row(us, trace, "select count(*) from sample")[0]


def folded_samples(trace: Path) -> int:
    return sum(int(line.rpartition(" ")[2]) for line in trace.read_text().splitlines())


def _row(us: Tracewell, trace: Path, sql: str) -> list[int]:
    done = run([us.binary, "query", trace, "--sql", sql, "--format", "json"], us.limits)
    return list(json.loads(done.stdout)[0].values())
