"""A process's exit and last stacks are reported on standard error, and later by `info`."""

import os
import re
import signal

import pytest

from recorder import counter, in_order, program, snippet, wait_for_samples, wait_until
from reference import SLICES

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def segfault(recorder):
    (recorder.directory / "counts").write_bytes(bytes(16))
    return recorder.start(["--calls"], program("dies", "counts", "segfault", 10)).finish()


@pytest.mark.quick
def test_info_has_the_stack_of_each_thread(recorder):
    segfault(recorder)
    (exit,) = recorder.trace.info()["endings"]
    assert [(exit["pid"],)] == recorder.trace.query("select pid from process")
    assert (exit["exit_code"], exit["signal"]) == (None, signal.SIGSEGV)
    threads = {thread["track"]: thread for thread in exit["in_flight"]}
    assert threads.keys() == {"MainThread", "assistant"}
    assert threads["MainThread"]["name"] == "string_at"
    functions = [frame.split()[0] for frame in threads["MainThread"]["stack"]]
    assert functions == ["string_at", "die", "main", "<module>"]
    assert any(frame.startswith("assist") for frame in threads["assistant"]["stack"])


def test_the_report_is_printed_at_once_and_later(recorder):
    done = segfault(recorder)
    assert done.stdout == ""
    for report in (done.stderr, recorder.trace.output("info").decode()):
        assert in_order(report.split(), "string_at", "die", "main", "<module>")
        assert "SIGSEGV" in report and "assistant" in report


def lose_child(recorder, *arguments):
    """Returns the child's pid, and the recorder's messages."""
    running = recorder.start(["--calls"], program("child_aborts", *arguments))
    child = str(running.read())
    wait_until(lambda: counter(recorder.trace, "Memory", child))
    running.process.stdin.write(b"\n")
    wait_until(lambda: recorder.trace.info()["endings"])
    return child, running.succeed().stderr


def test_open_calls_run_to_the_end_of_their_own_process(recorder):
    child, _ = lose_child(recorder)
    ((child_end,),) = recorder.trace.query(
        f"select distinct ts + dur from {SLICES} where pid = '{child}' and unfinished"
    )
    ((parent_end,),) = recorder.trace.query(
        "select ts + dur from slice where name = 'wait_for_end_of_input'"
    )
    assert child_end < parent_end


@pytest.mark.parametrize("parent", ["linger", "reap"])
def test_a_child_that_dies_is_reported(recorder, parent):
    child, report = lose_child(recorder, parent)
    exits = {exit["pid"]: exit for exit in recorder.trace.info()["endings"]}
    death = exits.pop(child)
    assert [thread["name"] for thread in death["in_flight"]] == ["posix.abort"]
    assert [(e["exit_code"], e["signal"]) for e in exits.values()] == [(0, None)]
    # Older kernels report the status of a reaped process only to its parent.
    if parent == "linger" or KERNEL >= (6, 15):
        assert (death["exit_code"], death["signal"]) == (None, signal.SIGABRT)
        assert all(word in report for word in (child, "SIGABRT", "give_up"))


def test_a_child_that_dies_at_once_still_has_its_last_calls(recorder):
    code = (
        "import os\nif child := os.fork(): os.wait(); print(child)\nelse: os.kill(os.getpid(), 9)"
    )
    child = recorder.record(["--calls"], snippet(code)).stdout.strip()
    (death,) = [exit for exit in recorder.trace.info()["endings"] if exit["pid"] == child]
    assert [(t["track"], t["name"]) for t in death["in_flight"]] == [("MainThread", "posix.kill")]


