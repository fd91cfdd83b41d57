"""Injects a fault into tracewell at an exact moment."""

import subprocess

import pytest

from reference import PROGRAMS


@pytest.fixture(scope="session")
def fault_injector(tmp_path_factory):
    """The environment that loads `programs/inject_faults.c`."""
    library = tmp_path_factory.mktemp("inject_faults") / "inject_faults.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-U_FORTIFY_SOURCE"]
    subprocess.run(["cc", *flags, PROGRAMS / "inject_faults.c", "-ldl", "-o", library], check=True)
    return {"LD_PRELOAD": str(library)}
