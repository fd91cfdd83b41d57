"""Helpers for the tests of device runtimes."""

import json
import subprocess
import sysconfig
from pathlib import Path

from reference import PROGRAMS, ROOT

NVTX = Path(sysconfig.get_path("purelib")) / "nvidia/cu13"
NVTX_LIBRARY = NVTX / "lib/libnvtx3interop.so.1"
RUNTIMES = ROOT / "target/runtimes"
LAUNCHES = (
    "flow f join slice c on c.id = f.slice_out join slice w on w.id = f.slice_in "
    "and f.kind = 'launch'"
)


def compile_with_nvtx(name, directory, *flags):
    source, output = PROGRAMS / f"ranges/{name}.c", directory / name
    command = ["cc", "-Wall", "-Werror", "-pthread", f"-I{NVTX}/include", *flags, source]
    subprocess.run([*command, "-o", output], check=True)
    return output


def counts(trace, where):
    return dict(trace.query(f"select name, count(*) from slice where {where} group by 1"))


def arguments(trace, name):
    """The arguments of the first slice of this name."""
    [(text,)] = trace.query(f"select args from slice where name = '{name}' order by ts limit 1")
    return json.loads(text or "{}")


def find_exit(trace, name):
    [found] = [exit for exit in trace.info()["endings"] if exit["name"].startswith(name)]
    return found
