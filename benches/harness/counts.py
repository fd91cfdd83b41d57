"""Compares what `tracewell info` counts with what a file is known to hold."""

from typing import NamedTuple

from harness.common import BenchError


class Counts(NamedTuple):
    slices: int
    samples: int
    counters: int
    flows: int

    def events(self) -> int:
        return self.slices + self.samples + self.counters


class Info(NamedTuple):
    counts: Counts
    complete: bool
    ranks: list[int | None]

    def verify(self, expected: Counts) -> None:
        """Raises unless the counts agree. A reader may infer more flows than the file states."""
        wrong = [
            f"{got:,} {name} instead of {want:,}"
            for name, got, want in zip(Counts._fields, self.counts, expected, strict=True)
            if got < want or (got > want and name != "flows")
        ]
        if not self.complete:
            wrong.append("a loss")
        if wrong:
            raise BenchError(f"info reports {', '.join(wrong)}")
