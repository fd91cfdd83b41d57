"""How long `explain` takes: beside Holistic Trace Analysis, beside `info`, and as a trace grows."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import install
from harness.common import MB, PROGRAMS, BenchError
from harness.formats.section import Section
from harness.ours import Tracewell
from harness.process import Usage, run
from harness.targets import Verdict, megabytes, seconds

PEER = "HolisticTraceAnalysis==0.5.0"


def install_peer() -> Path:
    def make(directory: Path) -> None:
        install.call(sys.executable, "-m", "venv", directory)
        install.call(directory / "bin/pip", "install", "-q", "--disable-pip-version-check", PEER)

    return install.cached_directory("hta", PEER, make) / "bin/python"


def race(ranks: Path, us: Tracewell, peer: Path, repeats: int) -> Section:
    section = Section("Beside Holistic Trace Analysis", f"Input: the ranks in `{ranks.name}`.")
    figures: list[list[int]] = []

    def theirs() -> Usage:
        done = run([peer, PROGRAMS / "hta_pass.py", ranks], us.limits)
        figures[:] = json.loads(done.stdout.splitlines()[-1])
        return done.usage

    def ours() -> Usage:
        done = run([us.binary, "explain", "--json", ranks], us.limits)
        keys = ("span_ns", "idle_ns", "compute_ns")
        devices = json.loads(done.stdout)["devices"]
        found = [[device["rank"], *(device[key] // 1000 for key in keys)] for device in devices]
        if found != figures:
            raise BenchError(f"the devices' figures are {found}, and the peer's {figures}")
        return done.usage

    for _ in range(repeats):
        section.time("peer", theirs)
        section.time("explain", ours)
    measure, target = "Load and break down", "30x its speed"
    if (mine := section.median("explain")) and (other := section.median("peer")):
        speed = other.wall_s / mine.wall_s
        against = f"{speed:.0f}x the speed of its {seconds(other.wall_s)}"
        section.verdicts.append(
            Verdict(measure, target, seconds(mine.wall_s), against, speed >= 30)
        )
    else:
        section.add_failed(measure, target)
    return section


def growth(seed: Path, size_mb: int, us: Tracewell, repeats: int) -> Section:
    def timed(command: str, path: Path) -> Usage:
        return run([us.binary, command, "--json", path], us.limits).usage

    with tempfile.TemporaryDirectory() as directory:
        small, large = Path(directory, "small.json"), Path(directory, "large.json")
        repeat = (sys.executable, PROGRAMS / "repeat_pytorch.py", seed)
        install.call(*repeat, small, "1")
        copies = max(1, round(size_mb * MB / small.stat().st_size / 4))
        install.call(*repeat, small, str(copies))
        install.call(*repeat, large, str(4 * copies))
        size = megabytes(large.stat().st_size)
        section = Section("Beside `info`", f"Input: `{seed.name}`, repeated to {size}.")
        for _ in range(repeats):
            section.time("info", partial(timed, "info", large))
            section.time("explain", partial(timed, "explain", large))
            section.time("explain, a quarter", partial(timed, "explain", small))
    for measure, base, most in (("Time", "info", 2), ("Growth", "explain, a quarter", 5)):
        target = f"at most {most}x {base}"
        if (mine := section.median("explain")) and (other := section.median(base)):
            ratio = mine.wall_s / other.wall_s
            against = f"{ratio:.2f}x {seconds(other.wall_s)}"
            section.verdicts.append(
                Verdict(measure, target, seconds(mine.wall_s), against, ratio <= most)
            )
        else:
            section.add_failed(measure, target)
    return section
