"""Loads, views and explains a real trace, repeated to 10 GB, and prints the time and peak memory.

Each input is made in target/bench and removed afterwards. The exit status is 1 if tracewell fails
or miscounts; a missed target is only reported.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from harness import command, inputs, install, machine, tiles
from harness.common import MB, PROGRAMS, WORK, BenchError, log
from harness.formats.section import Section
from harness.ours import Tracewell
from harness.process import Usage, run
from harness.targets import Verdict, megabytes, seconds

_WORKLOADS = ("viztracer", "pytorch")
# What the viewer asks for in its panels, each about the whole trace.
_PANELS = (
    "api/overview",
    "api/findings",
    "api/search?q=add&from=0&step=0",
    "api/summary",
    "api/stacks",
)
_TILE_REQUESTS = 1000


def main() -> int:
    return command.exit_status(_run, _parse_arguments())


def _run(args: argparse.Namespace) -> int:
    host = machine.describe()
    us = Tracewell(install.binary(args.binary), command.limits(args, host))
    print(f"Machine: {host}.")
    sections = []
    for name in args.workloads:
        seed = (
            inputs.viztracer(1000, us.limits).small if name == "viztracer" else args.pytorch_trace
        )
        sections.append(measure(name, seed, args.size, us))
        print(f"\n{sections[-1].markdown()}", flush=True)
    return 1 if any(section.failures for section in sections) else 0


def measure(name: str, seed: Path, size_mb: int, us: Tracewell) -> Section:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as directory:
        trace = Path(directory, "large.json")
        copies = max(1, round(size_mb * MB / inputs.inflated_size(seed)))
        log(f"Making {trace}")
        install.call(sys.executable, PROGRAMS / "repeat_pytorch.py", seed, trace, str(copies))
        size, slices = trace.stat().st_size, copies * us.info(seed)[1].counts.slices
        section = Section(name, f"Input: {megabytes(size)}, with {slices:,} slices.")
        inputs.warm(trace)
        with section.attempt("view"):
            _view(section, trace, slices, us)
        section.time("explain", lambda: _explain(trace, us))
    for task in section.runs:
        if usage := section.median(task):
            ours, met = megabytes(usage.peak_bytes), usage.peak_bytes < size_mb * MB / 2
            target = f"under {megabytes(size_mb * MB // 2)}"
            section.verdicts.append(Verdict(task, target, ours, seconds(usage.wall_s), met))
    return section


def _view(section: Section, trace: Path, slices: int, us: Tracewell) -> None:
    with us.view(trace) as server:
        if server.slices != slices:
            raise BenchError(f"the viewer has {server.slices:,} slices, not {slices:,}")
        section.add("load, ready to draw", server.load)
        start = time.perf_counter()
        tiles.first_screen(server.client)
        tiles.zoom(server.client, _TILE_REQUESTS)
        for route in _PANELS:
            log(f"{route}: {seconds(server.client.get(route).seconds)}")
        total = server.child.usage_so_far()
        usage = Usage(
            time.perf_counter() - start, total.cpu_s - server.load.cpu_s, total.peak_bytes
        )
        section.add("then zoom, and open each panel", usage)


def _explain(trace: Path, us: Tracewell) -> Usage:
    done = run([us.binary, "explain", "--json", trace], us.limits)
    if not json.loads(done.stdout)["findings"]:
        raise BenchError("explain found nothing")
    return done.usage


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=_WORKLOADS, default=_WORKLOADS)
    command.add_shared_options(parser, size_mb=10_000)
    return parser.parse_args()
