"""Makes the traces to measure, and keeps them for the next run."""

import gzip
import hashlib
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import install
from harness.common import MB, PROGRAMS, ROOT, WORK, BenchError, atomic_output, log
from harness.process import Limits, run

# The large trace has this many times the events of the small one.
SCALE = 10

_DIRECTORY = WORK / "inputs"
_CALIBRATION_ROUNDS = 3


@dataclass(frozen=True)
class Workload:
    name: str
    origin: str
    small: Path
    large: Path

    @property
    def gzipped(self) -> Path:
        """The large trace, which is compressed on first use."""
        return _gzipped(self.large)


def viztracer(size_mb: int, limits: Limits) -> Workload:
    program = PROGRAMS / "record_viztracer.py"
    record = [install.python(), program]
    small, large = _paths("viztracer", size_mb, program)
    if not (small.exists() and large.exists()):
        with tempfile.TemporaryDirectory() as directory:
            sample = Path(directory, "sample.json")
            run([*record, sample, str(_CALIBRATION_ROUNDS), "--no-sources"], limits)
            rounds = _units(size_mb, sample.stat().st_size / _CALIBRATION_ROUNDS)
        for path, count in ((small, rounds), (large, SCALE * rounds)):
            log(f"Recording {path}")
            with atomic_output(path) as partial:
                run([*record, partial, str(count)], limits)
    origin = "standard-library work, recorded by VizTracer"
    return Workload("VizTracer", origin, small, large)


def pytorch(size_mb: int, seed: Path, limits: Limits) -> Workload:
    if not seed.is_file():
        raise BenchError(f"no such trace: {seed}")
    program = PROGRAMS / "repeat_pytorch.py"
    small, large = _paths("pytorch", size_mb, program, seed)
    for path, factor in ((small, 1), (large, SCALE)):
        if not path.exists():
            log(f"Making {path}")
            with atomic_output(path) as partial:
                copies = factor * _units(size_mb, inflated_size(seed))
                run([sys.executable, program, seed, partial, str(copies)], limits)
    origin = f"`{seed.name}`, repeated and shifted in time"
    return Workload("PyTorch", origin, small, large)


def default_pytorch_seed() -> Path:
    gpu_trace = ROOT.parent / "shared/traces/kineto/gpt2-2steps.json.gz"
    return gpu_trace if gpu_trace.exists() else ROOT / "tests/fixtures/pytorch/rank0.json.gz"


def warm(path: Path) -> None:
    """Brings a file into the page cache."""
    with path.open("rb") as file:
        while file.read(MB):
            pass


def cache_directory(name: str, *recipe: Path) -> Path:
    """A directory for inputs, whose name changes with the files they are made from."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in recipe)).hexdigest()[:8]
    return _DIRECTORY / f"{name}-{digest}"


def _paths(name: str, size_mb: int, *recipe: Path) -> tuple[Path, Path]:
    directory = cache_directory(f"{name}-{size_mb}mb", *recipe)
    return directory / "small.json", directory / "large.json"


def _units(size_mb: int, unit_bytes: float) -> int:
    """How many rounds or copies the small trace takes."""
    return max(1, round(size_mb * MB / SCALE / unit_bytes))


def inflated_size(path: Path) -> int:
    try:
        with gzip.open(path) as file:
            return file.seek(0, 2)
    except gzip.BadGzipFile:
        return path.stat().st_size


def _gzipped(plain: Path) -> Path:
    path = plain.with_suffix(".json.gz")
    if not path.exists() or path.stat().st_mtime < plain.stat().st_mtime:
        log(f"Making {path}")
        with (
            atomic_output(path) as partial,
            plain.open("rb") as source,
            gzip.open(partial, "wb", compresslevel=6) as sink,
        ):
            shutil.copyfileobj(source, sink, MB)
    return path
