"""Go's own profiles, against Go's own reader. `fixtures/record_go.py` made them."""

import pytest

import peers
from reference import FIXTURES, assert_whole
from tables import weights_by_stack

pytestmark = pytest.mark.quick

MIB = 1 << 20


@pytest.mark.parametrize(
    ("name", "unit", "measure"),
    [("cpu", "ns", "cpu"), ("heap", "bytes", "inuse_space"), ("allocs", "bytes", "alloc_space")],
)
def test_functions_weigh_what_pprof_says(tracewell, name, unit, measure):
    path = FIXTURES / f"go/{name}.pb.gz"
    [profile] = tracewell(path).stats()["profiles"]
    assert (profile["unit"], profile["measure"]) == (unit, measure)
    got = {row["name"]: (row["self"], row["total"]) for row in profile["functions"] if row["total"]}
    assert got == peers.pprof(path, f"-unit={unit}")
    assert_whole(tracewell(path))


def test_an_inlined_function_is_called_by_its_host(tracewell):
    trace = tracewell(FIXTURES / "go/cpu.pb.gz")
    stacks = weights_by_stack(trace)
    heavy, light = (
        stacks["runtime.main", "main.main", f"main.{name}", "main.spin"]
        for name in ("heavy", "light")
    )
    assert heavy > 2 * light > 0
    assert trace.query("select distinct ts from sample") == [(None,)]


def test_a_frame_has_its_file_and_line(tracewell):
    source = (FIXTURES / "workloads/busy.go").read_text().splitlines()
    line = 1 + source.index("func heavy() { spin(600) }")
    sql = "select distinct file, line from stack where name = 'main.heavy'"
    assert tracewell(FIXTURES / "go/cpu.pb.gz").query(sql) == [("./busy.go", line)]


@pytest.mark.parametrize(("name", "dropped"), [("heap", 0), ("allocs", 16 * MIB)])
def test_the_default_sample_type_gives_the_weight(tracewell, name, dropped):
    stacks = weights_by_stack(tracewell(FIXTURES / f"go/{name}.pb.gz"))
    assert stacks["runtime.main", "main.main", "main.keep"] // MIB == 8
    assert stacks["runtime.main", "main.main", "main.drop"] == dropped
