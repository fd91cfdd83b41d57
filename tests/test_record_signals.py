"""A signal reaches the program once, however it is sent."""

import os
import signal
import time

import psutil
import pytest

from recorder import program, wait_until


def to_recorder(recorder, number):
    recorder.send_signal(number)


def to_group(recorder, number):
    os.killpg(recorder.pid, number)


def to_recorder_and_group(recorder, number):
    """Signals the recorder and then its process group, as `timeout` does."""
    to_recorder(recorder, number)
    to_group(recorder, number)


def in_turn(processes, number):
    for process in processes:
        process.send_signal(number)
        time.sleep(0.03)


def to_each_from_the_first(recorder, number):
    in_turn([recorder, *recorder.children(recursive=True)], number)


def to_each_from_the_last(recorder, number):
    in_turn([*recorder.children(recursive=True), recorder], number)


def by_command_line(word):
    def send(recorder, number):
        job = [recorder, *recorder.children(recursive=True)]
        in_turn(
            [process for process in job if word in " ".join([process.name(), *process.cmdline()])],
            number,
        )

    return pytest.param(send, id=f"by_{word}")


WAYS = [to_recorder, to_group, to_each_from_the_first, to_each_from_the_last]


def assert_arrives_once(running, send, numbers):
    recorder = psutil.Process(running.pid)
    for number in numbers:
        send(recorder, number)
        assert running.read() == [number.name, "process"]
    # By the time that this is passed on, any other signal would have been.
    recorder.send_signal(signal.SIGALRM)
    assert running.succeed().stdout == ""


@pytest.mark.parametrize(
    "send",
    [*WAYS, to_recorder_and_group, by_command_line("signalled.py"), by_command_line("-o run.tw")],
)
def test_a_signal_arrives_once(recorder, send):
    running = recorder.start([], program("signalled"))
    running.read()
    assert_arrives_once(running, send, [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])


@pytest.mark.parametrize("send", [to_recorder, to_group])
def test_a_second_signal_arrives_too(recorder, send):
    running = recorder.start([], program("signalled"))
    running.read()
    assert_arrives_once(running, send, [signal.SIGTERM] * 2)


@pytest.mark.parametrize("send", WAYS)
@pytest.mark.parametrize("call", ["os.setpgid(0, 0)", "os.setsid()"])
def test_a_program_that_leaves_the_group_gets_it_once(recorder, send, call):
    python, script = program("signalled")
    launcher = f"import os, sys; {call}; os.execv(sys.argv[1], sys.argv[1:])"
    running = recorder.start([], [python, "-c", launcher, python, script])
    running.read()
    children = psutil.Process(running.pid).children()
    wait_until(lambda: all(os.getpgid(child.pid) != running.pid for child in children))
    assert_arrives_once(running, send, [signal.SIGTERM])


def test_nothing_of_ours_outlives_a_killed_recorder(recorder):
    running = recorder.start([], program("signalled"))
    pid = running.read()["pid"]
    (ours,) = [child for child in psutil.Process(running.pid).children() if child.pid != pid]
    running.process.kill()
    wait_until(lambda: not ours.is_running() or ours.status() == psutil.STATUS_ZOMBIE)
