"""The trace that the README opens."""

import pytest

from reference import EXAMPLE, Reference, assert_same_slices, assert_whole

pytestmark = pytest.mark.quick


def test_slices(tracewell):
    assert_same_slices(tracewell(EXAMPLE), Reference.read(EXAMPLE).slices())
    assert_whole(tracewell(EXAMPLE))


def test_counters(tracewell):
    rows = tracewell(EXAMPLE).query("select ts, value from counter order by ts")
    assert rows == sorted(Reference.read(EXAMPLE).counters())


def test_summary(tracewell):
    reference = Reference.read(EXAMPLE)
    slices = reference.slices()
    info = tracewell(EXAMPLE).info()
    assert info["slices"] == len(slices)
    assert info["counters"] == len(reference.counters())
    assert info["start_ns"] == min(s.ts for s in slices)
    assert info["end_ns"] == max(s.ts + s.dur for s in slices)
