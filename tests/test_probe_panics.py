"""A panic in the probe leaves a note, and does not affect the program.

A debug build's probe panics as it first meets the name in `TRACEWELL_TEST_PANIC_AT`.
"""

import pytest

from devices import NVTX_LIBRARY
from mock_cuda import source
from recorder import CALLS, both_hooks, call_counts, problems, snippet
from reference import ROOT

QUICK = ["--no-samples"]


def at(name):
    return {"TRACEWELL_TEST_PANIC_AT": name}


def assert_noted(recorder, done):
    assert "probe_failed" in problems(recorder.trace)
    assert all(line.startswith("tracewell") for line in done.stderr.splitlines()), done.stderr


PYTHON = f"""
import ctypes, math, tracewell
def before(): pass
def bug(): return 1
def after(): return 2
before()
with tracewell.span("a span"): math.sqrt(bug())
ctypes.CDLL("{NVTX_LIBRARY}").nvtxRangePushA(b"range")
with tracewell.span("later"): print(after())
"""


@both_hooks
@pytest.mark.parametrize("name", ["bug", "math.sqrt", "a span", "range"])
def test_in_a_call_a_span_or_a_range(recorder, version, name):
    env = at(name) | {"PYTHONPATH": ROOT / "python", "PYTHONDONTWRITEBYTECODE": 1}
    done = recorder.record(CALLS, snippet(PYTHON, version), env=env)
    assert done.stdout == "2\n"
    assert call_counts(recorder.trace, "before", "after", "later") == [1, 0, 0]
    assert_noted(recorder, done)


@pytest.mark.parametrize("name", ["clCreateBuffer", "clEnqueueNDRangeKernel", "fill"])
def test_opencl_calls_still_go_through_once(recorder, compiled, name):
    running = recorder.start(QUICK, [compiled / "opencl"], env=at(name))
    assert running.read()["value"] == 25
    assert_noted(recorder, running.succeed())


@pytest.mark.parametrize("name", ["zeInit", "zeCommandListCreateImmediate"])
def test_so_do_level_zero_calls(recorder, mock_driver, name):
    done = mock_driver.start(recorder, "basic", env=at(name)).succeed()
    assert done.stdout == mock_driver.alone(recorder, "basic").stdout
    assert_noted(recorder, done)


@pytest.mark.parametrize("name", ["cudaLaunchKernel", "Memcpy HtoD"])
def test_in_a_callback_of_cuda_or_on_its_collectors_thread(cuda, name):
    code = "for _ in range(3): gpu.launch('k'), gpu.copy(64, True), gpu.wait(), time.sleep(0.1)"
    assert_noted(cuda, cuda.record(QUICK, snippet(source(code)), env=at(name)))
