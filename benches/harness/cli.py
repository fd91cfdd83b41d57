"""Measures tracewell beside its peers, and prints each target and whether it is met.

Peers and inputs are kept in target/bench. The default size needs 5 GB of disk, and 7 GB of memory
while VizTracer records. The exit status is 1 if tracewell fails or its answer is wrong; a missed
target or a failed peer is only reported.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from harness import command, inputs, install, machine, peers, report
from harness.common import WORK, BenchError, log
from harness.measure import OPTIONAL, measure
from harness.ours import Tracewell

_WORKLOADS = ("viztracer", "pytorch")


def main() -> int:
    return command.exit_status(_run, _parse_arguments())


def _run(args: argparse.Namespace) -> int:
    host = machine.describe()
    limits = command.limits(args, host)
    binary, inflater = (args.binary, args.inflate) if args.binary else install.tracewell()
    us = Tracewell(binary.absolute(), limits, inflater.absolute())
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
    """Installs the peers first, so that a missing tool shows at once. Returns their versions."""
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
    add("--repeats", type=command.positive, default=5, metavar="N", help="of all but Perfetto (5)")
    command.add_shared_options(parser)
    add("--inflate", type=Path, metavar="PATH", help="the built `inflate` example, with --binary")
    add("--json", type=Path, default=WORK / "results.json", metavar="FILE", help="(%(default)s)")
    args = parser.parse_args()
    if bool(args.binary) != bool(args.inflate):
        parser.error("--binary and --inflate go together")
    return args
