"""`--ring` keeps the latest events, and the calls around them, in a file of bounded size."""

import os
import signal

import pytest

from journal import definitions
from recorder import (
    CALLS,
    assert_nothing_lost,
    both_hooks,
    call_counts,
    callers,
    problems,
    program,
    snippet,
    unshared,
    wait_until,
)
from reference import SLICES

SIZE = 2**20
RING = [*CALLS, "--ring", "1MiB"]
# Names and processes are kept outside the ring.
LIMIT = SIZE * 1.5


@both_hooks
def test_the_latest_events_are_kept(recorder, version):
    script = "first 100\nsecond 500000\nthird 5000\n"
    recorder.record(RING, program("steps", version=version), script)
    assert recorder.path.stat().st_size <= LIMIT
    first, second, third = call_counts(recorder.trace, "first", "second", "third")
    assert (first, third) == (0, 5000)
    assert SIZE / 2 / 24 < second < 500_000
    assert problems(recorder.trace) == {"ring": "note"}


@both_hooks
def test_enclosing_calls_outlive_their_chunks(recorder, version):
    recorder.record(RING, program("steps", version=version), "slow\nsecond 500000\n")
    assert callers(recorder.trace, "second") == ["repeat", "main", "<module>"]
    rows = recorder.trace.query(
        "select count(*), min(depth), max(depth), count(distinct parent_id) > 1 "
        "from slice where name = 'second'"
    )
    assert rows[0][1:] == (3, 3, False)
    # It began before the slow call, of which nothing is left.
    assert recorder.trace.query("select dur > 3e8 from slice where name = 'main'") == [(True,)]
    assert call_counts(recorder.trace, "slow") == [0]


def test_a_ring_that_never_fills_loses_nothing(recorder):
    recorder.record([*CALLS, "--ring", "64MiB"], program("steps"), "first 1000\n")
    assert call_counts(recorder.trace, "first") == [1000]
    assert problems(recorder.trace) == {}
    assert recorder.path.stat().st_size < 8 * 2**20


def test_after_a_kill_even_a_long_idle_thread_has_its_stack(recorder):
    running = recorder.start(RING, program("steps"))
    pid = running.read()
    for line in ("park_thread", "second 500000", "third 5000"):
        running.ask(line)
    os.kill(pid, signal.SIGKILL)
    assert "parked" in running.finish().stderr
    assert call_counts(recorder.trace, "third") == [5000]
    still_open = recorder.trace.query("select name from slice where unfinished")
    assert {("main",), ("park_thread.<locals>.parked",)} <= set(still_open)


@pytest.mark.parametrize("way", ["in_thread", "in_child"])
def test_the_chunks_of_the_dead_are_used_again(recorder, way):
    recorder.record(RING, program("steps"), f"{way} 300\nthird 100000\n{way}\nfirst 100\n")
    assert recorder.path.stat().st_size <= LIMIT
    first, second, third = call_counts(recorder.trace, "first", "second", "third")
    assert first == 100 and second >= 1 and third > SIZE / 2 / 24
    assert_nothing_lost(recorder.trace)


def test_idle_threads_leave_room_for_a_busy_one(recorder):
    recorder.record(RING, program("steps"), "park_thread 100\nthird 200000\nfirst 100\n")
    first, third = call_counts(recorder.trace, "first", "third")
    assert first == 100 and SIZE / 2 / 24 < third < 200_000


def test_a_ring_can_be_read_while_it_turns(recorder):
    running = recorder.start(RING, program("steps"))
    running.read()
    running.process.stdin.write(b"second 100000000000\n")
    wait_until(lambda: "ring" in problems(recorder.trace))
    for _ in range(10):
        rows = recorder.trace.query(
            f"select distinct s.name, depth, lane from {SLICES} where s.name = 'second' or lane > 0"
        )
        assert rows == [("second", 3, 0)]
        assert problems(recorder.trace).keys() == {"ring", "ends_early", "unfinished"}
    assert b"still being recorded" in recorder.trace.output("info")


CONTAINED = """
import subprocess, sys
def mine(): pass
def theirs(): pass
for _ in range(100): mine()
child = f"def theirs(): pass\\nfor _ in range({count}): theirs()\\nprint(flush=True)\\ninput()"
with subprocess.Popen([*sys.argv[1:], sys.executable, "-c", child], stdin=-1, stdout=-1) as other:
    other.stdout.readline()
    for _ in range({own_count}): mine()
    other.communicate(b"\\n")
"""
CONTAINER = unshared("--pid", "--fork", "--mount-proc")


@pytest.mark.parametrize(("count", "own_count"), [(500_000, 100), (100, 500_000)])
def test_a_living_writer_in_another_pid_namespace_keeps_its_chunk(recorder, count, own_count):
    code = CONTAINED.replace("{count}", str(count)).replace("{own_count}", str(own_count))
    recorder.record(RING, [*snippet(code), *CONTAINER])
    mine, theirs = call_counts(recorder.trace, "mine", "theirs")
    assert theirs == 100 if count == 100 else mine >= 100
    assert problems(recorder.trace) == {"ring": "note"}
    assert recorder.path.stat().st_size <= LIMIT


def test_a_dead_one_does_not(recorder):
    child = "import os\nfor _ in range(60): os.fork() and os.wait() or os._exit(0)"
    work = "def work(): pass\nfor _ in range(200_000): work()"
    command = ["sh", "-c", '"$0" -c "$1"; "$0" -c "$2"', snippet("")[0], child, work]
    recorder.record(RING, [*CONTAINER, *command])
    assert recorder.path.stat().st_size <= LIMIT


def test_it_is_one_process_under_the_pid_that_the_recorder_knows(recorder):
    code = "import ctypes\ndef guilty(): ctypes.string_at(0)\nguilty()"
    recorder.start(RING, [*CONTAINER, *snippet(code)]).finish()
    processes = [
        process for process in definitions(recorder.path, "process") if "python" in process.name
    ]
    assert {process.watched for process in processes} == {0, 1}
    assert len({(process.pid, process.started) for process in processes}) == 1
    assert [fault.tid for fault in definitions(recorder.path, "fault")] == [processes[0].pid]
