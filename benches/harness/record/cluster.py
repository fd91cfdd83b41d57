"""Measures the time from the start of `tracewell ray record --duration 5s` to its end.

It records 16 actors on the tests' cluster of two nodes, in a private network, and needs what
xtask/setup installs. The exit status is 1 if a worker is missing; a missed target is only reported.
"""

import argparse
import os
import tempfile
from pathlib import Path

from harness import command, install, machine
from harness.common import ROOT, BenchError
from harness.ours import Tracewell
from harness.process import Limits, run
from harness.record.figures import Figures, Series
from harness.targets import Verdict

_WORKERS, _TARGET_S = 16, 8
_LIMITS = Limits(4 * 10**9, 900)
# The cluster lasts until its input ends.
_WITH_CLUSTER = 'coproc bash "$0" "$1"; read -r _ <&"${COPROC[0]}" && "${@:2}"'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, metavar="PATH", help="a built tracewell")
    parser.add_argument("--repeats", type=command.positive, default=5, metavar="N")
    return command.exit_status(_run, parser.parse_args())


def _run(args: argparse.Namespace) -> int:
    us = Tracewell(install.binary(args.binary), _LIMITS)
    host, tools = machine.describe(), ROOT / "target/venv/bin"
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        trace = Path(scratch, "out.parquet")
        Path(scratch, "private").mkdir()
        alone = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "-npf", "--mount-proc"]
        cluster = ["bash", "-c", _WITH_CLUSTER, f"{ROOT}/tests/programs/ray/start.sh", scratch]
        job = [f"{tools}/python", f"{ROOT}/benches/programs/ray_actors.py", str(args.repeats)]
        record = [str(us.binary), "ray", "record", "--actor=Stepper", "-d", "5s", "-o", str(trace)]
        env = {"HOME": scratch, "PATH": f"{tools}:{os.environ['PATH']}", "RAY_ADDRESS": "auto"}
        done = run([*alone, "--kill-child", *cluster, *job, *record], _LIMITS, env)
        if (workers := len(us.info(trace)[1].ranks)) != _WORKERS:
            raise BenchError(f"the recording holds {workers} of {_WORKERS} workers")
    times = Series("16 workers for 5 s", "{:.2f} s".format, [*map(float, done.stdout.split())])
    verdict = Verdict(times.name, f"{_TARGET_S} s", str(times), "", times.median <= _TARGET_S)
    print(Figures(f"Machine: {host}.", [times], [verdict]).markdown())
    return 0
