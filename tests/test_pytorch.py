"""Two ranks recorded by PyTorch's profiler. `fixtures/record_pytorch.py` made them."""

from collections import Counter

import pytest

from reference import FIXTURES, SLICES, Reference, assert_same_slices, assert_whole

pytestmark = pytest.mark.quick

DIRECTORY = FIXTURES / "pytorch"
RANKS = [DIRECTORY / "rank0.json.gz", DIRECTORY / "rank1.json.gz"]


@pytest.fixture(scope="module")
def reference():
    return Reference.read(RANKS[0])


@pytest.fixture(scope="module")
def trace(tracewell):
    return tracewell(RANKS[0])


def test_times_include_the_base_time(trace, reference):
    assert reference.base_ns > 10**18
    assert_same_slices(trace, reference.slices())
    assert_whole(trace)


def test_steps(trace):
    rows = trace.query("select name from slice where kind = 'step' order by ts")
    assert rows == [("ProfilerStep#2",), ("ProfilerStep#3",), ("ProfilerStep#4",)]


def test_record_function_gives_annotations(trace):
    rows = trace.query(
        "select name, kind, count(*) from slice where name in ('forward', 'load batch') "
        "group by name, kind order by name"
    )
    assert rows == [("forward", "annotation", 3), ("load batch", "annotation", 3)]


@pytest.mark.parametrize("category", ["cpu_op", "python_function"])
def test_operators_and_python_calls_are_host_work(trace, reference, category):
    rows = trace.query(f"select kind, count(*) from slice where category = '{category}' group by 1")
    assert rows == [("host", len(reference.where(cat=category)))]


def test_backward_depends_on_forward(trace, reference):
    operators = {(e["tid"], e["ts"]): e["name"] for e in reference.where(cat="cpu_op")}
    starts = {event["id"]: event for event in reference.where(cat="fwdbwd", ph="s")}
    expected = [
        ("dependency", *(operators[e["tid"], e["ts"]] for e in (starts[end["id"]], end)))
        for end in reference.where(cat="fwdbwd", ph="f")
    ]
    rows = trace.query(
        "select f.kind, a.name, b.name from flow f "
        "join slice a on a.id = f.slice_out join slice b on b.id = f.slice_in"
    )
    assert Counter(rows) == Counter(expected)
    assert ("dependency", "aten::addmm", "AddmmBackward0") in rows


def test_allocations_keep_their_arguments(trace, reference):
    rows = trace.query("select ts, arg(args, 'Bytes') from slice where name = '[memory]'")
    events = reference.where(name="[memory]")
    assert events
    assert Counter(rows) == Counter((reference.ts(e), str(e["args"]["Bytes"])) for e in events)


def test_a_directory_merges_the_ranks(tracewell):
    trace = tracewell(DIRECTORY)
    assert [source["rank"] for source in trace.info()["sources"]] == [0, 1]
    rows = trace.query(f"select p.rank, s.name, s.ts, s.dur from {SLICES}")
    expected = (
        (rank, s.name, s.ts, s.dur)
        for rank, path in enumerate(RANKS)
        for s in Reference.read(path).slices()
    )
    assert Counter(rows) == Counter(expected)
