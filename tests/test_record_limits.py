"""A recording never harms its program: not on a full disk, and not by growing inside it."""

import resource

import pytest

from recorder import (
    CALLS,
    assert_nothing_lost,
    both_hooks,
    call_counts,
    problems,
    program,
    unshared,
)

MIB = 2**20
OVERFLOW = "first 1000\nsecond 600000\nin_thread\nin_child\nthird\nleave\n"
# Runs its arguments beside a small disk, then saves the recording from it.
ON_SMALL_DISK = """
mkdir disk && mount -t tmpfs -o size=2m tmpfs disk || exit
head -c "$0" /dev/zero > disk/ballast
"$@"
status=$?
cp disk/run.tw .
exit $status
"""


def on_small_disk(recorder, ballast, version=None):
    command = ["record", "-o", "disk/run.tw", "--calls", "--", *program("steps", version=version)]
    shell = ["sh", "-c", ON_SMALL_DISK, ballast]
    return recorder.spawn(*unshared("--mount"), *shell, recorder.binary, *command).finish(OVERFLOW)


def assert_ran_to_its_end(done):
    assert done.returncode == 7, done.stderr
    assert done.stdout.splitlines()[1:] == ["null", "null", "null", "0", "null"]


def assert_only_the_recording_ended(recorder, done):
    assert_ran_to_its_end(done)
    assert len([line for line in done.stderr.splitlines() if "cannot grow" in line]) == 1, (
        done.stderr
    )
    first, second, third = call_counts(recorder.trace, "first", "second", "third")
    assert (first, third) == (1000, 0) and 0 < second < 600_000
    assert problems(recorder.trace)["disk_full"] == "loss"


@both_hooks
def test_a_disk_that_fills(recorder, version):
    assert_only_the_recording_ended(recorder, on_small_disk(recorder, 0, version))


@pytest.mark.parametrize("room", [0, 4096, 40_000, 100_000, 200_000])
def test_a_disk_that_is_full_from_the_start(recorder, room):
    done = on_small_disk(recorder, 2 * MIB - room)
    assert "No space left" in done.stderr
    if done.stdout:
        assert_ran_to_its_end(done)
    else:
        # The recorder may refuse to begin, which costs no work.
        assert done.returncode == 1


def test_a_limit_on_the_size_of_files(recorder):
    # The probe itself is unpacked beforehand.
    recorder.record(CALLS, program("steps"))
    running = recorder.start(
        ["--calls"],
        program("steps"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB)),
    )
    assert_only_the_recording_ended(recorder, running.finish(OVERFLOW))
    assert recorder.path.stat().st_size <= 2 * MIB


def test_a_limit_that_the_program_sets_itself(recorder):
    running = recorder.start(["--calls"], program("steps"))
    running.read()
    running.ask("limit_file_size")
    done = running.finish(OVERFLOW)
    assert done.returncode == 7, done.stderr
    assert call_counts(recorder.trace, "first") == [1000]
    assert call_counts(recorder.trace, "third") == [1] or "disk_full" in problems(recorder.trace)


@both_hooks
def test_a_program_that_closes_every_descriptor(recorder, version):
    script = "first\ntake_over_descriptors\nleave_directory\nsecond 200000\nin_thread\nin_child\n"
    recorder.record(CALLS, program("steps", version=version), script)
    assert (recorder.directory / "own").stat().st_size == 0
    assert call_counts(recorder.trace, "first", "second") == [1, 200_002]
    assert_nothing_lost(recorder.trace)


def test_a_recording_that_is_moved_goes_on(recorder, tracewell):
    running = recorder.start(CALLS, program("steps"))
    running.read()
    moved = recorder.path.rename(recorder.directory / "moved.tw")
    recorder.path.write_text("another file")
    running.succeed("second 200000\n")
    assert recorder.path.read_text() == "another file"
    assert call_counts(tracewell(moved), "second") == [200_000]


@both_hooks
@pytest.mark.parametrize(("work", "growth"), [("second 4000000", 16), ("in_thread 2000", 0.1)])
def test_the_programs_memory_stays_flat(recorder, version, work, growth):
    running = recorder.start(CALLS, program("steps", version=version))
    running.read()
    running.ask("second 500000")
    running.ask("in_thread 100")
    before, size = running.ask("footprint"), recorder.path.stat().st_size
    running.ask(work)
    after = running.ask("footprint")
    running.succeed()
    assert recorder.path.stat().st_size - size > growth * MIB
    assert after["resident"] - before["resident"] < 4 * MIB
    assert after["descriptors"] == before["descriptors"]
    recorder.path.unlink()


def test_a_call_takes_at_most_24_bytes(recorder):
    recorder.record(CALLS, program("steps"), "second 1000000\n")
    assert recorder.path.stat().st_size <= 24 * 1_000_000
    assert call_counts(recorder.trace, "second") == [1_000_000]
