"""The speedscope application, in Chromium, opens what tracewell writes."""

from collections import Counter

import pytest

import edge_cases
import peers
from reference import FIXTURES, perf_report

PERF = FIXTURES / "perf/stacks.txt"
PIPELINE = FIXTURES / "perfetto/pipeline.pftrace"
US = 1000


@pytest.fixture(scope="module")
def opened(tracewell, tmp_path_factory):
    """One browser opens them all."""
    directory = tmp_path_factory.mktemp("speedscope")
    paths = {
        "slices": tracewell(PIPELINE).convert(directory / "slices.speedscope.json"),
        "edge_cases": tracewell(*edge_cases.write(directory)).convert(
            directory / "edge_cases.speedscope.json"
        ),
        "samples": tracewell(PERF).convert(directory / "samples.speedscope.json"),
        "heap": tracewell(FIXTURES / "go/heap.pb.gz").convert(directory / "heap.speedscope.json"),
        "folded": tracewell(PERF).convert(directory / "samples.folded"),
        "pprof": tracewell(PERF).convert(directory / "samples.pb.gz"),
    }
    return dict(zip(paths, peers.speedscope(*paths.values()), strict=True))


def by_leaf(profiles):
    totals = Counter()
    for _, stacks in profiles:
        for stack, weight in stacks.items():
            totals[stack[-1]] += weight
    return totals


def test_each_track_is_a_profile(opened):
    expected = [
        {("read",): 3 * 500 * US, ("read", "decode"): 3 * 500 * US},
        {("train",): 3 * 4000 * US},
        {("upload",): 3 * 3000 * US},
    ]
    assert {unit for unit, _ in opened["slices"]} == {"nanoseconds"}
    assert sorted((dict(stacks) for _, stacks in opened["slices"]), key=min) == expected


def test_overlapping_and_unfinished_slices_keep_their_durations(opened):
    totals = Counter()
    for _, stacks in opened["edge_cases"]:
        for stack, weight in stacks.items():
            totals.update(dict.fromkeys(stack, weight))
    # The trace ends with its last overlapping slice, at 450 us.
    expected = {name: ns for name, (_, ns) in edge_cases.FINISHED.items() if ns}
    expected |= {"never ends": 430 * US, "nor does this": 400 * US}
    assert totals == {name: edge_cases.RANKS * ns for name, ns in expected.items()}


@pytest.mark.parametrize("form", ["samples", "folded", "pprof"])
def test_samples_weigh_what_perf_reports(opened, form):
    assert by_leaf(opened[form]) == {name: ns for name, (_, ns) in perf_report("stacks").items()}


def test_each_thread_of_samples_is_a_profile(opened):
    assert [unit for unit, _ in opened["samples"]] == ["nanoseconds"] * 2


def test_bytes_stay_bytes(opened):
    assert [unit for unit, _ in opened["heap"]] == ["bytes"]
    theirs = peers.pprof(FIXTURES / "go/heap.pb.gz", "-unit=bytes")
    assert by_leaf(opened["heap"]) == {name: flat for name, (flat, _) in theirs.items() if flat}
