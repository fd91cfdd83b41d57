"""The measurements of one workload."""

from dataclasses import dataclass, field
from enum import StrEnum

from harness.tiles import FirstScreen, TileTimes
from harness.timings import Timings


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
class Results(Timings[Task]):
    workload: str
    origin: str
    small_bytes: int
    large_bytes: int
    gzipped_bytes: int
    slices: dict[Task, int] = field(default_factory=dict)
    # For each task whose answer was compared with our query's: how it differs, if it does.
    differences: dict[Task, str | None] = field(default_factory=dict)
    tiles: TileTimes | None = None
    first_screen: FirstScreen | None = None

    def sound(self) -> bool:
        """Whether all of our own tasks ran, and gave the answer that the exact peers gave.

        Perfetto is not compared, since it drops slices that overlap without nesting.
        """
        failed = self.failures.keys() - {Task.SIMDJSON, Task.PERFETTO, Task.DUCKDB}
        differing = {task for task, how in self.differences.items() if how} - {Task.PERFETTO}
        return not failed and not differing
