"""Measures each reader, `convert` and a job of many ranks, and prints whether each target is met.

Inputs are kept in target/bench. They need 4 GB of disk beside the two large traces that this
shares with run.py. The exit status is 1 if tracewell fails or miscounts; a missed target is only
reported.
"""

import argparse

from harness import command, inputs, install, machine
from harness.formats import conversion, ranks, readers
from harness.formats.section import Section
from harness.ours import Tracewell

_PARTS = (*readers.FORMATS, "viztracer", "pytorch", "ranks")
_GROUPS = {"readers": tuple(readers.FORMATS), "convert": ("viztracer", "pytorch")}


def main() -> int:
    return command.exit_status(_run, _parse_arguments())


def _run(args: argparse.Namespace) -> int:
    host = machine.describe()
    limits = command.limits(args, host)
    us = Tracewell(install.binary(args.binary), limits)
    chosen = {part for name in args.only for part in _GROUPS.get(name, (name,))}
    sections: list[Section] = []

    def show(section: Section) -> None:
        sections.append(section)
        print(f"\n{section.markdown()}", flush=True)

    print(
        f"Machine: {host}.\n\n"
        "Figures are medians with a warm page cache, of the whole process. A load is `tracewell "
        "info --json`. CPU time is user plus system time. MB is 10^6 bytes.",
        flush=True,
    )
    if names := [name for name in readers.FORMATS if name in chosen]:
        show(readers.measure(names, us, args.repeats))
    if "viztracer" in chosen:
        show(conversion.measure(inputs.viztracer(args.size, limits), us, args.repeats, cut=False))
    if "pytorch" in chosen:
        workload = inputs.pytorch(args.size, args.pytorch_trace, limits)
        show(conversion.measure(workload, us, args.repeats, cut=True))
    if "ranks" in chosen:
        show(ranks.measure(args.pytorch_trace, us, args.repeats, host.cores))
    return 1 if any(section.failures for section in sections) else 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=(*_GROUPS, *_PARTS),
        default=_PARTS,
        metavar="NAME",
        help="groups or parts to run: %(choices)s",
    )
    add("--repeats", type=command.positive, default=5, metavar="N", help="of each measure (5)")
    command.add_shared_options(parser)
    return parser.parse_args()
