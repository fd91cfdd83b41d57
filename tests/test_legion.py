"""How a Legion run is imported, checked on synthetic logs."""

import json

import pytest

from legion_run import (
    AHEAD_NS,
    CPU,
    HERE,
    MAIN,
    SYSTEM,
    US,
    ZERO_NS,
    machine,
    memory,
    node0,
    node1,
    processor,
    record,
    task,
    work,
    write,
)
from reference import FLOWS, SLICES

pytestmark = pytest.mark.quick

START = f"(s.ts + p.clock_offset_ns - {ZERO_NS}) / {US}"
ONE_CPU = [*machine(0, nodes=1), record("ProcDesc", proc_id=processor(0, 1), kind=CPU)]


@pytest.fixture(scope="module")
def run(tracewell, tmp_path_factory):
    return tracewell(*write(tmp_path_factory.mktemp("run"), node1(), node0()))


def args_of(trace, name, category):
    sql = f"select args from slice where name = '{name}' and category = '{category}'"
    [(args,)] = trace.query(sql)
    return json.loads(args)


def counter(trace, name):
    sql = f"select (ts - {ZERO_NS}) / {US}, value from counter where name = '{name}' order by ts"
    return trace.query(sql)


def test_the_nodes_make_one_machine(run):
    rows = run.query("select name, host, pid, rank, clock_offset_ns from process")
    assert rows == [("Node 0", "n0", "77", 0, 0), ("Node 1", "n1", "77", 1, -AHEAD_NS)]
    assert [(source["format"], source["rank"]) for source in run.info()["sources"]] == [
        ("legion", 0),
        ("legion", 1),
    ]
    assert run.info()["problems"] == []


def test_every_slice_has_its_place(run):
    columns = f"t.name, s.name, category, kind, lane, depth, {START}, dur / {US}, self_dur / {US}"
    rows = run.query(
        f"select {columns} from {SLICES} where category <> 'critical path' order by s.id"
    )
    channel = "node 1 Framebuffer 0 to System 0"
    assert rows == [
        ("CPU 1", "main", "task", "task", 0, 0, 10, 990, 150),
        ("CPU 1", "map_task", "mapper call", "host", 0, 1, 30, 10, 10),
        ("CPU 1", "get_result", "runtime call", "host", 0, 1, 90, 830, 20),
        ("CPU 1", "waiting", "waiting", "wait", 0, 2, 100, 800, 800),
        ("CPU 1", "ready", "ready", "wait", 0, 2, 900, 10, 10),
        ("CPU 1", "left", "task", "task", 1, 0, 110, 190, 190),
        ("CPU 2", "join", "task", "task", 0, 0, 750, 140, 140),
        ("System memory 0", "grid {heat}", "instance", "annotation", 0, 0, 50, 900, 900),
        (channel, "Copy Framebuffer to System", "copy", "copy", 0, 0, 605, 95, 95),
        ("GPU 1 host", "right", "task", "task", 0, 0, 200, 50, 50),
        ("GPU 1 device", "right", "gpu kernel", "kernel", 0, 0, 260, 340, 340),
        ("Utility 0", "Send Task", "message", "host", 0, 0, 85, 65, 65),
    ]


def test_arguments_draw_on_the_other_nodes_log(run):
    assert args_of(run, "right", "task") == {
        "variant": "v3",
        "op_id": 3,
        "parent_op_id": 1,
        "parent": "main",
        "provenance": "solve.py:12",
        "file": "solve.py",
        "line": 12,
        "deferred_ns": 0,
        "delayed_ns": 60 * US,
    }
    assert args_of(run, "join", "task")["deferred_ns"] == 650 * US
    assert args_of(run, "Send Task", "message")["latency_ns"] == 30 * US
    copy = args_of(run, "Copy Framebuffer to System", "copy")
    assert (copy["bytes"], copy["fields"]) == (250, "field 8 to grid, heat in 0x41")
    instance = args_of(run, "grid {heat}", "instance")
    assert [instance[key] for key in ("bytes", "regions", "fields", "operation")] == [
        250,
        "grid",
        "heat",
        "join",
    ]


def test_utilisation_leaves_out_waits(run):
    levels = [(0, 0), (10, 0.5), (100, 0), (110, 0.5), (300, 0), (750, 0.5), (890, 0), (910, 0.5)]
    assert counter(run, "CPU utilisation") == [*levels, (1000, 0)]
    assert counter(run, "System memory 0 utilisation") == [(0, 0), (50, 0.25), (950, 0)]
    assert counter(run, "node 1 Framebuffer 0 to System 0 utilisation") == [
        (0, 0),
        (605, 1),
        (700, 0),
    ]


def test_creators_and_critical_inputs_are_flows(run):
    rows = run.query(
        f"select a.name, a.kind, b.name, f.kind from {FLOWS} where b.category <> 'critical path'"
    )
    copy = "Copy Framebuffer to System"
    assert set(rows) == {
        *(("main", "task", name, "other") for name in ("left", "join", "Send Task")),
        ("Send Task", "host", "right", "other"),
        ("Send Task", "host", copy, "launch"),
        ("right", "task", "right", "launch"),
        ("right", "kernel", copy, "dependency"),
        (copy, "copy", "join", "dependency"),
        ("join", "task", "waiting", "dependency"),
    }


