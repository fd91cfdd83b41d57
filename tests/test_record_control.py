"""`--paused`, `start` and `stop`."""

import pytest

from recorder import CALLS, both_hooks, call_counts, callers, program, wait_for_samples, wait_until
from reference import assert_whole

pytestmark = pytest.mark.quick


def control(recorder, *arguments):
    done = recorder.command(*arguments).succeed()
    return done.stdout + done.stderr


@both_hooks
def test_only_what_runs_between_start_and_stop_is_recorded(recorder, version):
    running = recorder.start([*CALLS, "--paused"], program("steps", version=version))
    running.read()
    running.ask("first 100")
    for _ in range(2):
        control(recorder, "start", recorder.path)
        running.ask("second 100")
        running.ask("in_thread")
        control(recorder, "stop", recorder.path)
        running.ask("third 100")
        running.ask("in_child")
    running.succeed()
    assert call_counts(recorder.trace, "first", "second", "third", "in_child") == [0, 202, 0, 0]
    assert callers(recorder.trace, "in_thread")[0] == "repeat"
    assert recorder.trace.query("select name from slice where unfinished or lane > 0") == []
    assert_whole(recorder.trace)


def test_both_commands_are_idempotent(recorder):
    running = recorder.start(CALLS, program("steps"))
    running.read()
    assert "already" in control(recorder, "start")
    running.ask("first")
    assert "already" not in control(recorder, "stop")
    assert "already" in control(recorder, "stop")
    running.ask("second")
    assert "already" not in control(recorder, "start")
    assert "already" in control(recorder, "start")
    running.succeed("third\n")
    assert call_counts(recorder.trace, "first", "second", "third") == [1, 0, 1]


def test_stopping_a_recording_that_has_ended_changes_nothing(recorder):
    recorder.record(CALLS, program("steps"))
    before = recorder.path.read_bytes()
    assert "run.tw" in control(recorder, "stop", "run.tw")
    assert recorder.path.read_bytes() == before


def test_samples_pause_too(recorder):
    running = recorder.start(["--paused", "--idle"], program("steps"))
    running.read()
    running.ask("slow")
    assert recorder.trace.info()["samples"] == 0
    control(recorder, "start")
    wait_for_samples(recorder.trace, 5)
    control(recorder, "stop")
    running.succeed("slow 2\n")
    # One sample may have been under way.
    assert recorder.trace.query("select count(*) from sample where name = 'slow'")[0][0] <= 1


def test_the_program_can_control_its_own_recording(recorder):
    script = 'cd /; echo first | "$@"; "$0" start; echo second | "$@"; "$0" stop; echo third | "$@"'
    recorder.record([*CALLS, "--paused"], ["sh", "-ec", script, recorder.binary, *program("steps")])
    assert call_counts(recorder.trace, "first", "second", "third") == [0, 1, 0]


def test_without_a_path_the_recording_must_be_the_only_live_one(recorder):
    recorder.record(CALLS, program("steps"), output="ended.tw")
    assert recorder.command("start").finish().returncode == 1
    for name in ("a.tw", "b.tw"):
        recorder.start(CALLS, program("steps"), output=name).read()
        done = recorder.command("stop").finish()
        assert done.returncode == (0 if name == "a.tw" else 1)
    assert "a.tw" in done.stderr and "b.tw" in done.stderr


@pytest.mark.parametrize("command", ["start", "stop"])
@pytest.mark.parametrize("content", [b"", b"precious" * 10_000], ids=["empty", "other"])
def test_another_file_is_refused_and_left_alone(recorder, command, content):
    recorder.path.write_bytes(content)
    done = recorder.command(command, "run.tw").finish()
    assert done.returncode == 1 and "run.tw" in done.stderr
    assert recorder.path.read_bytes() == content


LEFT_OVER = """
(until [ -e go ]; do sleep 0.02; done; echo first | "$@"; "$0" stop; "$0" stop run.tw; touch gone) \
    > /dev/null 2>&1 &
"""


def test_a_process_from_an_earlier_run_neither_writes_nor_controls(recorder):
    recorder.record(CALLS, ["sh", "-c", LEFT_OVER, recorder.binary, *program("steps")])
    running = recorder.start(CALLS, program("steps"))
    running.read()
    (recorder.directory / "go").touch()
    wait_until((recorder.directory / "gone").exists)
    running.succeed("second\n")
    assert call_counts(recorder.trace, "first", "second") == [0, 1]
    assert recorder.trace.query("select count(*) from process") == [(1,)]