def test_without_calls_the_last_samples_tell(recorder):
    running = recorder.start([], program("busy"))
    tids = running.read()
    wait_for_samples(recorder.trace, 10, "s.name = 'spin'")
    os.kill(tids["MainThread"], signal.SIGKILL)
    running.process.wait()
    done = running.finish()
    assert done.returncode == 128 + signal.SIGKILL
    (exit,) = recorder.trace.info()["endings"]
    assert exit["signal"] == signal.SIGKILL
    leaves = {thread["track"]: thread["name"] for thread in exit["in_flight"]}
    assert leaves["spïnner"] == "spin"
    # A program that hangs is idle, so its report cannot rest on the samples of busy threads.
    assert leaves["sleeper"] == "rest"
    assert all(word in done.stderr for word in ("SIGKILL", "spïnner", "spin ", "busy.py"))


@pytest.mark.parametrize("code", [0, 3])
def test_an_ordinary_exit_has_nothing_in_flight(recorder, code):
    done = recorder.start(["--calls"], snippet(f"raise SystemExit({code})")).finish()
    (exit,) = recorder.trace.info()["endings"]
    assert (exit["exit_code"], exit["signal"], exit["in_flight"]) == (
        code,
        None,
        [],
    )
    assert "<module>" not in done.stderr
    assert recorder.trace.query("select name from slice where unfinished") == []


@pytest.mark.parametrize(
    ("helper", "sent", "status", "stay", "is_routine"),
    [
        ("shell", 0, 0, "long", True),
        ("shell", 0, 2, "long", True),
        ("python", 0, 0, "long", True),
        ("python", 0, 2, "long", False),
        ("shell", 0, 0, "briefly", False),
        ("shell", signal.SIGPIPE, 2, "long", True),
        ("python", signal.SIGTERM, 0, "briefly", True),
        ("python", signal.SIGTERM, 2, "long", False),
        ("shell", signal.SIGKILL, 0, "long", False),
    ],
)
def test_a_helper_that_ends_as_helpers_do_is_no_crash(
    recorder, tracewell, helper, sent, status, stay, is_routine
):
    running = recorder.start(["--calls"], program("helper_exits", helper, int(sent), status, stay))
    pid = str(running.read())
    wait_until(lambda: counter(recorder.trace, "Memory", pid))
    running.process.stdin.write(b"\n")
    wait_until(lambda: recorder.trace.info()["endings"])
    done = running.finish()
    assert done.returncode == status
    assert (pid in done.stderr) != is_routine

    stored = recorder.directory / "run.parquet"
    recorder.trace.convert(stored)
    for trace in (recorder.trace, tracewell(stored)):
        (exit,) = [exit for exit in trace.info()["endings"] if exit["pid"] == pid]
        assert (exit["exit_code"], exit["signal"]) == ((None, sent) if sent else (1, None))
        assert exit["routine"] == is_routine
        explanation = trace.explain()
        assert any(exit["pid"] == pid for exit in explanation["endings"]) != is_routine
        has_crash = any(finding["cause"] == "crash" for finding in explanation["findings"])
        assert has_crash == (bool(sent) and not is_routine)


@pytest.mark.parametrize("status", [0, 2])
def test_a_program_that_succeeds_may_kill_its_helpers_as_it_leaves(recorder, status):
    code = (
        "import os, subprocess, sys\n"
        "helpers = [subprocess.Popen(['sleep', '100']) for _ in range(2)]\n"
        "print([it.pid for it in helpers], flush=True); os.read(0, 1)\n"
        "for it in helpers: it.kill(); os.waitid(os.P_PID, it.pid, os.WEXITED | os.WNOWAIT)\n"
        f"sys.stdin.read(); sys.exit({status})"
    )
    running = recorder.start([], snippet(code))
    pids = running.read()
    wait_until(lambda: all(counter(recorder.trace, "Memory", pid) for pid in pids))
    running.process.stdin.write(b"\n")
    wait_until(lambda: len(recorder.trace.info()["endings"]) == 2)
    assert ("SIGKILL" in running.finish().stderr) == bool(status)
    killed = [exit for exit in recorder.trace.info()["endings"] if exit["signal"] == signal.SIGKILL]
    assert [exit["routine"] for exit in killed] == [not status] * 2
    assert len(recorder.trace.explain()["endings"]) == (3 if status else 0)
