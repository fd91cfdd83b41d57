"""Nsight Systems: a real export of CPU work, and synthetic exports of GPU work.

`fixtures/record_nsys.py` and `fixtures/write_nsys.py` made them.
"""

import csv
import sqlite3
from contextlib import closing

import pytest
from pyarrow import parquet

from reference import FIXTURES, FLOWS, SAMPLES, SLICES, assert_whole, inflated, slice_totals
from tables import read_tables, weights_by_stack

pytestmark = pytest.mark.quick

REAL = FIXTURES / "nsys/busy.sqlite.gz"
NEW = FIXTURES / "nsys/stand-in-new.sqlite"
OLD = FIXTURES / "nsys/stand-in-old.sqlite"

EPOCH_NS = 1_750_000_000_123_456_789
SECRET = "planted-secret-5f3a9c"
US = 1000
GEMM = "void gemm<float>(float *)"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


def ask_export(sql):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(inflated(REAL))
        return database.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("report", "name", "count"),
    [("nvtx_sum", "Range", "Instances"), ("osrt_sum", "Name", "Num Calls")],
)
def test_stats_agrees_with_nsys_stats(tracewell, report, name, count):
    ours = {row["name"]: row for row in tracewell(REAL).stats()["slices"]}
    theirs = list(csv.DictReader((FIXTURES / f"nsys/busy.{report}.csv").read_text().splitlines()))
    assert theirs
    columns = {"count": count, "total_ns": "Total Time (ns)"}
    columns |= {f"{key}_ns": f"{key.title()} (ns)" for key in ("min", "max")}
    columns |= {"mean_ns": "Avg (ns)", "median_ns": "Med (ns)"}
    for row in theirs:
        got = ours[row[name].removeprefix(":")]
        expected = {key: float(row[column]) for key, column in columns.items()}
        assert {key: got[key] for key in columns} == pytest.approx(expected, abs=0.9, rel=0)


def test_nvtx_ranges_nest_on_their_threads(tracewell):
    rows = tracewell(REAL).query(
        f"select s.name, s.kind, t.name, up.name from {SLICES} "
        "left join slice up on up.id = s.parent_id "
        "where s.name in ('compute', 'background') order by 1, s.ts"
    )
    assert rows == [
        ("background", "annotation", "busy worker", None),
        *(("compute", "annotation", "busy", f"step {number}") for number in (1, 2, 3)),
    ]
    assert slice_totals(tracewell(REAL), "kind = 'step'").keys() == {"step 1", "step 2", "step 3"}
    assert_whole(tracewell(REAL))


def test_a_mark_is_an_instant_on_the_wall_clock(tracewell):
    expected = ask_export(
        "select utcEpochNs + start, 0 from NVTX_EVENTS, TARGET_INFO_SESSION_START_TIME "
        "where text = 'trained'"
    )
    assert tracewell(REAL).query("select ts, dur from slice where name = 'trained'") == expected


def test_every_sample_has_its_time_thread_and_leaf(tracewell):
    expected = ask_export(
        "select utcEpochNs + start, cast(globalTid & 0xffffff as text), value "
        "from TARGET_INFO_SESSION_START_TIME, COMPOSITE_EVENTS e "
        "join SAMPLING_CALLCHAINS c on c.id = e.id and stackDepth = 0 "
        "join StringIds s on s.id = symbol order by 1"
    )
    assert (
        tracewell(REAL).query(f"select s.ts, t.tid, s.name from {SAMPLES} order by 1") == expected
    )


@pytest.mark.parametrize(("path", "steps"), [(NEW, 4), (OLD, 2)], ids=["new", "old"])
def test_device_work_and_its_launches(tracewell, path, steps):
    rows = tracewell(path).query(
        "select a.kind, split_part(a.name, '_v', 1), b.kind, b.dur, b.ts - a.ts, "
        f"cast(arg(b.args, 'bytes') as bigint), count(*) from {FLOWS} "
        "where f.kind = 'launch' and b.kind != 'wait' group by 1, 2, 3, 4, 5, 6"
    )
    expected = {
        ("api", "cudaMemcpyAsync", "copy", 500 * US, 100 * US, 4_000_000, steps),
        ("api", "cudaLaunchKernel", "kernel", 3000 * US, 750 * US, None, steps),
        ("api", "cuLaunchKernelEx", "collective", 2000 * US, 2700 * US, None, steps),
        ("api", "cudaMemcpy", "copy", 200 * US, 50 * US, 1_000_000, steps),
    }
    if path == NEW:
        expected.add(("api", "cudaMemsetAsync", "memset", 100 * US, 500 * US, 1024, steps))
    assert set(rows) == expected
    assert_whole(tracewell(path))


