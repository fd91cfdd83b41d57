"""A live VizTracer recording."""

import subprocess
import sys

import pytest

from reference import PROGRAMS, SLICES, Reference, assert_same_slices, assert_whole

pytestmark = pytest.mark.quick


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("viztracer") / "threads.json"
    subprocess.run([sys.executable, PROGRAMS / "threads.py", path], check=True, timeout=60)
    return path


def test_every_call_is_kept(tracewell, path):
    assert_same_slices(tracewell(path), Reference.read(path).slices())
    assert_whole(tracewell(path))


def test_threads_have_their_names(tracewell, path):
    rows = tracewell(path).query(f"select distinct t.tid, t.name from {SLICES} where s.dur > 0")
    assert dict(rows) == Reference.read(path).thread_names()
    assert "wörker 2" in dict(rows).values()


def test_recursion_nests(tracewell, path):
    rows = tracewell(path).query(
        f"select t.name, count(*), max(s.depth) - min(s.depth) + 1 from {SLICES} "
        "where s.name like 'descend %' group by t.name order by t.name"
    )
    assert rows == [("wörker 0", 10, 10), ("wörker 1", 20, 20), ("wörker 2", 30, 30)]


def test_self_time_leaves_out_the_child(tracewell, path):
    calls = [s for s in Reference.read(path).slices() if s.name.startswith("descend ")]
    outer, inner, *_ = sorted(s for s in calls if s.tid == calls[0].tid)
    rows = tracewell(path).query(
        f"select s.self_dur from {SLICES} where t.tid = '{outer.tid}' and s.ts = {outer.ts}"
    )
    assert rows == [(outer.dur - inner.dur,)]


def test_instants_keep_their_thread_and_arguments(tracewell, path):
    rows = tracewell(path).query(
        f"select t.name, s.dur, arg(s.args, 'worker') from {SLICES} "
        "where s.name = 'finished' order by t.name"
    )
    assert rows == [(f"wörker {number}", 0, str(number)) for number in range(3)]


def test_counter_has_each_value(tracewell, path):
    rows = tracewell(path).query("select ts, value from counter order by ts")
    assert rows == sorted(Reference.read(path).counters())
    assert [value for _, value in rows] == [0.25, 0.5, 0.75]
