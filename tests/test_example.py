"""The trace that the README opens."""

from reference import ROOT, Reference, assert_same_slices, assert_whole

PATH = ROOT / "examples/pipeline.json.gz"


def test_slices(tracewell):
    assert_same_slices(tracewell(PATH), Reference.read(PATH).slices())
    assert_whole(tracewell(PATH))


def test_counters(tracewell):
    rows = tracewell(PATH).query("select ts, value from counter order by ts")
    assert rows == sorted(Reference.read(PATH).counters())


def test_summary(tracewell):
    reference = Reference.read(PATH)
    slices = reference.slices()
    info = tracewell(PATH).info()
    assert info["slices"] == len(slices)
    assert info["counters"] == len(reference.counters())
    assert info["start_ns"] == min(s.ts for s in slices)
    assert info["end_ns"] == max(s.ts + s.dur for s in slices)
