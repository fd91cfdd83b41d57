"""A real log, written again as another version of Legion might, gives the same tables."""

import random

import pytest

import legion_log
from legion_log import Field
from reference import FIXTURES, inflated
from tables import anonymous, assert_same_tables, read_tables

REAL = FIXTURES / "legion/heat-1011.gz"
TASKS = "select name, count(*), sum(dur) from slice where category = 'task' group by 1 order by 1"


@pytest.fixture
def log():
    return legion_log.read(inflated(REAL))


@pytest.fixture(scope="module")
def tables(tracewell):
    return anonymous(read_tables(tracewell(REAL)))


@pytest.fixture
def opened(tracewell, tmp_path):
    def open_log(data):
        (tmp_path / "log.txt").write_bytes(data)
        return tracewell(tmp_path / "log.txt")

    return open_log


def assert_same_events(trace, tables):
    assert_same_tables(anonymous(read_tables(trace)) | {"problem": tables["problem"]}, tables)


def test_tasks_are_those_of_the_plain_reader(tracewell, log):
    tasks = [values for kind, values in log[0] if kind == "TaskInfo"]
    [total] = tracewell(REAL).query("select count(*), sum(dur) from slice where category = 'task'")
    assert total == (len(tasks), sum(task["stop"] - task["start"] for task in tasks))
    assert any("redop" in values for _, values in log[0])


def test_provenance_is_the_users_source_line(tracewell):
    sql = "select distinct arg(args, 'file'), arg(args, 'line') from slice where category = 'task'"
    places = set(tracewell(REAL).query(sql)) - {(None, None)}
    assert {file for file, _ in places} == {"legate_heat.py"} and len(places) > 3


def test_shuffled_ids_lines_and_fields(opened, log, tables):
    records, kinds = log
    chance = random.Random(1)
    ids = dict(zip(kinds, chance.sample(range(2**32), len(kinds)), strict=True))
    # In these two, a field's size or presence depends on one before it.
    ordered = ("ProcDesc", "PhysicalInstanceUsage")
    kinds = {
        kind: fields if kind in ordered else chance.sample(fields, len(fields))
        for kind, fields in chance.sample(list(kinds.items()), len(kinds))
    }
    assert_same_tables(
        anonymous(read_tables(opened(legion_log.write(records, kinds, ids)))), tables
    )


def test_widened_integers(opened, log, tables):
    records, kinds = log
    lists = ("point", "array", "uuid")
    for fields in kinds.values():
        fields[:] = [
            field._replace(size=2 * field.size)
            if field.size > 0 and field.type not in lists
            else field
            for field in fields
        ]
    assert_same_tables(anonymous(read_tables(opened(legion_log.write(records, kinds)))), tables)


def test_added_fields_and_kinds_are_skipped_and_counted(opened, log, tables):
    records, kinds = log
    kinds["TaskInfo"] = [Field("mood", "string", -1), *kinds["TaskInfo"], Field("heat", "short", 2)]
    kinds["Omen"] = [
        Field("start", "timestamp_t", 8),
        Field("at", "point", 8),
        Field("text", "string", -1),
    ]
    [dimensions] = [values["max_dim"] for kind, values in records if kind == "MaxDimDesc"]
    unknown_record = ("Omen", {"at": bytes(8 * dimensions), "text": "soon"})
    tasks = sum(kind == "TaskInfo" for kind, _ in records)
    records = [
        entry
        for record in records
        for entry in [record, unknown_record][: 1 + (record[0] == "TaskInfo")]
    ]
    trace = opened(legion_log.write(records, kinds, version="2000"))
    assert_same_events(trace, tables)
    assert trace.query("select severity, kind, count from problem order by 2") == [
        ("note", "unknown_fields", 2 * tasks),
        ("note", "unknown_records", tasks),
    ]


def test_dropped_fields_cost_only_what_they_told(tracewell, opened, log):
    records, kinds = log
    dropped = {"creator", "critical", "create", "ready", "wait_event", "variant_id", "hostname"}
    kinds = {
        kind: [field for field in fields if field.name not in dropped]
        for kind, fields in kinds.items()
    }
    kinds["InstTimelineInfo"].append(Field("ready", "timestamp_t", 8))
    trace = opened(legion_log.write(records, kinds))
    assert trace.query(TASKS) == tracewell(REAL).query(TASKS)
    assert trace.info()["complete"]


def test_a_field_without_a_type(opened, log, tables):
    records, kinds = log
    kinds["MetaInfo"].append(Field("provenance", "untyped", 8))
    assert_same_events(opened(legion_log.write(records, kinds).replace(b":untyped", b"")), tables)


def test_a_log_that_was_copied_as_text(opened, tables):
    trace = opened(b"\xef\xbb\xbf" + inflated(REAL).replace(b"\n", b"\r\n"))
    assert_same_events(trace, tables)
    assert trace.query("select severity, kind from problem") == [("repair", "line_ends")]
