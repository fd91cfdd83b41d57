"""What was measured on one workload."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum

from harness.common import BenchError, log
from harness.process import Usage
from harness.tiles import FirstScreen, TileTimes


class Task(StrEnum):
    LOAD = "tracewell load"
    LOAD_SMALL = "tracewell load, a tenth of the events"
    LOAD_GZIP = "tracewell load, gzipped"
    INFLATE = "inflating alone"
    QUERY = "tracewell count and sum"
    TILES = "tracewell tiles"
    SIMDJSON = "simdjson"
    PERFETTO = "Perfetto (WebAssembly build) load"
    PERFETTO_QUERY = "Perfetto (WebAssembly build) count and sum"
    DUCKDB = "DuckDB (on a bare-array copy)"


@dataclass
class Results:
    workload: str
    origin: str
    small_bytes: int
    large_bytes: int
    gzipped_bytes: int
    runs: dict[Task, list[Usage]] = field(default_factory=dict)
    failures: dict[Task, str] = field(default_factory=dict)
    slices: dict[Task, int] = field(default_factory=dict)
    # For each task whose answer was compared with our query's: how it differs, if it does.
    differences: dict[Task, str | None] = field(default_factory=dict)
    tiles: TileTimes | None = None
    first_screen: FirstScreen | None = None

    def add(self, task: Task, usage: Usage) -> None:
        log(f"  {task}: {usage.wall_s:.3f} s")
        self.runs.setdefault(task, []).append(usage)

    @contextmanager
    def attempt(self, task: Task) -> Iterator[None]:
        """Records a failure in the block as the task's result, and lets the run go on."""
        try:
            yield
        except BenchError as error:
            log(f"  {task} failed: {error}")
            self.failures[task] = str(error)

    def median(self, task: Task) -> Usage | None:
        if task in self.failures or task not in self.runs:
            return None
        runs = self.runs[task]
        return Usage(
            statistics.median(run.wall_s for run in runs),
            statistics.median(run.cpu_s for run in runs),
            statistics.median_high(run.peak_bytes for run in runs),
        )

    def sound(self) -> bool:
        """Whether all of our own tasks ran, and gave the answer that the exact peers gave.

        Perfetto has no vote, since it drops slices that overlap without nesting.
        """
        failed = self.failures.keys() - {Task.SIMDJSON, Task.PERFETTO, Task.DUCKDB}
        differing = {task for task, how in self.differences.items() if how} - {Task.PERFETTO}
        return not failed and not differing
