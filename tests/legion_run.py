"""A synthetic Legion run on two nodes, small enough to check by hand. Times are in microseconds.

`main` launches `left` on node 0 and, by a message, `right` on node 1's GPU, and waits. A copy takes
the result of `right` back, and `join` needs both that and `left`.
"""

import legion_log

US = 1000
ZERO_NS = 1_750_000_000_000_000_000
# Node 1's wall clock is this far ahead.
AHEAD_NS = 7 * US
TIMES = "create ready start stop gpu_start gpu_stop destroy spawn performed"
TIMES += " wait_start wait_ready wait_end"
CPU, GPU, UTILITY = 2, 1, 3
SYSTEM, FRAMEBUFFER = 2, 6
MAIN, LEFT, RIGHT, JOIN, SEND, COPY, BOTH, DONE, HERE, THERE = (2**63 + n for n in range(1, 11))
SOURCE = '["solve.py:12", {"file": "solve.py", "line": 12}]'


def processor(node, index):
    return 0x1D << 56 | node << 40 | index


def memory(node):
    return 0x1E << 56 | node << 40


def record(sort, /, **values):
    return sort, {
        key: value * US if key in TIMES.split() else value for key, value in values.items()
    }


def work(sort, times, /, **values):
    return record(sort, **dict(zip(TIMES.split(), times, strict=False)), **values)


def task(op, on, times, sort="TaskInfo", **values):
    return work(sort, times, op_id=op, task_id=op, variant_id=1, proc_id=on, **values)


def machine(node, nodes=2, zero_ns=ZERO_NS):
    return [
        record("MachineDesc", node_id=node, num_nodes=nodes, hostname=f"n{node}", process_id=77),
        record("ZeroTime", zero_time=zero_ns + node * AHEAD_NS),
    ]


def node0():
    first, second = processor(0, 1), processor(0, 2)
    names = {1: "main", 2: "left", 3: "right", 4: "join"}
    return [
        *machine(0),
        *(record("ProcDesc", proc_id=proc_id, kind=CPU) for proc_id in (first, second)),
        record("MemDesc", mem_id=memory(0), kind=SYSTEM, capacity=1000),
        record("TaskKind", task_id=2, name="unnamed", overwrite=0),
        task(1, first, (10, 10, 10, 1000), fevent=MAIN),
        record(
            "TaskWaitInfo", op_id=1, wait_start=100, wait_ready=900, wait_end=910, wait_event=DONE
        ),
        record("RuntimeCallInfo", kind=0, start=90, stop=920, proc_id=first, fevent=MAIN),
        record("MapperCallInfo", kind=0, op_id=2, start=30, stop=40, proc_id=first, fevent=MAIN),
        # It runs while `main` waits, on the same processor.
        task(2, first, (20, 105, 110, 300), creator=MAIN, fevent=LEFT),
        task(4, second, (60, 710, 750, 890), creator=MAIN, critical=BOTH, fevent=JOIN),
        record("EventMergerInfo", result=BOTH, fevent=MAIN, performed=55, pre0=LEFT, pre1=COPY),
        record("EventTriggerInfo", result=DONE, fevent=MAIN, performed=65, precondition=JOIN),
        record(
            "InstTimelineInfo",
            inst_uid=HERE,
            inst_id=0x41,
            mem_id=memory(0),
            size=250,
            op_id=4,
            create=45,
            ready=50,
            destroy=950,
        ),
        record("PhysicalInstRegionDesc", inst_uid=HERE, ispace_id=5, fspace_id=6, tree_id=7),
        record("PhysicalInstLayoutDesc", inst_uid=HERE, field_id=8, fspace_id=6),
        record("LogicalRegionDesc", ispace_id=5, fspace_id=6, tree_id=7, name="grid"),
        record("FieldDesc", unique_id=6, field_id=8, name="heat"),
        record("OperationInstance", op_id=1, parent_id=2**64 - 1, kind=0, provenance=0),
        *(record("OperationInstance", op_id=op, parent_id=1, provenance=9) for op in (2, 3, 4)),
        record("Provenance", provenance=9, prov=SOURCE),
        *(record("TaskKind", task_id=op, name=name, overwrite=1) for op, name in names.items()),
        *(record("TaskVariant", task_id=op, variant_id=1, name=f"v{op}") for op in names),
        record("RuntimeCallDesc", kind=0, name="get_result"),
        record("MapperCallDesc", kind=0, name="map_task"),
        record("MetaDesc", kind=0, name="Send Task"),
    ]


def node1():
    """Node 1's log has no names; they are in node 0's log."""
    utility, gpu = processor(1, 0), processor(1, 1)
    return [
        *machine(1),
        record("ProcDesc", proc_id=utility, kind=UTILITY),
        record("ProcDesc", proc_id=gpu, kind=GPU),
        record("MemDesc", mem_id=memory(1), kind=FRAMEBUFFER, capacity=0),
        work(
            "MessageInfo",
            (80, 80, 85, 150),
            spawn=50,
            op_id=3,
            lg_id=0,
            proc_id=utility,
            creator=MAIN,
            fevent=SEND,
        ),
        task(3, gpu, (140, 140, 200, 250, 260, 600), "GPUTaskInfo", creator=SEND, fevent=RIGHT),
        work(
            "CopyInfo",
            (145, 605, 605, 700),
            op_id=4,
            size=250,
            creator=SEND,
            critical=RIGHT,
            fevent=COPY,
        ),
        record(
            "CopyInstInfo",
            src=memory(1),
            dst=memory(0),
            src_fid=8,
            dst_fid=8,
            src_inst=THERE,
            dst_inst=HERE,
            fevent=COPY,
        ),
    ]


def write(directory, *logs, **options):
    paths = [directory / f"prof_{index}.log" for index in range(len(logs))]
    for path, records in zip(paths, logs, strict=True):
        path.write_bytes(legion_log.write(records, **options))
    return paths
