"""Journals of each released version of the format go on reading as they did."""

import pytest

from recorder import callers, problems
from reference import FIXTURES, SAMPLES, SLICES
from tables import weights_by_stack

pytestmark = pytest.mark.quick


@pytest.fixture(scope="module")
def version_1(tracewell):
    return tracewell(FIXTURES / "journal/v1.tw.gz")


def test_totals(version_1):
    info = version_1.info()
    totals = [info[key] for key in ("tracks", "slices", "samples", "counters", "complete")]
    assert totals == [11, 5224, 14, 15, True]
    assert (info["start_ns"], info["end_ns"]) == (1798233961675241216, 1798233962338572721)
    assert problems(version_1) == {"unfinished": "repair"}


def test_processes_and_threads(version_1):
    rows = version_1.query(
        f"select distinct p.pid, p.name, host, rank, t.tid, t.name from {SLICES} order by 1, 6"
    )
    process = ("python3.11 story.py", "example-host", 2)
    assert rows == [
        ("7", *process, "7", "MainThread"),
        ("7", *process, "11", "löader"),
        ("9", *process, "9", "MainThread"),
    ]


def test_calls(version_1):
    rows = version_1.query(
        "select s.name, category, depth, count(*), min(ts), sum(dur), min(args) "
        f"from {SLICES} where t.tid = '7' and depth >= 4 group by 1, 2, 3 order by 5"
    )
    place = '{"file":"/mnt/story.py","line":13}'
    assert rows == [
        ("step", "python", 4, 2500, 1798233962322684009, 692227, place),
        ("math.sqrt", "c", 5, 2500, 1798233962322699302, 299440, None),
        ("gc.collect", "c", 4, 1, 1798233962324032592, 9699251, None),
        ("garbage collection", "gc", 5, 1, 1798233962324042257, 9684178, None),
    ]
    assert callers(version_1, "step") == ["train", "epoch", "main", "<module>"]


def test_spans_and_marks(version_1):
    rows = version_1.query(
        "select name, category, ts, dur, unfinished, args from slice "
        "where kind = 'annotation' order by ts"
    )
    assert rows == [
        ("load", "span", 1798233962119743612, 200213736, False, '{"batch":3,"source":"disk"}'),
        ("loaded", "mark", 1798233962320077227, 0, False, '{"rows":128}'),
        ("epoch", "span", 1798233962322630529, 15942192, True, None),
    ]


def test_samples(version_1):
    rows = version_1.query(
        f"select t.tid, unit, count(*), sum(weight) from {SAMPLES} "
        "where s.name = 'spin' group by 1, 2 order by 3"
    )
    assert rows == [("9", "ns", 1, 20_000_000), ("11", "ns", 11, 220_000_000)]
    in_loader = ("Thread._bootstrap", "Thread._bootstrap_inner", "Thread.run", "load", "spin")
    assert weights_by_stack(version_1)[in_loader] == 220_000_000


def test_counters(version_1):
    rows = version_1.query("select name, count(*), max(value) from counter group by 1 order by 1")
    assert rows == [("CPU", 7, 0.64), ("Memory", 6, 15114240), ("loss", 2, 0.5)]


def test_exits(version_1):
    exits = [
        (e["pid"], e["exit_code"], e["signal"], {t["track"]: t["stack"] for t in e["in_flight"]})
        for e in version_1.info()["endings"]
    ]
    main = ["posix.abort", "epoch", "main (/mnt/story.py:46)", "<module> (/mnt/story.py:1)"]
    assert exits == [
        ("7", None, 6, {"MainThread": main, "löader": ["load (/mnt/story.py:23)"]}),
        ("9", 3, None, {}),
    ]


def test_device_work_and_a_fault(tracewell):
    trace = tracewell(FIXTURES / "journal/v1-devices.tw.gz")
    rows = trace.query(
        "select name, unfinished, count(*), min(ts), sum(dur), min(args) from slice "
        "where kind = 'kernel' group by 1, 2 order by 1"
    )
    sizes = '{"global":[1024],"local":[32]}'
    assert rows[0] == ("fill", False, 50, 1798317087454946406, 2285240, sizes)
    assert [row[:3] for row in rows[1:]] == [("scribble", True, 1)]
    info = trace.info()
    failed, crashed = (exit for exit in info["endings"] if exit["name"] == "opencl")
    assert [call["error"] for call in failed["failed"]] == ["CL_INVALID_WORK_GROUP_SIZE"]
    assert crashed["fault"]["stack"][0] == "_pocl_kernel_scribble_workgroup (scribble.so)"
    assert (info["flows"], info["complete"]) == (57, True)
