"""Runs `keep_busy.py` alone and under each sampler."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.common import PROGRAMS, BenchError
from harness.ours import Tracewell
from harness.process import Child, Command, run
from harness.record import counting

OURS = "tracewell"
THEIRS = "py-spy"
RATE = 100
# Each tool's options for each way of sampling.
MODES = {
    "non-blocking": {OURS: ["--nonblocking"], THEIRS: ["--nonblocking"]},
    "blocking": {OURS: ["--blocking"], THEIRS: []},
    "native": {OURS: ["--native"], THEIRS: ["--native"]},
}

_PROGRAM = PROGRAMS / "keep_busy.py"


class Effort(NamedTuple):
    cpu_s: float
    samples: int


@dataclass(frozen=True)
class Samplers:
    us: Tracewell
    python: Path
    directory: Path

    def unrecorded_speed(self, seconds: float) -> float:
        return self._speed([], seconds)

    def recorded_speed(self, seconds: float) -> float:
        """Under `tracewell record` with no option."""
        trace = self.directory / "samples.tw"
        speed = self._speed([self.us.binary, "record", "-o", trace, "--"], seconds)
        verify(OURS, counting.our_samples(self.us, trace), seconds)
        trace.unlink()
        return speed

    @contextmanager
    def busy_program(self) -> Iterator[int]:
        """Returns the pid of a program that computes until the block ends."""
        with Child([self.python, _PROGRAM, "inf"], self.us.limits) as child:
            if not (pid := child.stdout.readline()):
                raise child.failure("printed no pid")
            yield int(pid)

    def attach(self, tool: str, mode: str, pid: int, seconds: int) -> Effort:
        """The program is not the sampler's child, so the CPU time is the sampler's alone."""
        trace = self.directory / ("samples.tw" if tool == OURS else "samples.txt")
        command: Command
        if tool == OURS:
            command = [self.us.binary, "record", "--duration", f"{seconds}s"]
        else:
            py_spy = self.python.with_name("py-spy")
            command = [py_spy, "record", "--duration", str(seconds), "--format", "raw"]
        options = ["--pid", str(pid), "--rate", str(RATE), *MODES[mode][tool]]
        usage = run([*command, *options, "-o", trace], self.us.limits).usage
        samples = (
            counting.our_samples(self.us, trace) if tool == OURS else counting.folded_samples(trace)
        )
        trace.unlink()
        verify(tool, samples, seconds)
        return Effort(usage.cpu_s, samples)

    def _speed(self, recorder: Command, seconds: float) -> float:
        done = run([*recorder, self.python, _PROGRAM, str(seconds)], self.us.limits)
        return float(done.stdout.split()[-1])


def verify(tool: str, samples: int, seconds: float) -> None:
    """A sampler that takes too few would look cheap. Attaching takes part of a short run."""
    if samples < RATE * seconds / 4:
        raise BenchError(f"{tool} took only {samples} samples in {seconds:g} s at {RATE} Hz")
