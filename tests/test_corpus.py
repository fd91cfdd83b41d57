"""Other tools' traces, which are kept beside the repository rather than in it."""

import subprocess
import sys
from pathlib import Path

import pytest

CORPUS = Path(__file__).parents[2] / "shared"


@pytest.mark.skipif(not CORPUS.is_dir(), reason="left out: the corpus in ../shared is not here")
@pytest.mark.parametrize("folder", ["quirks", "kineto", "public/chrome", "public/kineto"])
def test_every_known_answer(binary, folder):
    command = [sys.executable, CORPUS / "check.py", binary, CORPUS / "traces" / folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
