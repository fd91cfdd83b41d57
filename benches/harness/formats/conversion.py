"""`convert` and `stats` on a large Chrome trace, and loading what `convert` wrote."""

import re
import tempfile
from functools import partial
from pathlib import Path

from harness import inputs
from harness.common import MB, WORK, BenchError, log
from harness.counts import Counts
from harness.formats.section import Section
from harness.ours import Tracewell
from harness.process import Usage
from harness.targets import Verdict, megabytes, seconds

_LOAD = "Load the JSON"
_PARQUET = "Convert to Parquet"
_REOPEN = "Load the Parquet"
_CHROME = "Convert to Chrome JSON"
_STATS = "Statistics"
_CUT = "Cut out one step, gzipped"


def measure(workload: inputs.Workload, us: Tracewell, repeats: int, *, cut: bool) -> Section:
    section = Section(f"Converting: {workload.name}")
    size = workload.large.stat().st_size
    section.inputs = (
        f"Input: {workload.origin}; {megabytes(size)}. Every time includes reading its input."
    )
    with tempfile.TemporaryDirectory(prefix="converted-", dir=WORK) as directory:
        tasks = _Tasks(us, workload.large, Path(directory))
        for repeat in range(repeats):
            log(f"{workload.name}, round {repeat + 1} of {repeats}")
            section.time(_LOAD, tasks.load)
            section.time(_PARQUET, tasks.to_parquet)
            section.time(_REOPEN, tasks.reopen)
            section.time(_CHROME, partial(tasks.to_chrome, verify=repeat == 0))
            section.time(_STATS, partial(us.stats, workload.large))
            if cut:
                section.time(_CUT, tasks.cut)

    _judge_parquet(section, tasks.sizes, size)
    for task in (_PARQUET, _CHROME, _STATS, *([_CUT] if cut else [])):
        if usage := section.median(task):
            written = f"writes {megabytes(tasks.sizes[task])}" if task in tasks.sizes else "-"
            section.verdicts.append(Verdict(task, "none", seconds(usage.wall_s), written, None))
        else:
            section.add_failed(task, "none")
    return section


class _Tasks:
    """Loads each output again, and compares its counts with those of the JSON."""

    def __init__(self, us: Tracewell, trace: Path, directory: Path) -> None:
        self._us = us
        self._trace = trace
        self._directory = directory
        self._parquet = directory / "trace.parquet"
        self._counts: Counts | None = None
        self.sizes: dict[str, int] = {}

    def load(self) -> Usage:
        inputs.warm(self._trace)
        usage, info = self._us.info(self._trace)
        self._counts = info.counts
        return usage

    def to_parquet(self) -> Usage:
        return self._convert(_PARQUET, self._parquet)

    def reopen(self) -> Usage:
        if not self._parquet.exists():
            raise BenchError("it was not written")
        usage, info = self._us.info(self._parquet)
        info.verify(self._expected())
        return usage

    def to_chrome(self, *, verify: bool) -> Usage:
        output = self._directory / "trace.json"
        try:
            usage = self._convert(_CHROME, output)
            if verify:
                self._us.info(output)[1].verify(self._expected())
            return usage
        finally:
            # If the file stayed, it would be written back to disk during the next task.
            output.unlink(missing_ok=True)

    def cut(self) -> Usage:
        output = self._directory / "step.json.gz"
        usage = self._convert(_CUT, output, "--step", _middle_step(self._trace))
        kept, whole = self._us.info(output)[1].counts.slices, self._expected().slices
        if not 0 < kept < whole:
            raise BenchError(f"the step has {kept:,} of the trace's {whole:,} slices")
        return usage

    def _convert(self, task: str, output: Path, *options: str) -> Usage:
        usage = self._us.convert(self._trace, output, *options)
        self.sizes[task] = output.stat().st_size
        return usage

    def _expected(self) -> Counts:
        if self._counts is None:
            raise BenchError("the JSON did not load, so there is nothing to compare with")
        return self._counts


def _middle_step(trace: Path) -> str:
    with trace.open("rb") as file:
        file.seek(trace.stat().st_size // 2)
        while block := file.read(MB):
            if step := re.search(rb'"ProfilerStep#(\d+)"', block):
                return step[1].decode()
    raise BenchError("the trace's second half has no step")


def _judge_parquet(section: Section, sizes: dict[str, int], json_bytes: int) -> None:
    measure, target = "Size as Parquet", "under 1/20 of the JSON"
    if section.median(_PARQUET):
        ratio = json_bytes / sizes[_PARQUET]
        ours, against = megabytes(sizes[_PARQUET]), f"1/{ratio:.1f} of {megabytes(json_bytes)}"
        section.verdicts.append(Verdict(measure, target, ours, against, ratio > 20))
    else:
        section.add_failed(measure, target)

    target = "2x the speed"
    load, reopen = section.median(_LOAD), section.median(_REOPEN)
    if load and reopen:
        ratio = load.wall_s / reopen.wall_s
        against = f"{ratio:.2f}x the speed of the JSON: {seconds(load.wall_s)}"
        verdict = Verdict(_REOPEN, target, seconds(reopen.wall_s), against, ratio >= 2)
        section.verdicts.append(verdict)
    else:
        section.add_failed(_REOPEN, target)
