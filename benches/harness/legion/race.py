"""Times both programs on one log, and checks that their task statistics agree."""

from collections.abc import Iterator
from pathlib import Path

from harness import inputs
from harness.common import BenchError, log
from harness.formats.section import Section
from harness.legion import statistics
from harness.ours import Tracewell
from harness.process import Usage, run
from harness.targets import Verdict, megabytes, seconds

OBJECTS = 1_500_000

_PEER = "legion_prof statistics"
_STATISTICS = "tracewell as legion_prof statistics"
_LOAD = "tracewell info"
_MEASURES = {_STATISTICS: "Statistics", _LOAD: "Load, ready to draw"}
_SPEED = 5
_MEMORY = 3
_SPEED_TARGET = f"{_SPEED}x the speed"
_MEMORY_TARGET = f"at most 1/{_MEMORY} of the memory"


def measure(trace: Path, us: Tracewell, peer: Path, repeats: int) -> Section:
    section = Section("Legion")
    race = _Race(trace, us, peer)
    # The tools take turns, so that a change in the machine's load affects all of them.
    for repeat in range(repeats):
        log(f"Legion, round {repeat + 1} of {repeats}")
        inputs.warm(trace)
        section.add(_PEER, race.theirs())
        section.time(_STATISTICS, race.ours)
        section.time(_LOAD, race.load)

    section.inputs = (
        f"Input: `{trace.name}`; {megabytes(trace.stat().st_size)}, {race.objects:,} objects, "
        f"{race.invocations():,} tasks of {len(race.tasks)} variants."
    )
    if race.objects < OBJECTS:
        section.inputs += f" **The targets are meant for {OBJECTS:,} objects or more.**"
    if _STATISTICS not in section.failures:
        section.inputs += (
            " Both programs give the same invocations, total time and running time for each."
        )
    theirs = section.median(_PEER)
    assert theirs is not None
    for task, name in _MEASURES.items():
        if ours := section.median(task):
            section.verdicts.extend(_judge(name, ours, theirs))
        else:
            section.add_failed(f"{name}: time", _SPEED_TARGET)
            section.add_failed(f"{name}: memory", _MEMORY_TARGET)
    return section


class _Race:
    """The peer runs first, and each of our runs is checked against its answer."""

    def __init__(self, trace: Path, us: Tracewell, peer: Path) -> None:
        self._trace = trace
        self._us = us
        self._peer = peer
        self.objects = 0
        self.tasks: list[statistics.Entry] = []

    def invocations(self) -> int:
        return sum(task.invocations for task in self.tasks)

    def theirs(self) -> Usage:
        done = run([self._peer, "statistics", self._trace], self._us.limits)
        self.objects = statistics.objects(done.stdout)
        self.tasks = statistics.parse(done.stdout)
        return done.usage

    def ours(self) -> Usage:
        command = (self._us.binary, "as", "legion_prof", "statistics", self._trace)
        done = run(command, self._us.limits)
        statistics.verify(statistics.parse(done.stdout), self.tasks)
        return done.usage

    def load(self) -> Usage:
        usage, info = self._us.info(self._trace)
        if not info.complete:
            raise BenchError("info reports a loss")
        if (slices := info.counts.slices) < self.invocations():
            raise BenchError(f"info reports {slices:,} slices for {self.invocations():,} tasks")
        return usage


def _judge(name: str, ours: Usage, theirs: Usage) -> Iterator[Verdict]:
    speed = theirs.wall_s / ours.wall_s
    against = f"{speed:.2f}x the speed of {_PEER}: {seconds(theirs.wall_s)}"
    yield Verdict(f"{name}: time", _SPEED_TARGET, seconds(ours.wall_s), against, speed >= _SPEED)
    against = f"{ours.peak_bytes / theirs.peak_bytes:.2f} of its {megabytes(theirs.peak_bytes)}"
    met = _MEMORY * ours.peak_bytes <= theirs.peak_bytes
    yield Verdict(f"{name}: memory", _MEMORY_TARGET, megabytes(ours.peak_bytes), against, met)
