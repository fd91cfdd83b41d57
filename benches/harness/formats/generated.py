"""Runs the programs that make this benchmark's inputs, and keeps what they made.

They run in processes of their own, since a child's peak memory starts from its parent's.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import inputs
from harness.common import PROGRAMS, BenchError, atomic_output, log
from harness.counts import Counts
from harness.process import Command, Limits, run


@dataclass(frozen=True)
class Generated:
    path: Path
    shape: str
    counts: Counts


def profile(generator: str, file_name: str, events: int, limits: Limits) -> Generated:
    program = PROGRAMS / "generate.py"
    recipe = sorted((PROGRAMS / "synthetic").glob("*.py"))
    directory = inputs.cache_directory(f"formats-{events}", program, *recipe) / generator
    path = directory / file_name
    return _keep(directory, path, [program, generator, path, str(events)], limits)


def ranks(seed: Path, count: int, rank_bytes: int, limits: Limits) -> Generated:
    if not seed.is_file():
        raise BenchError(f"no such trace: {seed}")
    program = PROGRAMS / "make_ranks.py"
    recipe = (program, PROGRAMS / "repeat_pytorch.py", seed)
    directory = inputs.cache_directory(f"ranks-{count}x{rank_bytes}", *recipe)
    return _keep(
        directory, directory, [program, seed, directory, str(count), str(rank_bytes)], limits
    )


def _keep(directory: Path, path: Path, script: Command, limits: Limits) -> Generated:
    """The script's summary is saved last, so it marks a finished directory."""
    account = directory / "written.json"
    if not (account.exists() and path.exists()):
        log(f"Making {path}")
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        with atomic_output(account) as partial:
            partial.write_text(run([sys.executable, *script], limits).stdout)
    written = json.loads(account.read_text())
    return Generated(path, written.pop("shape"), Counts(**written))
