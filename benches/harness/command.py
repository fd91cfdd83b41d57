"""Options and helpers that the benchmarks' command lines share."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from harness import inputs
from harness.common import MB, BenchError, log
from harness.machine import Machine
from harness.process import Limits


def exit_status(run: Callable[[argparse.Namespace], int], args: argparse.Namespace) -> int:
    if sys.platform != "linux":
        sys.exit("error: the benchmark runs only on Linux")
    try:
        return run(args)
    except BenchError as error:
        log(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


def add_shared_options(parser: argparse.ArgumentParser, size_mb: int = 1000) -> None:
    add = parser.add_argument
    add("--size", type=positive, default=size_mb, metavar="MB", help="of the trace (%(default)s)")
    add("--binary", type=Path, metavar="PATH", help="a built tracewell; skips cargo")
    add(
        "--pytorch-trace",
        type=Path,
        default=inputs.default_pytorch_seed(),
        metavar="FILE",
        help="the PyTorch trace to repeat (%(default)s)",
    )
    add("--memory-cap", type=positive, metavar="MB", help="for each program (2/3 of the machine)")
    add("--time-limit", type=positive, default=900, metavar="S", help="for each program (900)")


def limits(args: argparse.Namespace, host: Machine) -> Limits:
    memory_cap = args.memory_cap * MB if args.memory_cap else host.memory_bytes * 2 // 3
    return Limits(memory_cap, args.time_limit)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"not a positive whole number: {text}")
    return int(text)
