"""Perfetto's protobuf. `fixtures/write_perfetto.py` and `fixtures/record_chromium.py` made it."""

import pytest

import peers
from reference import FIXTURES, FLOWS, SLICES, assert_whole, inflated, slice_totals

pytestmark = pytest.mark.quick

PIPELINE = FIXTURES / "perfetto/pipeline.pftrace"
DEFLATED = FIXTURES / "perfetto/pipeline-deflated.pftrace"
CHROMIUM = FIXTURES / "chromium/page.pftrace.gz"
EPOCH_NS = 1_750_000_000_000_000_000
US = 1000
BATCHES = range(3)


@pytest.fixture(params=[PIPELINE, DEFLATED], ids=["plain", "deflated"])
def pipeline(request, tracewell):
    return tracewell(request.param)


def wall_clock(batch, us):
    return EPOCH_NS + (10_000 * batch + us) * US


def test_slices_have_their_sequences_names_and_clocks(pipeline):
    layout = [
        ("reader", "read", 100, 1000, 0),
        ("reader", "decode", 200, 500, 1),
        ("trainer", "train", 2000, 4000, 0),
        ("uploads", "upload", 5000, 3000, 0),
    ]
    expected = [("trainer", "checkpoint", wall_clock(2, 1500), 0, 0)] + [
        (track, name, wall_clock(batch, at), dur * US, depth)
        for track, name, at, dur, depth in layout
        for batch in BATCHES
    ]
    rows = pipeline.query(f"select t.name, s.name, s.ts, s.dur, s.depth from {SLICES}")
    assert sorted(rows) == sorted(expected)


def test_descriptors_categories_and_arguments(pipeline):
    rows = pipeline.query(
        "select p.pid, p.name, t.tid, s.category, arg(s.args, 'batch'), arg(s.args, 'file') "
        f"from {SLICES} where s.name = 'read' order by s.ts"
    )
    assert rows == [("300", "pipeline", "301", "pipeline", f"{n}", f"shard-{n}") for n in BATCHES]


def test_counters(pipeline):
    assert pipeline.query("select name, ts, value from counter order by name, ts") == [
        *(("loss", wall_clock(batch, 6000), 0.5**batch) for batch in BATCHES),
        *(("queue length", wall_clock(batch, 1100), batch + 1) for batch in BATCHES),
    ]


def test_flows(pipeline):
    rows = pipeline.query(f"select a.name, b.name, b.ts - a.ts from {FLOWS}")
    assert rows == [("read", "train", 1900 * US)] * 3


def test_packets_of_other_kinds_are_counted_and_lose_nothing(pipeline):
    assert pipeline.query("select severity, count from problem") == [("note", 2)]
    assert pipeline.info()["complete"]


def test_chromium_reads_as_in_the_trace_processor(tracewell, tmp_path):
    path = tmp_path / "page.pftrace"
    path.write_bytes(inflated(CHROMIUM))
    flows = "select '(flows)', count(*), 0 from flow"
    expected = peers.perfetto(path, f"{peers.PERFETTO_SLICES} union all {flows}")
    trace = tracewell(CHROMIUM)
    assert trace.info()["flows"] == expected.pop("(flows)")[0]
    assert slice_totals(trace) == expected
    assert_whole(trace)


def test_the_pages_own_measures(tracewell):
    rounds = tracewell(CHROMIUM).query("select category, dur from slice where name = 'round'")
    assert [category for category, dur in rounds if dur > 4900 * US] == ["blink.user_timing"] * 3
