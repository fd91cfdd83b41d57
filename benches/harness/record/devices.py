"""Measures the CPU time that recording adds to an NVTX range and to an OpenCL call on PoCL.

It needs what xtask/setup installs. The exit status is 1 if a recording lacks a call; a missed
target is only reported.
"""

import argparse
import tempfile
from pathlib import Path

from harness import command, install, machine
from harness.common import ROOT, WORK, BenchError
from harness.ours import Tracewell
from harness.process import Limits, run
from harness.record.figures import Figures, Series
from harness.targets import Verdict

# The maximum overhead for each, in ns.
_TARGETS = {"NVTX range": 150, "clGetKernelInfo": 300, "clSetKernelArg": 300}
_LIMITS = Limits(4 * 10**9, 300)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, positive = parser.add_argument, command.positive
    add("--binary", type=Path, metavar="PATH", help="a built tracewell; skips cargo")
    add("--repeats", type=positive, default=5, metavar="N", help="of each measure (%(default)s)")
    add("--calls", type=positive, default=2_000_000, metavar="N", help="in each (%(default)s)")
    return command.exit_status(_run, parser.parse_args())


def _run(args: argparse.Namespace) -> int:
    us = Tracewell(install.binary(args.binary), _LIMITS)
    figures = Figures(f"Machine: {machine.describe()}. {args.calls:,} calls in each run.", [], [])
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=WORK) as directory:
        program, trace = _compile(Path(directory)), Path(directory, "run.tw")
        for what, most in _TARGETS.items():
            bare, recorded = (Series(f"{what}, {how}", _ns) for how in ("bare", "recorded"))
            calls = [str(program), what, str(args.calls)]
            for _ in range(args.repeats):
                bare.add(float(run(calls, _LIMITS).stdout))
                done = run([us.binary, "record", "-o", trace, "--", *calls], _LIMITS)
                recorded.add(float(done.stdout))
            if (slices := us.info(trace)[1].counts.slices) <= args.calls:
                raise BenchError(f"{what}: the recording holds {slices} of {args.calls} calls")
            added = recorded.median - bare.median
            figures.series += [bare, recorded]
            figures.verdicts.append(
                Verdict(what, f"adds under {most} ns", _ns(added), f"bare: {bare}", added < most)
            )
    print(figures.markdown())
    return 0


def _compile(directory: Path) -> Path:
    headers = [f"-I{path}" for path in ROOT.glob("target/venv/lib/*/*/nvidia/cu13/include")]
    source, program = ROOT / "benches/programs/device_calls.c", directory / "device_calls"
    install.call("cc", "-O2", *headers, source, "-lOpenCL", "-o", program)
    return program


def _ns(value: float) -> str:
    return f"{value:.0f} ns"
