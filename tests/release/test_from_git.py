"""The last commit, installed from a git URL in each of the two ways."""

import subprocess
import sys

from first_steps import take_first_steps
from reference import ROOT


def test_pip(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "venv"], cwd=tmp_path, check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", f"git+{ROOT.as_uri()}"], check=True)
    take_first_steps(python.with_name("tracewell"), tmp_path)
    code = "import tracewell\nwith tracewell.record('own.tw'), tracewell.span('mine'): pass"
    subprocess.run([python, "-c", code], cwd=tmp_path, check=True)
    stats = [python, "-m", "tracewell", "stats", "own.tw"]
    assert "mine" in subprocess.check_output(stats, cwd=tmp_path, text=True)


def test_cargo(tmp_path):
    install = ["cargo", "install", "--locked", "--git", ROOT.as_uri(), "--root", tmp_path]
    subprocess.run(install, cwd=tmp_path, check=True)
    take_first_steps(tmp_path / "bin/tracewell", tmp_path)
