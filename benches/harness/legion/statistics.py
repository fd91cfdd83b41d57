"""Reads what `legion_prof statistics` prints. `tracewell as legion_prof` prints the same."""

import re
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from harness.common import BenchError

_HEADING = re.compile(r"^ *-+\n *(\w+) Statistics\n *-+$", re.MULTILINE)
_TIME = r"(\d+\.\d+(?:e\d+)?) us"
_ENTRY = re.compile(
    rf" *(\S.*)\n +Invocations: (\d+)\n +Total time: {_TIME}\n +Running time: {_TIME}"
)


class Entry(NamedTuple):
    """Times are as printed: to the nanosecond below one second, and to four digits from there."""

    title: str
    invocations: int
    total_us: Decimal
    running_us: Decimal

    def __str__(self) -> str:
        times = f"total {self.total_us:f} us, running {self.running_us:f} us"
        return f"{self.title} ({self.invocations} invocations, {times})"


def parse(text: str, section: str = "Task") -> list[Entry]:
    """The entries under one heading: Task, Runtime or Mapper. Two may have the same title."""
    _, *parts = _HEADING.split(text)
    bodies = dict(zip(parts[::2], parts[1::2], strict=True))
    if section not in bodies:
        raise BenchError(f"the output has no {section} Statistics")
    return [_entry(block) for block in bodies[section].strip().split("\n\n") if block]


def objects(text: str) -> int:
    """The records in all the logs, by legion_prof's count."""
    return sum(map(int, re.findall(r"^Matched (\d+) objects$", text, re.MULTILINE)))


def verify(ours: list[Entry], theirs: list[Entry]) -> None:
    """Raises unless both have the same entries, in any order."""
    if not theirs:
        raise BenchError("legion_prof found nothing to compare with")
    only = {
        "tracewell": Counter(ours) - Counter(theirs),
        "legion_prof": Counter(theirs) - Counter(ours),
    }
    wrong = [
        f"only {program} has {min(entries)}"
        + (f" and {entries.total() - 1} more" if entries.total() > 1 else "")
        for program, entries in only.items()
        if entries
    ]
    if wrong:
        raise BenchError("; ".join(wrong))


def _entry(block: str) -> Entry:
    if not (match := _ENTRY.match(block)):
        raise BenchError(f"cannot read the statistics at {block.strip()[:80]!r}")
    return Entry(match[1], int(match[2]), Decimal(match[3]), Decimal(match[4]))
