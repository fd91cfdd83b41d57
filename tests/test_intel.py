"""Synthetic traces of Intel's unitrace and onetrace. `fixtures/write_intel.py` made them."""

import pytest

from reference import FIXTURES, FLOWS, SLICES, Reference, assert_same_slices, assert_whole

pytestmark = pytest.mark.quick

DIRECTORY = FIXTURES / "intel"
RANKS = [DIRECTORY / "unitrace-rank0.json", DIRECTORY / "unitrace-rank1.json"]
ONETRACE = DIRECTORY / "onetrace.json"
EPOCH_NS = 1_750_000_000_000_000_000
US = 1000

both_tools = pytest.mark.parametrize("path", [RANKS[0], ONETRACE], ids=["unitrace", "onetrace"])


def test_unitrace_keeps_every_slice_to_the_nanosecond(tracewell):
    assert_same_slices(tracewell(RANKS[0]), Reference.read(RANKS[0]).slices())


@both_tools
def test_calls_launch_their_work(tracewell, path):
    rows = tracewell(path).query(
        f"select a.kind, a.name, b.kind, b.dur, b.ts - a.ts, count(*) from {FLOWS} "
        "where f.kind = 'launch' group by 1, 2, 3, 4, 5"
    )
    assert set(rows) == {
        ("api", "zeCommandListAppendMemoryCopy", "copy", 400 * US, 100 * US, 3),
        ("api", "zeCommandListAppendMemoryFill", "memset", 50 * US, 450 * US, 3),
        ("api", "zeCommandListAppendLaunchKernel", "kernel", 3000 * US, 500 * US, 3),
        ("api", "zeCommandListAppendMemoryCopy", "copy", 100 * US, 3550 * US, 3),
    }
    assert tracewell(path).info()["slices"] == 27


def test_a_run_that_ended_well_is_whole(tracewell):
    assert_whole(tracewell(RANKS[0]))
    # onetrace never closes its list.
    assert tracewell(ONETRACE).query("select severity, kind from problem") == [
        ("repair", "unclosed_array")
    ]


@both_tools
def test_only_device_work_lies_on_a_device(tracewell, path):
    rows = tracewell(path).query(f"select distinct s.kind from {SLICES} where device is not null")
    assert {kind for (kind,) in rows} == {"copy", "memset", "kernel"}
    assert [device["busy_ns"] for device in tracewell(path).stats()["devices"]] == [3 * 3550 * US]


def test_onetrace_is_put_on_the_wall_clock(tracewell):
    assert tracewell(ONETRACE).info()["start_ns"] == EPOCH_NS + 100 * US


def test_unitrace_gives_the_size_of_a_copy_in_its_name(tracewell):
    copies = {(row["count"], row["bytes"]) for row in tracewell(RANKS[0]).stats()["copies"]}
    assert copies >= {(3, 3 * 4194304), (3, 3 * 1048576)}


def test_work_leads_back_to_the_call_that_waited_for_it(tracewell):
    sql = f"select b.name, count(distinct a.id) from {FLOWS} where f.kind != 'launch' group by 1"
    assert tracewell(RANKS[0]).query(sql) == [("zeEventHostSynchronize", 12)]


def test_ranks_come_in_order_and_their_equal_pids_stay_apart(tracewell):
    trace = tracewell(*reversed(RANKS))
    sql = "select rank, host from process where pid = '5100' order by id"
    assert trace.query(sql) == [(0, "node0"), (1, "node1")]
    rows = tracewell(*RANKS, "--rank", "1").query(f"select rank, count(*) from {SLICES} group by 1")
    assert rows == [(1, 27)]


@pytest.mark.parametrize(
    ("name", "slices", "kernels"),
    [("unitrace-unclosed", 27, 3), ("unitrace-crashed", 20, 2), ("onetrace-crashed", 24, 2)],
)
def test_a_crash_loses_only_what_was_not_written(tracewell, name, slices, kernels):
    trace = tracewell(DIRECTORY / f"{name}.json")
    sql = "select count(*), count(*) filter (where kind = 'kernel') from slice"
    assert trace.query(sql) == [(slices, kernels)]
    assert not trace.info()["complete"]
