"""The benchmark's way of making a long PyTorch trace from a short one."""

import gzip
import itertools
import json
import re
from collections import Counter

import pytest

from reference import FIXTURES, parse
from repeat_pytorch import repeat

COPIES = 3


@pytest.fixture(scope="module")
def seed():
    return gzip.decompress((FIXTURES / "pytorch/rank0.json.gz").read_bytes()).decode()


def work(text):
    return [event for event in parse(text)["traceEvents"] if event["ph"] != "M"]


def copies_of(seed):
    events, size = work("".join(repeat(seed, COPIES))), len(work(seed))
    assert len(events) == COPIES * size
    return [events[at : at + size] for at in range(0, len(events), size)]


def test_one_copy_is_the_seed(seed):
    assert "".join(repeat(seed, 1)) == seed


def test_only_digits_change(seed):
    def lines(text):
        return {re.sub(r"\d+", "0", line) for line in text.splitlines()}

    assert lines("".join(repeat(seed, COPIES))) == lines(seed)


def test_metadata_is_written_once(seed):
    before, after = (
        Counter(event["ph"] for event in parse(text)["traceEvents"])
        for text in (seed, "".join(repeat(seed, COPIES)))
    )
    assert after == {ph: count if ph == "M" else COPIES * count for ph, count in before.items()}


def test_copies_follow_one_another_unchanged(seed):
    for earlier, later in itertools.pairwise(copies_of(seed)):
        assert max(e["ts"] + e.get("dur", 0) for e in earlier) < min(e["ts"] for e in later)
        assert len({b["ts"] - a["ts"] for a, b in zip(earlier, later, strict=True)}) == 1
        assert [e.get("dur") for e in earlier] == [e.get("dur") for e in later]


@pytest.mark.parametrize(
    "identity",
    [
        pytest.param(lambda e: e.get("id"), id="flow"),
        pytest.param(lambda e: e.get("args", {}).get("External id"), id="external"),
        pytest.param(lambda e: e["name"].partition("ProfilerStep#")[2], id="step"),
    ],
)
def test_copies_share_no_id(seed, identity):
    ids = [set(filter(None, map(identity, copy))) for copy in copies_of(seed)]
    assert len(set.union(*ids)) == COPIES * len(ids[0]) > 0


def test_a_correlation_stays_equal_to_its_flow_id():
    kernel = {"ph": "X", "ts": 5, "dur": 1, "args": {"correlation": 7}}
    flow = {"ph": "f", "ts": 5, "id": 7}
    copies = copies_of(json.dumps({"traceEvents": [kernel, flow]}))
    pairs = {(kernel["args"]["correlation"], flow["id"]) for kernel, flow in copies}
    assert len(pairs) == COPIES
    assert all(correlation == flow_id for correlation, flow_id in pairs)
