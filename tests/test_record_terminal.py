"""The program keeps its input, output, terminal, signals and exit status."""

import fcntl
import os
import pty
import signal
import termios

import pytest

from recorder import process_status, program, snippet, wait_until
from reference import assert_whole

PASSED_ON = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"]


@pytest.fixture
def terminal(recorder):
    """Returns the keyboard, and signalled.py recorded in the terminal's foreground."""
    keyboard, device = pty.openpty()
    running = recorder.start(
        [],
        program("signalled"),
        stdin=device,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    yield keyboard, running
    os.close(device)
    os.close(keyboard)


@pytest.mark.parametrize("flags", [[], ["--calls"], ["--blocking"]], ids=str)
def test_input_and_output_are_the_programs(recorder, flags):
    text = "línea\n" * 100_000
    code = "import sys; sys.stdout.write(sys.stdin.read()); print('grumble', file=sys.stderr)"
    done = recorder.record(flags, snippet(code), text)
    assert done.stdout == text
    assert "grumble\n" in done.stderr


def test_arguments_arrive_as_they_are(recorder):
    arguments = ["", "two words", "--rate", "--", "-o", "%p", "$HOME", "\udcff"]
    done = recorder.record([], [*snippet("import sys; print(ascii(sys.argv[1:]))"), *arguments])
    assert done.stdout == f"{arguments!a}\n"


def test_descriptors_and_signal_settings_are_inherited(recorder):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    # Signals after the first 28 are left out, since glibc sets two of them as it spawns.
    signals = ["sed", "-nE", r"s/^(Sig(Blk|Ign)).*(.{7})$/\1 \3/p", "/proc/self/status"]
    with (recorder.directory / "extra").open("w") as extra:
        options = {"preexec_fn": prepare, "pass_fds": [extra.fileno()]}
        for command in (
            signals,
            ["ls", "/proc/self/fd"],
            ["cat", "/proc/self/limits"],
        ):
            plain = recorder.spawn(*command, **options).succeed()
            assert recorder.record([], command, **options).stdout == plain.stdout


@pytest.mark.parametrize("flags", [[], ["--blocking", "--rate", 1000]], ids=["default", "blocking"])
@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("pass", 0),
        ("raise ValueError", 1),
        ("raise SystemExit(255)", 255),
        ("import os; os.kill(os.getpid(), 15)", 128 + signal.SIGTERM),
    ],
)
def test_exit_status(recorder, flags, code, status):
    command = snippet(f"sum(n for n in range(10**6))\n{code}")
    assert recorder.start(flags, command).finish().returncode == status
    assert_whole(recorder.trace)


@pytest.mark.parametrize(("name", "status"), [("./missing", 127), ("./data", 126)])
def test_a_command_that_cannot_start(recorder, name, status):
    (recorder.directory / "data").touch()
    done = recorder.start([], [name]).finish()
    assert done.returncode == status
    assert name in done.stderr
    assert not recorder.path.exists()


@pytest.mark.parametrize("flags", [[], ["--blocking", "--idle"]], ids=["default", "blocking"])
def test_signals_to_the_recorder_are_passed_on(recorder, flags):
    running = recorder.start(flags, program("signalled"))
    running.read()
    for name in PASSED_ON:
        running.process.send_signal(getattr(signal, name))
        assert running.read() == [name, "process"]
    running.process.send_signal(signal.SIGALRM)
    assert running.succeed().stdout == ""
    assert_whole(recorder.trace)


def test_keys_signal_the_program_once(recorder, terminal):
    keyboard, running = terminal
    greeting = running.read()
    assert greeting["foreground"]
    for key, name in [(b"\x03", "SIGINT"), (b"\x1c", "SIGQUIT")] * 3:
        os.write(keyboard, key)
        assert running.read() == [name, "terminal"]
    # The recorder has dealt with the keys by the time that it passes this on.
    running.process.send_signal(signal.SIGTERM)
    assert running.read() == ["SIGTERM", "process"]
    os.kill(greeting["pid"], signal.SIGALRM)
    assert running.succeed().stdout == ""
    assert_whole(recorder.trace)


@pytest.mark.parametrize("flags", [[], ["--blocking", "--idle"]], ids=["default", "blocking"])
def test_a_stopped_program_stays_stopped_until_continued(recorder, flags):
    running = recorder.start(flags, program("steps"))
    pid = running.read()
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: process_status(pid)["State"][0] == "T")
    running.process.stdin.write(b"leave\n")
    readings = recorder.trace.info()["counters"]
    wait_until(lambda: recorder.trace.info()["counters"] > readings + 1)
    assert process_status(pid)["State"][0] in "Tt"
    os.kill(pid, signal.SIGCONT)
    assert running.finish().returncode == 7


def test_a_closed_standard_error_does_no_harm(recorder):
    reading, writing = os.pipe()
    os.close(reading)
    running = recorder.start(
        ["--calls"], snippet("import os; os.kill(os.getpid(), 9)"), stderr=writing
    )
    os.close(writing)
    assert running.finish().returncode == 128 + signal.SIGKILL
    assert recorder.trace.info()["complete"]
