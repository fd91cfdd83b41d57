"""On every trace, `stats`, `explain` and the viewer give the same, plausible numbers."""

import re

import pytest

from corpus import TRACES, needs_corpus
from served import served
from trace_files import corpus, fixtures

NANOSECONDS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
MORE = [
    pytest.param(TRACES / name, id=name, marks=needs_corpus)
    for name in ("kineto/late-rank", "kineto/late-rank/rank0.json.gz", "kineto/gpt2-2steps.json.gz")
]


@pytest.fixture(scope="module", params=[*fixtures(), *corpus(), *MORE])
def path(request):
    return getattr(request.param, "path", request.param)


@pytest.fixture(scope="module")
def stats(tracewell, path):
    return tracewell(path).stats()


@pytest.fixture(scope="module")
def explanation(tracewell, path):
    return tracewell(path).explain()


@pytest.fixture(scope="module")
def server(binary, path):
    with served(binary, path) as server:
        yield server


def test_no_time_per_step_exceeds_the_step(explanation):
    for finding in explanation["findings"]:
        assert 0 <= finding["saving"] <= 1
        for number, unit in re.findall(r"([\d.]+)(ns|µs|ms|s) a step", finding["title"]):
            # A title has three digits.
            assert float(number) * NANOSECONDS[unit] <= 1.005 * explanation["steps"]["median_ns"]


def test_a_hot_path_has_the_share_that_stats_gives_and_no_more_under_a_caller(explanation, stats):
    shares = [row["share"] for profile in stats["profiles"] for row in profile["functions"]]
    for hot in explanation["hot_paths"]:
        chain = [hot["share"], *hot["caller_shares"]]
        assert chain == sorted(chain, reverse=True)
        assert len(hot["caller_shares"]) == len(hot["callers"])
        assert hot["slice"] is not None or hot["share"] in shares, hot


def test_the_area_table_and_the_histogram_agree_with_stats(server, stats):
    expected = {(row["kind"], row["name"][:500]): row for row in stats["slices"]}
    rows = [row for row in server.get("summary")["rows"] if row["longest"]["type"] == "slice"]
    assert rows or not any(kind["total_ns"] for kind in stats["kinds"])
    for row in rows:
        same = expected[row["kind"], row["name"]]
        if len(same["name"]) <= 500:
            figures = [same[key] for key in ("count", "total_ns", "self_ns")]
            assert [row[key] for key in ("count", "total", "self")] == figures, row
    for row in rows[:10]:
        same = expected[row["kind"], row["name"]]
        histogram = server.get("namesakes", id=row["longest"]["id"])
        if len(same["name"]) <= 500:
            figures = [same[key] for key in ("count", "total_ns", "median_ns")]
            assert [histogram[key] for key in ("count", "total", "median")] == figures, row


def test_the_flame_graph_holds_the_self_time_of_stats(server, stats):
    assert server.get("stacks")["total"] == sum(kind["self_ns"] for kind in stats["kinds"])


def test_among_callers_only_the_called_function_has_self_time(server, stats):
    tree = {"profile": 0} if stats["profiles"] else {}
    frames = server.get("stacks", towards="callers", **tree)["frames"]
    for parent, total, own in list(zip(*map(frames.get, ("parent", "total", "self")), strict=True))[
        1:
    ]:
        assert own == (total if parent == 0 else 0)
    for function in server.get("functions", **tree)["rows"][:1]:
        graph = server.get("stacks", towards="callers", function=function["key"], **tree)
        own, *others = graph["frames"]["self"]
        assert (own, any(others)) == (function["self"], False)
