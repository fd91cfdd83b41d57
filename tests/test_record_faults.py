"""Fatal signals in a program into which a device runtime has loaded the probe."""

import signal

import pytest

from devices import NVTX_LIBRARY, compile_with_nvtx, counts, find_exit
from recorder import in_order, snippet
from reference import PROGRAMS

CRASH = """
import ctypes, faulthandler, os, signal
def hook(): ctypes.CDLL("{library}").nvtxRangePushA(b"loading")
def load(): {crash}
{start}
load()
"""


def crash(recorder, start, how="ctypes.string_at(16)", flags=()):
    code = CRASH.format(library=NVTX_LIBRARY, start=start, crash=how)
    return recorder.start(flags, snippet(code)).finish(), find_exit(recorder.trace, "python")


def functions(stack):
    return [frame.split(" (")[0] for frame in stack]


@pytest.mark.parametrize("flags", [[], ["--no-samples"], ["--calls"], ["--gil"]], ids=str)
def test_both_stacks_are_those_of_the_fault(recorder, flags):
    done, end = crash(recorder, "hook()", flags=flags)
    assert done.returncode == 128 + signal.SIGSEGV
    assert (end["fault"]["signal"], end["fault"]["address"]) == (signal.SIGSEGV, "0x10")
    assert in_order(functions(end["fault"]["stack"]), "ffi_call", "Py_RunMain")
    [thread] = end["in_flight"]
    assert in_order(functions(thread["stack"]), "string_at", "load", "<module>")
    assert "loading" in thread["stack"]
    assert (thread["track"], thread["sampled_ns_before"]) == (end["fault"]["track"], None)


@pytest.mark.parametrize(
    "start", ["faulthandler.enable(), hook()", "hook(), faulthandler.enable()"]
)
def test_faulthandler_works_before_us_and_after_us(recorder, start):
    done, end = crash(recorder, start)
    assert done.returncode == 128 + signal.SIGSEGV
    assert "Fatal Python error: Segmentation fault" in done.stderr
    assert end["fault"]["address"] == "0x10"
    assert "ffi_call" in functions(end["fault"]["stack"])
    assert not any("faulthandler" in frame for frame in end["fault"]["stack"])


@pytest.mark.parametrize(
    ("how", "number"),
    [("os.abort()", signal.SIGABRT), ("os.kill(os.getpid(), signal.SIGBUS)", signal.SIGBUS)],
)
def test_a_signal_that_is_sent_still_kills(recorder, how, number):
    done, end = crash(recorder, "hook()", how)
    assert done.returncode == 128 + number
    assert (end["fault"]["signal"], end["fault"]["address"]) == (number, None)


def test_a_jvm_goes_on_taking_its_own_faults(recorder):
    library = compile_with_nvtx("on_load", recorder.directory, "-shared", "-fPIC")
    command = ["java", PROGRAMS / "ranges/Faults.java", library]
    done = recorder.start(["--no-samples"], command).finish()
    assert (done.returncode, done.stdout) == (3, "101\n")
    assert counts(recorder.trace, "true") == {"loaded": 1}
    assert find_exit(recorder.trace, "java")["fault"] is None
