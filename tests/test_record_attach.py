"""`record --pid` and `dump` look at a running process, and leave it running."""

import json
import signal

import pytest

from recorder import every_version, process_status, program, wait_for_samples, wait_until
from reference import SAMPLES, assert_whole

# This is above the kernel's limit for process ids.
NO_PROCESS = 2**22 + 1


def assert_unharmed(running):
    status = process_status(running.pid)
    assert status["State"][0] in "RS" and status["TracerPid"] == "0"
    assert running.succeed().stderr == ""


def sampled_pids(trace):
    return {int(pid) for (pid,) in trace.query(f"select distinct p.pid from {SAMPLES}")}


@pytest.mark.parametrize("mode", ["--nonblocking", "--blocking", "--native"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_a_signal_ends_the_recording_only(recorder, mode, number):
    target = recorder.spawn(*program("shares"))
    running = recorder.attach(target.read(), mode)
    wait_for_samples(recorder.trace, 10, "s.name = 'burn'")
    running.process.send_signal(number)
    assert running.succeed().stdout == ""
    assert_unharmed(target)
    assert_whole(recorder.trace)
    assert recorder.trace.info()["endings"] == []


@pytest.mark.parametrize("mode", ["--nonblocking", "--blocking"])
def test_a_killed_recorder_leaves_the_program_running(recorder, mode):
    target = recorder.spawn(*program("shares"))
    running = recorder.attach(target.read(), mode, "--rate", 1000)
    wait_for_samples(recorder.trace, 10)
    running.process.kill()
    running.finish()
    assert_unharmed(target)
    assert recorder.trace.info()["samples"] >= 10


def test_duration_ends_the_recording_only(recorder):
    target = recorder.spawn(*program("shares"))
    recorder.attach(target.read(), "--duration", "1s").succeed()
    assert_unharmed(target)
    assert_whole(recorder.trace)
    assert sampled_pids(recorder.trace) == {target.pid}


@pytest.mark.quick
def test_the_recording_ends_with_the_program(recorder):
    target = recorder.spawn(*program("shares"))
    running = recorder.attach(target.read())
    wait_for_samples(recorder.trace, 1)
    target.succeed()
    running.succeed()
    assert_whole(recorder.trace)
    assert [exit["pid"] for exit in recorder.trace.info()["endings"]] == [str(target.pid)]


@pytest.mark.parametrize("flags", [[], ["--subprocesses"]], ids=["alone", "subprocesses"])
def test_children_are_followed_on_request(recorder, flags):
    target = recorder.spawn(*program("parent", *program("shares")))
    child = target.read()
    running = recorder.attach(target.pid, "--idle", *flags)
    wait_for_samples(recorder.trace, 50, "s.name = 'burn'" if flags else "true")
    running.process.terminate()
    running.succeed()
    assert sampled_pids(recorder.trace) == ({target.pid, child} if flags else {target.pid})
    dump = recorder.command("dump", "--pid", target.pid, *flags).succeed().stdout
    assert "parent.py:" in dump and ("shares.py:" in dump) == bool(flags)
    assert_unharmed(target)


@pytest.mark.parametrize("command", ["record", "dump"])
def test_a_missing_process_is_named(recorder, command):
    done = recorder.command(command, "--pid", NO_PROCESS).finish()
    assert done.returncode == 1
    assert str(NO_PROCESS) in done.stderr
    assert list(recorder.directory.iterdir()) == []


def dump_busy(recorder, *flags, version=None):
    target = recorder.spawn(*program("busy", version=version))
    tids = target.read()

    def settled():
        text = recorder.command("dump", "--pid", target.pid).succeed().stdout
        return "wait_for_end_of_input" in text and "release" not in text

    wait_until(settled)
    text = recorder.command("dump", "--pid", target.pid, *flags).succeed().stdout
    assert_unharmed(target)
    return tids, text


@pytest.mark.quick
@every_version
def test_dump_prints_each_threads_stack(recorder, version):
    tids, text = dump_busy(recorder, version=version)
    threads = {int(part.split()[0]): part.splitlines() for part in text.split("\nThread ")[1:]}
    assert threads.keys() == set(tids.values())
    for name, leaf in {"sleeper": "rest", "hasher": "digest", "spïnner": "spin"}.items():
        heading, innermost, *_ = threads[tids[name]]
        assert name in heading
        assert innermost.split()[0] == leaf and "busy.py:" in innermost


def test_dump_as_json_with_locals(recorder):
    tids, text = dump_busy(recorder, "--json", "--locals", "--blocking")
    threads = {thread["thread_name"]: thread for thread in json.loads(text)}
    assert {name: thread["os_thread_id"] for name, thread in threads.items()} == tids
    innermost = threads["spïnner"]["frames"][0]
    assert innermost["name"] == "spin"
    assert [(local["name"], local["repr"]) for local in innermost["locals"]] == [("label", '"top"')]


def test_dump_with_native_frames(recorder):
    assert "PKCS5_PBKDF2_HMAC" in dump_busy(recorder, "--native")[1]
