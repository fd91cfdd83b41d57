"""Paths, errors and helpers that all benchmarks share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "benches/programs"
WORK = ROOT / "target/bench"
MB = 10**6


class BenchError(Exception):
    """A step could not be done. The message is meant for the user."""


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yields a temporary path, and renames it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
