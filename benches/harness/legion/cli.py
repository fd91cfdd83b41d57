"""Measures tracewell beside legion_prof on a real Legate log, and prints each target's result.

The peer, Legate and the log are kept in target/bench, and need 4.5 GB of disk. The exit status is
1 if either program fails or their task statistics differ; a missed target is only reported.
"""

import argparse
import tempfile
from pathlib import Path

from harness import command, inputs, install, machine
from harness.common import BenchError, log
from harness.legion import legate, peer, race
from harness.ours import Tracewell
from harness.process import Limits, run

# Each step writes about 750 records.
_STEPS = 2400


def main() -> int:
    return command.exit_status(_run, _parse_arguments())


def _run(args: argparse.Namespace) -> int:
    if args.log and not args.log.is_file():
        raise BenchError(f"no such log: {args.log}")
    host = machine.describe()
    limits = command.limits(args, host)
    us = Tracewell(install.binary(args.binary), limits)
    theirs = (args.peer or peer.install()).absolute()
    section = race.measure(args.log or _record(limits), us, theirs, args.repeats)
    print(
        f"Machine: {host}.\n\n"
        f"Peer: {f'`{args.peer}`' if args.peer else f'legion_prof {peer.VERSION}'}.\n\n"
        "Figures are medians with a warm page cache, of the whole process. CPU time is user plus "
        f"system time. MB is 10^6 bytes.\n\n{section.markdown()}"
    )
    return 1 if section.failures else 0


def _record(limits: Limits) -> Path:
    directory = inputs.cache_directory(f"legate-{legate.OLD.version}-{_STEPS}", legate.PROGRAM)
    path = directory / "legate_0.prof"
    if not path.exists():
        producer = legate.install(legate.OLD)
        log(f"Recording {path}")
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=directory) as partial:
            run(producer.command(_STEPS), limits, producer.environment(Path(partial)))
            Path(partial, path.name).replace(path)
    return path


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, positive = parser.add_argument, command.positive
    add("--binary", type=Path, metavar="PATH", help="a built tracewell; skips cargo")
    add("--peer", type=Path, metavar="PATH", help="a built legion_prof that reads the log")
    add("--log", type=Path, metavar="FILE", help="a log to measure; skips Legate")
    add("--repeats", type=positive, default=5, metavar="N", help="of each measure (5)")
    add("--memory-cap", type=positive, metavar="MB", help="for each program (2/3 of the machine)")
    add("--time-limit", type=positive, default=900, metavar="S", help="for each program (900)")
    return parser.parse_args()
