"""A live py-spy recording."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from reference import PROGRAMS, SLICES, Reference, assert_same_slices, assert_whole


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("py-spy") / "spin.json"
    py_spy = Path(sysconfig.get_path("scripts"), "py-spy")
    options = ["--format", "chrometrace", "--duration", "2", "--rate", "50", "--output", path]
    program = [sys.executable, PROGRAMS / "spin.py"]
    subprocess.run([py_spy, "record", *options, "--idle", "--", *program], check=True, timeout=60)
    return path


def test_every_begin_meets_its_end(tracewell, path):
    reference = Reference.read(path)
    assert_same_slices(tracewell(path), reference.slices())
    assert_whole(tracewell(path))
    assert tracewell(path).info()["slices"] == len(reference.where(ph="B"))


def test_threads_with_wide_ids_stay_apart(tracewell, path):
    expected = {(e["name"], str(e["tid"])) for e in Reference.read(path).where(ph="B")}
    rows = tracewell(path).query(f"select distinct s.name, t.tid from {SLICES}")
    assert set(rows) == expected
    assert dict(rows)["recurse"] != dict(rows)["add_up"]


def test_callers_are_parents(tracewell, path):
    rows = tracewell(path).query(
        "select distinct caller.name from slice s join slice caller on caller.id = s.parent_id "
        "where s.name = 'fib' order by 1"
    )
    assert rows == [("fib",), ("recurse",)]
