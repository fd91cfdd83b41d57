"""The repeated runs of some tasks, and their failures."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from harness.common import BenchError, log
from harness.process import Usage

Name = TypeVar("Name", bound=str)


@dataclass(kw_only=True)
class Timings(Generic[Name]):
    runs: dict[Name, list[Usage]] = field(default_factory=dict)
    failures: dict[Name, str] = field(default_factory=dict)

    def add(self, task: Name, usage: Usage) -> None:
        log(f"  {task}: {usage.wall_s:.3f} s")
        self.runs.setdefault(task, []).append(usage)

    @contextmanager
    def attempt(self, task: Name) -> Iterator[None]:
        """Records a failure in the block as the task's result, and lets the run go on."""
        try:
            yield
        except BenchError as error:
            log(f"  {task} failed: {error}")
            self.failures[task] = str(error)

    def median(self, task: Name) -> Usage | None:
        if task in self.failures or task not in self.runs:
            return None
        runs = self.runs[task]
        return Usage(
            statistics.median(run.wall_s for run in runs),
            statistics.median(run.cpu_s for run in runs),
            statistics.median_high(run.peak_bytes for run in runs),
        )
