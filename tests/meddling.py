"""Makes a mishap come at an exact moment."""

import subprocess

import pytest

from reference import PROGRAMS


@pytest.fixture(scope="session")
def meddler(tmp_path_factory):
    """The environment that loads `programs/meddle.c`."""
    library = tmp_path_factory.mktemp("meddle") / "meddle.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-U_FORTIFY_SOURCE"]
    subprocess.run(["cc", *flags, PROGRAMS / "meddle.c", "-ldl", "-o", library], check=True)
    return {"LD_PRELOAD": str(library)}
