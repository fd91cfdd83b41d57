import json
import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("reference")

DEFAULT_BINARY = Path(__file__).parents[1] / "target/release/tracewell"


class Tracewell:
    """The real command, on one trace."""

    def __init__(self, binary, path):
        self._binary = binary
        self._path = path

    def query(self, sql):
        return [tuple(row.values()) for row in self._ask("query", "--sql", sql, "--format", "json")]

    def info(self):
        return self._ask("info", "--json")

    def _ask(self, command, *options):
        arguments = [self._binary, command, self._path, *options]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ.get("TRACEWELL", DEFAULT_BINARY))
    if not path.is_file():
        pytest.fail(f"{path} is missing: run `cargo build --release`, or set TRACEWELL")
    return path


@pytest.fixture(scope="session")
def tracewell(binary):
    return lambda path: Tracewell(binary, path)
