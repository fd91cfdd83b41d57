"""Installs Legate and runs `legate_heat.py` under its profiler, on a machine with no GPU."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.common import PROGRAMS
from harness.install import cached_directory, call, require
from harness.process import Command

PROGRAM = PROGRAMS / "legate_heat.py"

_DRIVER = PROGRAMS / "no_cuda.c"
# Legate does not look in the wheels of the CUDA runtime and of UCX by itself.
_LIBRARY_DIRECTORIES = ("lib/*/site-packages/nvidia/cu13/lib", "lib/*/site-packages/libucx/lib")


@dataclass(frozen=True)
class Release:
    version: str
    # Packages to install in addition to Legate and cuPyNumeric.
    packages: tuple[str, ...]
    # Newer releases note the source line of each operation only when asked to.
    options: tuple[str, ...] = ()


# Writes format 1007, which the peer reads. With UCX 1.22 it cannot start several nodes.
OLD = Release("25.3.2", ("numpy==2.2.6", "libucx-cu12==1.18.1", "mpich==5.0.2"))
# Writes format 1011.
NEW = Release("26.6.1", ("numpy==2.4.6", "nvidia-cuda-runtime==13.5.76"), ("--provenance",))


@dataclass(frozen=True)
class Legate:
    release: Release
    prefix: Path

    def command(self, steps: int) -> Command:
        return [self.prefix / "bin/python", PROGRAM, str(steps)]

    def environment(self, logs: Path) -> dict[str, str]:
        """With these variables, node N leaves legate_N.prof in the directory `logs`."""
        machine = ["--cpus", "2", "--sysmem", "500"]
        options = ["--profile", *self.release.options, *machine, "--logdir", str(logs)]
        libraries = [path for pattern in _LIBRARY_DIRECTORIES for path in self.prefix.glob(pattern)]
        return {
            "LEGATE_CONFIG": shlex.join(options),
            "LEGATE_AUTO_CONFIG": "0",
            # Splits even small arrays over the processors, which brings copies and reductions.
            "LEGATE_TEST": "1",
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, [self.prefix / "driver", *libraries])),
        }


def install(release: Release) -> Legate:
    """Takes up to 4.2 GB, nearly all of it CUDA's libraries."""
    version = release.version
    packages = [f"legate=={version}", f"nvidia-cupynumeric=={version}", *release.packages]

    def make(directory: Path) -> None:
        compiler = require(os.environ.get("CC", "cc"), "install a C compiler, or set CC")
        call(sys.executable, "-m", "venv", directory)
        call(directory / "bin/pip", "install", "-q", "--disable-pip-version-check", *packages)
        (directory / "driver").mkdir()
        call(compiler, "-shared", "-fPIC", _DRIVER, "-o", directory / "driver/libcuda.so.1")

    recipe = "\n".join([*packages, _DRIVER.read_text()])
    return Legate(release, cached_directory(f"legate-{version}", recipe, make))
