"""Figures that were measured several times, their verdicts, and their Markdown."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from harness import report
from harness.common import log
from harness.targets import Verdict


@dataclass
class Series:
    name: str
    show: Callable[[float], str]
    values: list[float] = field(default_factory=list)

    def add(self, value: float) -> None:
        log(f"  {self.name}: {self.show(value)}")
        self.values.append(value)

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __str__(self) -> str:
        return self.show(self.median)

    def row(self) -> tuple[str, ...]:
        spread = f"{self.show(min(self.values))} to {self.show(max(self.values))}"
        return self.name, str(len(self.values)), str(self), spread


@dataclass
class Figures:
    # Markdown that says what was run.
    method: str
    series: list[Series]
    verdicts: list[Verdict]

    def markdown(self) -> str:
        runs = report.table(("Figure", "Runs", "Median", "Range"), map(Series.row, self.series))
        return "\n\n".join((self.method, report.verdict_table(self.verdicts), runs))


def share_of_peer(
    measure: str, ours: Series, theirs: Series, peer: str, most: float | None
) -> Verdict:
    """Judges whether our figure is at most the share `most` of the peer's."""
    target = "none" if most is None else f"at most {most:g} of {peer}'s"
    if min(ours.median, theirs.median) <= 0:
        return Verdict(measure, target, str(ours), f"{peer}: {theirs}; lost in the noise", None)
    share = ours.median / theirs.median
    met = None if most is None else share <= most
    return Verdict(measure, target, str(ours), f"{share:.2f} of {peer}'s {theirs}", met)
