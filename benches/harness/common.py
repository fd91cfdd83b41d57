"""Paths, errors and small habits that every part of the benchmark shares."""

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
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
