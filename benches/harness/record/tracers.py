"""Runs `make_calls.py` alone and under each tracer, and checks that no call went unrecorded."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from harness.common import PROGRAMS, BenchError
from harness.ours import Tracewell
from harness.process import Command, run
from harness.record import counting
from harness.record.counting import Calls

OURS = "tracewell"
THEIRS = "VizTracer"

_PROGRAM = PROGRAMS / "make_calls.py"
# Extra room for the program's imports, so that VizTracer's ring buffer never wraps.
_SPARE_ENTRIES = 100_000


@dataclass(frozen=True)
class Outcome:
    python_s: float
    c_s: float
    peak_bytes: int
    # From the program's last statement until the command had exited.
    shutdown_s: float
    file_bytes: int


@dataclass(frozen=True)
class Tracers:
    us: Tracewell
    python: Path
    directory: Path

    def unrecorded(self, calls: Calls) -> Outcome:
        return self._run([self.python], calls, None)

    def recorded(self, tool: str, calls: Calls) -> Outcome:
        command: Command
        trace = self.directory / ("calls.tw" if tool == OURS else "calls.json")
        if tool == OURS:
            command = [self.us.binary, "record", "--calls", "-o", trace, "--", self.python]
        else:
            entries = ["--tracer_entries", str(sum(calls) + _SPARE_ENTRIES)]
            command = [self.python, "-m", "viztracer", "--quiet", *entries, "-o", trace, "--"]
        outcome = self._run(command, calls, trace)
        found = (
            counting.our_calls(self.us, trace) if tool == OURS else counting.viztracer_calls(trace)
        )
        # If the file stayed, it would be written to disk during the next run.
        trace.unlink()
        counting.verify(tool, found, calls)
        return outcome

    def _run(self, command: Command, calls: Calls, trace: Path | None) -> Outcome:
        done = run([*command, _PROGRAM, *map(str, calls)], self.us.limits)
        exited = time.monotonic()
        try:
            said = json.loads(done.stdout)
            size = trace.stat().st_size if trace else 0
        except (ValueError, OSError) as error:
            raise BenchError(f"{Path(command[0]).name} left no result: {error}") from error
        shutdown_s = exited - said["ended"]
        return Outcome(said["python_s"], said["c_s"], said["peak_bytes"], shutdown_s, size)
