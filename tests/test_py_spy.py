"""Live py-spy recordings, in each of its formats."""

import json
from collections import Counter

import pytest

from reference import SLICES, Reference, assert_same_slices, assert_whole
from tables import weights_by_stack

pytestmark = pytest.mark.exclusive


@pytest.fixture
def path(py_spy_chrome):
    return py_spy_chrome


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


def test_speedscope_weights_become_nanoseconds(tracewell, py_spy_speedscope):
    file = json.loads(py_spy_speedscope.read_text())
    names = [frame["name"] for frame in file["shared"]["frames"]]
    expected = Counter()
    for profile in file["profiles"]:
        assert profile["unit"] == "seconds"
        for stack, seconds in zip(profile["samples"], profile["weights"], strict=True):
            expected[tuple(names[frame] for frame in stack)] += round(seconds * 1e9)
    trace = tracewell(py_spy_speedscope)
    assert weights_by_stack(trace) == expected
    assert trace.query("select distinct ts, unit from sample") == [(None, "ns")]
    assert trace.query("select count(distinct track_id) from sample") == [(len(file["profiles"]),)]
    assert_whole(trace)


def test_raw_stacks_are_counted(tracewell, py_spy_raw):
    lines = [line.rsplit(" ", 1) for line in py_spy_raw.read_text().splitlines()]
    in_fib = sum(int(count) for stack, count in lines if stack.split(";")[-1].startswith("fib "))
    trace = tracewell(py_spy_raw)
    assert trace.query("select ts, unit, sum(weight) from sample group by 1, 2") == [
        (None, "count", sum(int(count) for _, count in lines))
    ]
    assert trace.query("select sum(weight) from sample where name like 'fib%'") == [(in_fib,)]
    assert_whole(trace)
