"""Measures whether loading a job of many ranks keeps every core busy."""

from functools import partial
from pathlib import Path

from harness import inputs
from harness.common import MB, BenchError, log
from harness.counts import Counts
from harness.formats import generated
from harness.formats.section import Section
from harness.ours import Tracewell
from harness.process import Usage
from harness.targets import Verdict, seconds

_RANKS = 64
_RANK_BYTES = 15 * MB
_LAYOUTS = {
    "A directory of .json": "plain",
    "A directory of .json.gz": "gzipped",
    "One .tar": "ranks.tar",
}
# The share of the cores' time that counts as using them all.
_BUSY = 0.8


def measure(seed: Path, us: Tracewell, repeats: int, cores: int) -> Section:
    job = generated.ranks(seed, _RANKS, _RANK_BYTES, us.limits)
    section = Section(f"{_RANKS} ranks", f"Input: {job.shape}; {job.counts.slices:,} slices.")
    for repeat in range(repeats):
        log(f"Ranks, round {repeat + 1} of {repeats}")
        for task, name in _LAYOUTS.items():
            section.time(task, partial(_load, us, job.path / name, job.counts))

    target = f"CPU time over wall time at least {_BUSY:.0%} of the cores"
    for task in _LAYOUTS:
        if usage := section.median(task):
            busy = usage.cpu_s / usage.wall_s
            against, met = f"{busy:.2f} of {cores} cores", busy >= _BUSY * cores
            section.verdicts.append(Verdict(task, target, seconds(usage.wall_s), against, met))
        else:
            section.add_failed(task, target)
    return section


def _load(us: Tracewell, path: Path, expected: Counts) -> Usage:
    for file in path.iterdir() if path.is_dir() else [path]:
        inputs.warm(file)
    usage, info = us.info(path)
    info.verify(expected)
    if info.ranks != list(range(_RANKS)):
        raise BenchError(f"the {len(info.ranks)} sources are not ranks 0 to {_RANKS - 1} in order")
    return usage
