"""Measures tracewell beside its peers, and prints each target and whether it is met.

Peers and inputs are kept in target/bench. The default size needs 5 GB of disk, and 7 GB of memory
while VizTracer records. The exit status is 1 if tracewell fails or its answer is wrong; a missed
target or a failed peer is only reported.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import inputs, install, machine, peers, report
from harness.common import MB, WORK, BenchError, log
from harness.measure import OPTIONAL, measure
from harness.ours import Tracewell
from harness.process import Limits

_WORKLOADS = ("viztracer", "pytorch")


def main() -> int:
    args = _parse_arguments()
    if sys.platform != "linux":
        sys.exit("error: the benchmark runs only on Linux")
    try:
        return _run(args)
    except BenchError as error:
        log(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


def _run(args: argparse.Namespace) -> int:
    host = machine.describe()
    memory_cap = args.memory_cap * MB if args.memory_cap else host.memory_bytes * 2 // 3
    limits = Limits(memory_cap, args.time_limit)
    binary, inflater = (args.binary, args.inflate) if args.binary else install.tracewell()
    us = Tracewell(binary.absolute(), inflater.absolute(), limits)
    versions = _install(args.peers)
    workloads = [
        inputs.viztracer(args.size, limits)
        if name == "viztracer"
        else inputs.pytorch(args.size, args.pytorch_trace, limits)
        for name in args.workloads
    ]

    chosen = {*args.peers, *OPTIONAL} - set(args.skip)
    results = [measure(workload, us, chosen, args.repeats) for workload in workloads]
    print(report.markdown(host, versions, results))
    args.json.parent.mkdir(parents=True, exist_ok=True)
    args.json.write_text(report.as_json(host, versions, results))
    log(f"Saved {args.json}")
    return 0 if all(result.sound() for result in results) else 1


def _install(names: Sequence[str]) -> dict[str, str]:
    """Installs the peers first, so that a missing tool shows at once. Gives their versions."""
    versions = {}
    for name in names:
        try:
            versions[name] = peers.prepare(name)
        except BenchError as error:
            log(f"warning: cannot install {name}: {error}")
    return versions


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=_WORKLOADS, default=_WORKLOADS, help="default: both")
    add("--peers", nargs="*", choices=peers.NAMES, default=peers.NAMES, help="default: all")
    add("--skip", nargs="+", choices=OPTIONAL, default=(), help="measures to leave out")
    add("--size", type=_positive, default=1000, metavar="MB", help="of the large trace (1000)")
    add("--repeats", type=_positive, default=5, metavar="N", help="of all but Perfetto (5)")
    add("--binary", type=Path, metavar="PATH", help="a built tracewell; skips cargo")
    add("--inflate", type=Path, metavar="PATH", help="the built `inflate` example, with --binary")
    add(
        "--pytorch-trace",
        type=Path,
        default=inputs.default_pytorch_seed(),
        metavar="FILE",
        help="the PyTorch trace to repeat (%(default)s)",
    )
    add("--memory-cap", type=_positive, metavar="MB", help="for each program (2/3 of the machine)")
    add("--time-limit", type=_positive, default=900, metavar="S", help="for each program (900)")
    add("--json", type=Path, default=WORK / "results.json", metavar="FILE", help="(%(default)s)")
    args = parser.parse_args()
    if bool(args.binary) != bool(args.inflate):
        parser.error("--binary and --inflate go together")
    return args


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"not a positive whole number: {text}")
    return int(text)
