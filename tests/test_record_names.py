"""How a recording's file is named. No two recordings share a file."""

import os
import re
import socket

import pytest

from recorder import CALLS, call_counts, program
from reference import SLICES, assert_whole

HOST = socket.gethostname()


def names(recorder):
    return sorted(path.name for path in recorder.directory.iterdir())


def test_the_default_name_is_new_each_time(recorder, tracewell):
    messages = [
        recorder.record(CALLS, program("steps"), f"first {count}\n", output=None).stderr
        for count in (1, 2)
    ]
    assert len(names(recorder)) == 2
    for name in names(recorder):
        assert re.fullmatch(rf"tracewell-{re.escape(HOST)}-[\d-]+-\d+\.tw", name)
        (count,) = call_counts(tracewell(recorder.directory / name), "first")
        assert name in messages[count - 1]


def test_a_named_file_is_replaced_and_never_written_into(recorder):
    recorder.path.write_text("earlier")
    (recorder.directory / "link").hardlink_to(recorder.path)
    for count in (1, 2):
        recorder.record(CALLS, program("steps"), f"first {count}\n")
        assert call_counts(recorder.trace, "first") == [count]
    assert (recorder.directory / "link").read_text() == "earlier"
    assert names(recorder) == ["link", "run.tw"]


def test_host_pid_and_rank_are_expanded(recorder):
    running = recorder.start([], program("steps"), output="%h_%p_%r_100%%.tw", env={"RANK": 3})
    running.succeed()
    assert names(recorder) == [f"{HOST}_{running.pid}_3_100%.tw"]


def test_a_directory_gets_the_default_name(recorder):
    (recorder.directory / "runs").mkdir()
    recorder.record([], program("steps"), output="runs")
    assert len(list(recorder.directory.glob("runs/tracewell-*.tw"))) == 1


def test_a_command_that_cannot_start_replaces_nothing(recorder):
    recorder.path.write_text("earlier")
    assert recorder.start([], ["./missing"]).finish().returncode == 127
    assert recorder.path.read_text() == "earlier"
    assert names(recorder) == ["run.tw"]


def test_a_file_that_is_being_recorded_is_left_alone(recorder, tracewell):
    earlier = recorder.start(CALLS, program("steps"))
    earlier.read()
    later = recorder.record(CALLS, program("steps"), "second\n")
    earlier.succeed("first\n")
    (other,) = set(names(recorder)) - {"run.tw"}
    assert re.fullmatch(r"run\..+\.tw", other) and other in later.stderr
    assert call_counts(recorder.trace, "first", "second") == [1, 0]
    assert call_counts(tracewell(recorder.directory / other), "first", "second") == [0, 1]


def test_ranks_that_run_in_turn_keep_each_others_files(recorder, tracewell):
    for rank in range(3):
        env = {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 3}
        recorder.record(CALLS, program("steps"), env=env)
    assert len(names(recorder)) == 3
    ranks = tracewell(recorder.directory).query("select rank from process order by 1")
    assert ranks == [(0,), (1,), (2,)]


@pytest.mark.parametrize("output", [None, "run.tw", "run-%h.tw", "run-%p.tw"])
def test_copies_started_at_once_never_share_a_file(recorder, tracewell, output):
    naming = ["-o", output] if output else []
    command = [recorder.binary, "record", *naming, *CALLS, "--", *program("steps")]
    # They also race to unpack the probe.
    env = {"XDG_CACHE_HOME": recorder.directory / "cache"}
    copies = [
        recorder.spawn("sh", "-c", 'read go; exec "$@"', "sh", *command, env=env) for _ in range(16)
    ]
    for copy in copies:
        copy.process.stdin.write(b"go\n")
    pids = [copy.read() for copy in copies]
    for copy in copies:
        copy.succeed("first 100\n")

    files = list(recorder.directory.glob("*.tw"))
    assert len(files) == 16
    rows = tracewell(*files).query(
        f"select p.pid, count(*), p.source from {SLICES} where s.name = 'first' group by 1, 3"
    )
    assert sorted(row[:2] for row in rows) == sorted((str(pid), 100) for pid in pids)
    assert len({row[2] for row in rows}) == 16
    assert_whole(tracewell(*files))


@pytest.mark.parametrize("output", ["missing/run.tw", "pipe"])
def test_a_name_that_cannot_be_used_starts_nothing(recorder, output):
    os.mkfifo(recorder.directory / "pipe")
    done = recorder.start([], ["touch", "started"], output=output).finish()
    assert done.returncode == 1
    assert output in done.stderr
    assert names(recorder) == ["pipe"]
