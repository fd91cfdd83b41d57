"""Programs that use CUDA, on doubles of the driver and of CUPTI."""

import subprocess
from textwrap import dedent

import pytest

from reference import PROGRAMS

SOURCES = PROGRAMS / "cuda"
SAXPY, SCALE = "saxpy(float*, int)", "void scale<float>(float*, int)"
FINISHED_KERNELS = "kind = 'kernel' and not unfinished"

# Runs each line of its input, and answers when it has.
OBEY = """
    for line in sys.stdin:
        exec(line)
        print(os.getpid(), flush=True)
"""


def source(code, starts=True):
    imports = f"import os, sys, time\nsys.path.insert(0, {str(SOURCES)!r})\nimport gpu\n"
    return imports + ("gpu.start()\n" if starts else "") + dedent(code)


@pytest.fixture(scope="session")
def cuda_libraries(tmp_path_factory):
    """A folder with the driver, and below it one with CUPTI."""
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "cupti").mkdir()
    for name, output, *more in [
        ("driver.c", "libcuda.so.1", "-ldl"),
        ("cupti.c", "cupti/libcupti.so.13", "libcuda.so.1"),
    ]:
        flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-pthread"]
        soname = f"-Wl,-soname,{output.split('/')[-1]}"
        command = ["cc", *flags, soname, SOURCES / name, *more, "-o", output]
        subprocess.run(command, check=True, cwd=folder)
    return folder


@pytest.fixture
def cuda(recorder, cuda_libraries):
    """The recorder, on a machine that has both."""
    recorder.env["LD_LIBRARY_PATH"] = f"{cuda_libraries}:{cuda_libraries}/cupti"
    recorder.env["PYTHONDONTWRITEBYTECODE"] = "1"
    recorder.env.pop("TRACEWELL_CUPTI", None)
    return recorder
