"""Measures the viewer beside Perfetto's UI in Chromium, and prints each target's result.

It needs what xtask/setup installs. The inputs are those of benches/run.py, kept in target/bench:
3 GB of disk, and 7 GB of memory while VizTracer records. The exit status is 1 if tracewell fails;
a missed target or a failure of Perfetto is only reported.
"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import command, inputs, install, machine, report
from harness.browser.targets import Figures, judge
from harness.common import ROOT, BenchError, log
from harness.process import Limits, run
from harness.targets import megabytes

_WORKLOADS = ("viztracer", "pytorch")
# The driver stops its own browser and server if it is given time.
_GRACE_S = 30


def main() -> int:
    return command.exit_status(_run, _parse_arguments())


def _run(args: argparse.Namespace) -> int:
    host = machine.describe()
    limits = command.limits(args, host)
    binary = install.binary(args.binary)
    print(f"Machine: {host}.")
    for name in args.workloads:
        workload = (
            inputs.viztracer(args.size, limits)
            if name == "viztracer"
            else inputs.pytorch(args.size, args.pytorch_trace, limits)
        )
        for trace in (workload.small, workload.large):
            figures = _measure(trace, binary, limits, args)
            print(
                f"\n## {workload.name}, {megabytes(trace.stat().st_size)}\n\n"
                f"{figures.use['slices']:,} slices, in Chromium {figures.use['chromium']}; "
                f"load average {os.getloadavg()[0]:.1f} at the end.\n\n"
                f"{report.verdict_table(judge(figures))}",
                flush=True,
            )
    return 0


def _measure(trace: Path, binary: Path, limits: Limits, args: argparse.Namespace) -> Figures:
    node = install.require("node", "install Node.js 20.19 or later")

    def drive(task: str) -> Any:
        log(f"Measuring {task} on {trace}")
        bounds = (str(limits.seconds), str(limits.memory_bytes))
        driver = [node, str(ROOT / "viewer/tools/measure.js"), task, str(trace), *bounds]
        patient = replace(limits, seconds=limits.seconds + _GRACE_S)
        return json.loads(run(driver, patient, {"TRACEWELL": str(binary)}).stdout)

    inputs.warm(trace)
    opens_s = [drive("open")["open_s"] for _ in range(args.repeats)]
    try:
        perfetto = "left out" if args.no_perfetto else drive("perfetto")
    except BenchError as error:
        perfetto = f"failed: {error}"
    return Figures(opens_s, drive("use"), perfetto)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=_WORKLOADS, default=_WORKLOADS, help="default: both")
    add("--repeats", type=command.positive, default=5, metavar="N", help="of our first draw (5)")
    add("--no-perfetto", action="store_true", help="measure tracewell alone")
    command.add_shared_options(parser)
    return parser.parse_args()
