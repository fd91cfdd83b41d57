"""`perf script` text, against `perf report`. `fixtures/record_perf.py` made both."""

import re
from decimal import Decimal

import pytest

from reference import FIXTURES, SAMPLES, assert_whole, perf_report
from tables import weights_by_stack

pytestmark = pytest.mark.quick

both_forms = pytest.mark.parametrize("name", ["stacks", "flat"])


@both_forms
def test_functions_weigh_what_perf_reports(tracewell, name):
    trace = tracewell(FIXTURES / f"perf/{name}.txt")
    rows = trace.query(
        "select name, count(*), sum(weight) from sample where unit = 'ns' group by 1"
    )
    assert {function: (count, ns) for function, count, ns in rows} == perf_report(name)
    assert_whole(trace)


@both_forms
def test_samples_have_their_threads_and_times(tracewell, name):
    path = FIXTURES / f"perf/{name}.txt"
    headers = re.findall(r"(busy|busy worker) +(\d+) +([\d.]+):", path.read_text())
    expected = [(thread, tid, int(Decimal(seconds) * 10**9)) for thread, tid, seconds in headers]
    rows = tracewell(path).query(f"select t.name, t.tid, s.ts from {SAMPLES}")
    assert sorted(rows) == sorted(expected)


def test_stacks_run_from_the_root(tracewell):
    ns = {function: ns for function, (_, ns) in perf_report("stacks").items()}
    assert weights_by_stack(tracewell(FIXTURES / "perf/stacks.txt")) == {
        ("__libc_start_call_main", "main", "step", "heavy"): ns["heavy"],
        ("__libc_start_call_main", "main", "step", "light"): ns["light"],
        ("start_thread", "worker"): ns["worker"],
    }
