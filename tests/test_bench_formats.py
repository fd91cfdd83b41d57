"""The format benchmark's generators report the right counts, and a wrong count is caught."""

import json
import sqlite3
from contextlib import closing
from random import Random

import pytest

import make_ranks
from generate import generate
from harness.common import MB, BenchError
from harness.counts import Counts, Info
from harness.formats.readers import FORMATS
from harness.ours import Tracewell
from harness.process import Limits
from reference import FIXTURES
from synthetic import wire
from synthetic.stacks import Tree

EVENTS = 2000


@pytest.fixture
def us(binary):
    return Tracewell(binary, Limits(memory_bytes=2000 * MB, seconds=60))


def counts(written):
    return Counts(*(getattr(written, name) for name in Counts._fields))


@pytest.mark.parametrize(
    ("value", "encoded"),
    [
        (0, "00"),
        (127, "7f"),
        (150, "9601"),
        (2**14 - 1, "ff7f"),
        (2**14, "808001"),
        (2**28, "8080808001"),
        (2**64 - 1, "ffffffffffffffffff01"),
    ],
)
def test_varints(value, encoded):
    assert wire.varint(value).hex() == encoded


@pytest.mark.parametrize("depth", [8, 44])
def test_every_node_of_a_tree_is_another_stack(depth):
    tree = Tree.grow(Random(0), 5000, depth)
    frames = [f"{function:04};" for function in range(max(tree.functions) + 1)]
    stacks = tree.spell(frames, leaf_first=False)
    assert len(set(stacks)) == 5000
    assert list(tree.walk(frames)) == sorted(stacks)
    assert sum(stack.count(";") for stack in stacks) / 5000 == pytest.approx(depth, abs=1)


def test_all_device_work_of_the_export_follows_a_launch(tmp_path):
    written = generate("nsys", tmp_path / "export", EVENTS)
    launched = """
        select count(*) from CUPTI_ACTIVITY_KIND_{} work join CUPTI_ACTIVITY_KIND_RUNTIME call
        on call.correlationId = work.correlationId and call.globalTid >> 24 = work.globalPid >> 24
        where call.end < work.start"""
    with closing(sqlite3.connect(tmp_path / "export")) as database:
        found = [database.execute(launched.format(t)).fetchone()[0] for t in ("KERNEL", "MEMCPY")]
    assert sum(found) == written.flows


@pytest.mark.parametrize(
    "seed",
    [
        '{"traceEvents": []}',
        '{"distributedInfo": {"rank": 0, "pg": [{}]}, "host_name": "a", "traceEvents": []}',
        '{"traceEvents": [], "host_name": "a",\n "distributedInfo": {"rank": 0}\n}',
    ],
)
def test_a_rank_replaces_the_identity_of_its_seed(seed):
    trace = make_ranks.as_rank(make_ranks.without_identity(seed), 9, 64)
    assert trace.count("distributedInfo") == trace.count("host_name") == 1
    assert json.loads(trace)["distributedInfo"]["rank"] == 9


def test_only_flows_may_exceed_what_was_written():
    written = Counts(slices=5, samples=0, counters=2, flows=3)
    Info(written._replace(flows=4), True, []).verify(written)
    for change in ({"slices": 4}, {"slices": 6}, {"samples": 1}, {"counters": 0}, {"flows": 2}):
        with pytest.raises(BenchError, match=next(iter(change))):
            Info(written._replace(**change), True, []).verify(written)
    with pytest.raises(BenchError, match="a loss"):
        Info(written, False, []).verify(written)


@pytest.mark.parametrize("name", FORMATS)
def test_tracewell_counts_what_was_generated(us, tmp_path, name):
    path = tmp_path / FORMATS[name].file_name
    expected = counts(generate(name, path, EVENTS))
    assert expected.events() >= EVENTS
    us.info(path)[1].verify(expected)


@pytest.mark.parametrize("layout", ["plain", "gzipped", "ranks.tar"])
def test_tracewell_finds_every_rank(us, tmp_path, layout):
    written = make_ranks.make(FIXTURES / "pytorch/rank0.json.gz", tmp_path, ranks=3, size=MB)
    _, info = us.info(tmp_path / layout)
    info.verify(counts(written))
    assert info.ranks == [0, 1, 2]
