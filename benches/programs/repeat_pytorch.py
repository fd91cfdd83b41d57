"""Makes a long PyTorch trace from a short one.

Usage: repeat_pytorch.py SEED.json[.gz] OUT.json COPIES

The seed's text is copied byte for byte, so that key order and whitespace stay Kineto's. Only
numbers change: each copy comes later in time than the one before, with ids and steps of its own.
Metadata events, which a real trace has once, are written with the last copy alone.
"""

import gzip
import json
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_EVENTS_START = re.compile(r'"traceEvents"\s*:\s*\[')
_SEPARATOR = re.compile(r"\s*,?\s*")
# Times shift by whole microseconds, so their decimals stay as written. An id of 0 means "none".
_NUMBER = re.compile(
    r'"ts":\s*(?P<time>\d+)'
    r'|"(?:id|correlation|External id|Python id|Python parent id)":\s*(?P<id>[1-9]\d*)'
    r'|"ProfilerStep#(?P<step>\d+)'
)
_PAUSE_US = 1000


def repeat(seed: str, copies: int) -> Iterator[str]:
    """The pieces of a trace that holds the events of `seed` `copies` times."""
    start = _EVENTS_START.search(seed)
    if start is None:
        raise ValueError("not a PyTorch trace: it has no traceEvents")
    events = list(_events(seed, start.end()))
    if not events:
        raise ValueError("the trace has no events")

    whole = _Template("".join(text for text, _ in events))
    work = _Template("".join(text + "," for text in _without_metadata(events)))
    timed = [event for _, event in events if "ts" in event]
    span = max(e["ts"] + e.get("dur", 0) for e in timed) - min(e["ts"] for e in timed)
    strides = {
        "time": math.ceil(span) + _PAUSE_US,
        "id": whole.spread("id"),
        "step": whole.spread("step"),
    }

    yield seed[: start.end()]
    for copy in range(copies):
        template = whole if copy == copies - 1 else work
        yield template.shifted({kind: copy * stride for kind, stride in strides.items()})
    yield seed[start.end() + sum(len(text) for text, _ in events) :]


def _events(seed: str, at: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each event of the array that opens before `at`, and its text with the separator before it."""
    decoder = json.JSONDecoder(strict=False)
    while (gap := _SEPARATOR.match(seed, at)) and seed.startswith("{", gap.end()):
        event, end = decoder.raw_decode(seed, gap.end())
        yield seed[at:end], event
        at = end


def _without_metadata(events: list[tuple[str, dict[str, Any]]]) -> Iterator[str]:
    return (text.removeprefix(",") for text, event in events if event.get("ph") != "M")


class _Template:
    """Text, cut at the numbers that differ between copies."""

    def __init__(self, text: str) -> None:
        self._parts: list[tuple[str, str, int]] = []
        at = 0
        for match in _NUMBER.finditer(text):
            kind = str(match.lastgroup)
            self._parts.append((text[at : match.start(kind)], kind, int(match[kind])))
            at = match.end()
        self._tail = text[at:]

    def spread(self, kind: str) -> int:
        """The least shift that takes every number of this kind past all of them."""
        values = [value for _, its_kind, value in self._parts if its_kind == kind]
        return max(values) - min(values) + 1 if values else 0

    def shifted(self, shifts: dict[str, int]) -> str:
        parts = (f"{before}{value + shifts[kind]}" for before, kind, value in self._parts)
        return "".join(parts) + self._tail


def main(seed: str, out: str, copies: str) -> None:
    data = Path(seed).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    # Latin-1 takes every byte there and back unchanged.
    with Path(out).open("w", encoding="latin-1", newline="") as file:
        file.writelines(repeat(data.decode("latin-1"), int(copies)))


if __name__ == "__main__":
    main(*sys.argv[1:])
