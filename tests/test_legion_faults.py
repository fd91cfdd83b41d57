"""Legion logs that are missing, mixed up, cut or garbled."""

import gzip

import pytest

import legion_log
from legion_run import ZERO_NS, machine, node0, node1, record, write
from packing import as_tar
from reference import FIXTURES, inflated

pytestmark = pytest.mark.quick

TASKS = "select count(*) from slice where category = 'task'"


def problems(trace):
    return {
        problem["kind"]: (problem["severity"], problem["message"])
        for problem in trace.info()["problems"]
    }


def test_a_missing_node_is_named(tracewell, tmp_path):
    trace = tracewell(*write(tmp_path, node1()))
    severity, message = problems(trace)["missing_node"]
    assert severity == "loss" and "had 2 nodes, and the log of node 0 is missing" in message
    assert trace.query("select name from slice where category = 'task'") == [("task 3",)]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (machine(0, zero_ns=ZERO_NS + 1), "both are of node 0"),
        (machine(1, nodes=4), "its run had 4 nodes, not 2"),
        (machine(1, zero_ns=ZERO_NS + 60 * 10**9), "started 60.0 s apart"),
    ],
)
def test_logs_of_two_runs_are_kept_apart(tracewell, tmp_path, other, cause):
    trace = tracewell(*write(tmp_path, node0(), other + node1()[len(other) :]))
    assert cause in problems(trace)["different_runs"][1]
    sql = "select name from slice where category = 'task' order by 1"
    assert trace.query(sql) == [("join",), ("left",), ("main",), ("task 3",)]


def test_two_whole_runs_in_one_archive(tracewell, tmp_path):
    later = [
        machine(node, zero_ns=ZERO_NS + 10**11) + log[2:]
        for node, log in enumerate([node0(), node1()])
    ]
    logs = [node0(), later[1], later[0], node1()]
    path = tmp_path / "runs.tar"
    path.write_bytes(as_tar({str(at): legion_log.write(log) for at, log in enumerate(logs)}))
    assert set(problems(tracewell(path))) == {"different_runs"}
    assert tracewell(path).query(f"{TASKS} and name = 'right'") == [(2,)]


def test_a_log_and_its_compressed_copy_count_once(tracewell, tmp_path):
    first, _ = write(tmp_path, node0(), node1())
    (tmp_path / "copy.gz").write_bytes(gzip.compress(first.read_bytes()))
    assert tracewell(tmp_path).query(TASKS) == [(4,)]
    assert "repeats the log of node 0" in problems(tracewell(tmp_path))["skipped_file"][1]


def test_the_ascii_form_is_named(tracewell, tmp_path):
    path = tmp_path / "prof_0.log"
    path.write_text(
        "[0 - 7f1c] 0.000101 {4}{threads}: reservation cannot be satisfied\n"
        "[0 - 7f1c] 0.000202 {3}{legion_prof}: Prof Meta Desc 0 0 0 Scheduler\n"
    )
    done = tracewell(path).run("info")
    assert done.returncode == 1
    assert f"{path}: is a Legion log in the ASCII form" in done.stderr.decode()


def test_a_loss_of_sync_keeps_what_came_before(tracewell, tmp_path):
    records = node0()
    kinds = legion_log.kinds_of(records)
    at = [kind for kind, _ in records].index("RuntimeCallInfo") + 1
    before, whole = (legion_log.write(part, kinds) for part in (records[:at], records))
    path = tmp_path / "log"
    path.write_bytes(before + b"\xee" * 4 + whole[len(before) :])
    [problem] = [
        problem for problem in tracewell(path).info()["problems"] if problem["kind"] == "lost_sync"
    ]
    assert (problem["severity"], problem["offset"]) == ("loss", len(before))
    assert "no record with id 4008636142" in problem["message"]
    assert "RuntimeCallInfo" in problem["message"]
    assert tracewell(path).query(TASKS) == [(1,)]


def test_a_killed_run_shows_as_far_as_its_log_goes(tracewell, tmp_path):
    path = FIXTURES / "legion/killed-1011.gz"
    data = inflated(path)
    tasks = sum(kind == "TaskInfo" for kind, _ in legion_log.read(data)[0])
    # This holds even if the last write ended at a record boundary.
    (tmp_path / "even").write_bytes(data[: max(legion_log.record_ends(data))])
    for trace in (tracewell(path), tracewell(tmp_path / "even")):
        assert trace.query(TASKS) == [(tasks,)] != [(0,)]
        severity, message = problems(trace)["ends_early"]
        assert severity == "loss" and "-lg:prof_footprint" in message


def test_skewed_clocks_and_costly_settings_are_noted(tracewell, tmp_path):
    early = [
        (kind, values | {"spawn": 83_000} if "spawn" in values else values)
        for kind, values in node1()
    ]
    found = problems(
        tracewell(*write(tmp_path, [*node0(), record("RuntimeConfig", debug=1)], early))
    )
    assert "from node 0 to node 1, by 3.0 µs" in found["clock_skew"][1]
    assert found["profiler_message"][1].endswith("a debug build")
