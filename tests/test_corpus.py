"""The corpus's own questions and answers."""

import subprocess
import sys

import pytest

from corpus import CORPUS, TRACES, needs_corpus

PUBLIC = "chrome cpuprofile firefox folded kineto perf perfetto pprof speedscope xplane"
FOLDERS = [
    "jax",
    "kineto",
    "legion",
    "nsys",
    "quirks",
    *(f"public/{name}" for name in PUBLIC.split()),
]


@needs_corpus
@pytest.mark.parametrize("folder", FOLDERS)
def test_every_known_answer(binary, folder):
    command = [sys.executable, CORPUS / "check.py", binary, TRACES / folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