@pytest.mark.parametrize(("path", "processes"), [(NEW, 2), (OLD, 1)], ids=["new", "old"])
def test_nvtx_names_and_kinds(tracewell, path, processes):
    assert slice_totals(tracewell(path), "kind = 'step'") == {
        f"iteration_{number}": (processes, processes * 9000 * US) for number in (1, 2)
    }
    assert slice_totals(tracewell(path), "kind = 'annotation'") == {
        "epoch": (processes, processes * 25_000 * US),
        "forward": (2 * processes, 2 * processes * 300 * US),
        "logged": (2 * processes, 0),
    }


def test_kernels_lie_on_their_device_and_stream(tracewell):
    rows = tracewell(NEW).query(
        f"select distinct s.name, cast(t.device as int), cast(t.stream as int) from {SLICES} "
        "where s.kind in ('kernel', 'collective')"
    )
    streams = [(GEMM, 7), (ALL_REDUCE, 13)]
    assert set(rows) == {(name, gpu, stream) for name, stream in streams for gpu in (0, 1)}


def test_equal_correlation_ids_do_not_link_two_processes(tracewell):
    rows = tracewell(NEW).query(
        f"select distinct p.pid, cast(there.device as int) from {FLOWS} "
        "join track here on here.id = a.track_id join process p on p.id = here.process_id "
        "join track there on there.id = b.track_id where b.kind = 'kernel' order by 1"
    )
    assert rows == [("4100", 0), ("4200", 1)]


def test_synchronisation_os_calls_and_samples(tracewell):
    trace = tracewell(NEW)
    assert trace.query("select count(*) from slice where kind = 'wait' and dur = 4480000") == [(4,)]
    assert slice_totals(trace, "name = 'read'") == {"read": (4, 4 * 400 * US)}
    assert weights_by_stack(trace) == {("main", "train", "decode"): 8, ("main", "train"): 4}


def test_names_and_the_wall_clock(tracewell):
    sql = (
        f"select p.pid, t.name, p.host, s.ts from {SLICES} where s.name = 'iteration_1' order by 1"
    )
    start = 10_000 * US
    assert tracewell(NEW).query(sql) == [
        (pid, "trainer", "example-host", EPOCH_NS + start) for pid in ("4100", "4200")
    ]
    assert tracewell(OLD).query(sql) == [("4100", None, None, start)]


def test_a_step_keeps_the_work_that_it_launched(tracewell):
    sql = f"select distinct ts from slice where name = '{GEMM}'"
    assert tracewell(NEW, "--step", "2").query(sql) == [(EPOCH_NS + 22_000 * US,)]


def test_device_time_and_bandwidth(tracewell):
    stats = tracewell(NEW).stats()
    # In a step: two copies, a memset, and two kernels that together cover 4 ms.
    assert [device["busy_ns"] for device in stats["devices"]] == [2 * (700 + 100 + 4000) * US] * 2
    copies = {(row["count"], row["bytes"], row["bytes_per_second"]) for row in stats["copies"]}
    assert copies >= {(4, 16_000_000, 8e9), (4, 4_000_000, 5e9)}


def test_the_environment_reaches_no_table_and_no_output(tracewell, tmp_path):
    assert SECRET.encode() in NEW.read_bytes()
    trace = tracewell(NEW)
    assert SECRET not in repr(read_tables(trace))
    commands = [["info"], ["info", "--json"], ["stats"], ["stats", "--json"]]
    for form in ["chrome", "perfetto", "speedscope", "folded", "svg"]:
        commands.append(["convert", "--to", form, "-o", "-"])
    for command in commands:
        done = trace.run(*command)
        assert done.returncode == 0 and done.stdout
        assert SECRET.encode() not in done.stdout + done.stderr, command
    assert SECRET.encode() not in inflated(trace.convert(tmp_path / "out.pb.gz"))
    stored = parquet.ParquetFile(trace.convert(tmp_path / "out.parquet"))
    assert SECRET not in repr([stored.read().to_pylist(), stored.metadata.metadata])