def test_the_critical_path_is_one_chain_across_the_nodes(run):
    sql = f"select {START}, s.name from {SLICES} where category = 'critical path' order by ts"
    queued, latency = "(ready, not yet run)", "(event latency)"
    assert run.query(sql) == [
        (10, "main"),
        (50, "(message in transit)"),
        (80, queued),
        (85, "Send Task"),
        (140, queued),
        (200, "right"),
        (250, queued),
        (260, "right"),
        (600, latency),
        (605, "Copy Framebuffer to System"),
        (700, latency),
        (710, queued),
        (750, "join"),
        (890, latency),
        (900, queued),
        (910, "main"),
    ]
    assert sum(row["total_ns"] for row in run.stats()["critical_path"]) == 990 * US


def test_an_unlogged_input_gives_no_link_and_is_named_on_the_path(tracewell, tmp_path):
    trace = tracewell(*write(tmp_path, node0()))
    assert trace.query(f"select a.name from {FLOWS} where b.name = 'join' and b.kind = 'task'") == [
        ("main",)
    ]
    sql = f"select {START}, dur / {US} from {SLICES} where s.name = '(cause not logged)'"
    assert (300, 410) in trace.query(sql)


def test_a_cycle_of_events_ends(tracewell, tmp_path):
    on = processor(0, 1)
    records = [
        task(1, on, (1, 5, 5, 9), critical=7, creator=MAIN, fevent=MAIN),
        record("EventTriggerInfo", result=7, fevent=MAIN, performed=2, precondition=8),
        record("EventTriggerInfo", result=8, fevent=MAIN, performed=3, precondition=7),
    ]
    path = tracewell(*write(tmp_path, ONE_CPU + records)).stats()["critical_path"]
    assert sum(row["total_ns"] for row in path) == 8 * US


def test_stats_has_running_times_by_variant(run):
    keys = ("category", "name", "variant", "count", "total_ns", "running_ns")
    assert [tuple(row[key] for key in keys) for row in run.stats()["tasks"][:3]] == [
        ("gpu kernel", "right", "v3", 1, 340 * US, 340 * US),
        ("task", "left", "v2", 1, 190 * US, 190 * US),
        ("task", "main", "v1", 1, 990 * US, 150 * US),
    ]
    assert [
        (device["rank"], device["device"], device["busy_ns"]) for device in run.stats()["devices"]
    ] == [(1, 0, 340 * US)]


def test_a_copy_takes_a_box_on_each_channel_and_counts_its_bytes_once(tracewell, tmp_path):
    a, b = memory(0), memory(0) + 1
    legs = [(a, b, 0), (a, b, 0), (b, a, 0), (a, 0, 1), (0, b, 0), (0, a, 1), (a, 0, 0)]
    records = [
        *(record("MemDesc", mem_id=mem_id, kind=SYSTEM) for mem_id in (a, b)),
        work("CopyInfo", (1, 1, 2, 3), size=64, fevent=5),
        *(record("CopyInstInfo", src=s, dst=d, indirect=i, fevent=5) for s, d, i in legs),
        work("FillInfo", (1, 1, 2, 3), size=8, fevent=6),
        record("FillInstInfo", dst=b, dst_inst=HERE, fevent=6),
        work("PartitionInfo", (1, 1, 2, 3), part_op=9),
    ]
    trace = tracewell(*write(tmp_path, ONE_CPU + records))
    assert trace.query(
        f"select t.name, s.name, arg(args, 'bytes') from {SLICES} order by s.id"
    ) == [
        ("System 0 to System 1", "Copy System to System", "64"),
        ("System 1 to System 0", "Copy System to System", None),
        ("Gather to System 1", "Gather to System", None),
        ("Scatter from System 0", "Scatter from System", None),
        ("Fill System 1", "Fill System", "8"),
        ("Partitioning", "Partition by field", None),
    ]


def test_a_log_of_2023_has_provenance_in_place_and_calls_without_a_caller(tracewell, tmp_path):
    on = processor(0, 1)
    records = [
        record("TaskWaitInfo", op_id=1, wait_start=20, wait_ready=80, wait_end=80),
        task(1, on, (1, 1, 10, 100)),
        task(2, on, (1, 1, 30, 50)),
        *(record("MapperCallInfo", kind=0, start=at, stop=at + 5, proc_id=on) for at in (40, 90)),
        record("OperationInstance", op_id=2, parent_id=1, provenance="old.cc:3"),
    ]
    trace = tracewell(*write(tmp_path, ONE_CPU + records, version="1.0"))
    sql = f"select name, self_dur / {US}, arg(args, 'provenance') from slice where kind = 'task'"
    assert sorted(trace.query(sql)) == [("task 1", 25, None), ("task 2", 15, "old.cc:3")]


def test_reversed_gpu_times_make_the_shortest_kernel(tracewell, tmp_path):
    reversed_times = task(1, processor(0, 1), (1, 1, 2, 3, 9, 5), "GPUTaskInfo")
    trace = tracewell(*write(tmp_path, [*ONE_CPU, reversed_times]))
    assert trace.query(f"select ts + dur - {ZERO_NS}, dur from slice where kind = 'kernel'") == [
        (5 * US, 1)
    ]
