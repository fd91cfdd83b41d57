"""A file that shrinks while it is read gives the remaining events, and reports a loss."""

import gzip
import json
import os
import shutil
import signal
import tarfile
import zipfile

import pytest

from failure_modes import LEGION, assert_fails, serve
from recorder import program, wait_for_samples, wait_until
from reference import EXAMPLE, FIXTURES
from web import fetch

pytest_plugins = ["fault_injection"]

READ = {
    "chrome": EXAMPLE,
    "firefox": FIXTURES / "samply/busy.json.gz",
    "journal": FIXTURES / "journal/v1.tw.gz",
    "legion": LEGION,
    "nsys": FIXTURES / "nsys/busy.sqlite.gz",
    "perf": FIXTURES / "perf/stacks.txt",
    "perfetto": FIXTURES / "perfetto/pipeline.pftrace",
    "pprof": FIXTURES / "go/cpu.pb.gz",
    "xplane": FIXTURES / "tensorflow/train.xplane.pb",
}
WRITTEN = ["folded", "json.gz", "json.zst", "parquet", "speedscope"]


def make(form, tracewell, directory):
    path = directory / f"trace.{form}"
    if form in READ:
        data = READ[form].read_bytes()
        path.write_bytes(gzip.decompress(data) if READ[form].suffix == ".gz" else data)
    elif form in WRITTEN:
        tracewell(EXAMPLE).convert(path)
    elif form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(EXAMPLE, EXAMPLE.name)
    else:
        with tarfile.open(path, "w") as archive:
            archive.add(EXAMPLE, EXAMPLE.name)
    return path


def cutting(fault_injector, path, size, at="read"):
    return fault_injector | {"CUT": str(path), "CUT_TO": str(size), "CUT_AT": at}


def counts(info):
    return [info[key] for key in ["slices", "samples", "counters"]]


def shrinkings(report):
    return [
        (problem["source"], problem["severity"])
        for problem in report["problems"]
        if problem["kind"] == "shrank"
    ]


@pytest.mark.parametrize("form", [*READ, *WRITTEN, "zip", "tar"])
def test_it_gives_what_a_file_of_that_size_gives(tracewell, fault_injector, tmp_path, form):
    path = make(form, tracewell, tmp_path)
    data = path.read_bytes()
    # Text that ends with a whole line shows no damage.
    most = len(data) * 9 // 10
    size = data.rfind(b"\n", most // 2, most) + 1 or most
    info = tracewell(path, env=cutting(fault_injector, path, size)).info()
    assert shrinkings(info) == [(str(path), "loss")] and not info["complete"]
    assert f"from {len(data)} to {size} bytes" in str(info["problems"])
    assert counts(info) == counts(tracewell(path).info())
    assert any(counts(info))


def test_under_sqlite(tracewell, fault_injector, tmp_path):
    path = make("nsys", tracewell, tmp_path)
    info = tracewell(
        path, env=cutting(fault_injector, path, path.stat().st_size * 9 // 10, "pread")
    ).info()
    assert shrinkings(info) == [(str(path), "loss")]
    assert counts(info) == counts(tracewell(path).info())


def test_nothing_is_left(recorder, tracewell, fault_injector):
    path = make("chrome", tracewell, recorder.directory)
    done = recorder.command("info", path.name, env=cutting(fault_injector, path, 0)).finish()
    assert_fails(done, path.name, "shrank from", "to 0 bytes")


@pytest.mark.parametrize(
    "command",
    ["stats", "explain --at-once 1", "convert --to parquet -o job/"],
)
def test_among_other_files_it_fails_strict(recorder, tracewell, fault_injector, command):
    path = make("folded", tracewell, recorder.directory)
    env = cutting(fault_injector, path, path.read_bytes().index(b"\n") + 1)
    done = recorder.command(*command.split(), path.name, EXAMPLE, "--strict", env=env).finish()
    assert f"warning: lost: {path.name}: the file shrank" in done.stderr
    assert_fails(done, "--strict")


def test_under_a_query_in_place(recorder, tracewell, fault_injector):
    path = make("parquet", tracewell, recorder.directory)
    shutil.copy(path, recorder.directory / "whole.parquet")
    env = cutting(fault_injector, path, 100, "seek")
    done = recorder.command("query", ".", "--sql", "select sum(dur) from slice", env=env).finish()
    assert_fails(done, f"{path.name}: cannot be read", "it has changed since it was opened")


def test_a_live_view_keeps_its_snapshot(recorder):
    running = recorder.start(["--idle"], program("steps"))
    running.read()
    wait_for_samples(recorder.trace, 10)
    # A recorder that is stopped adds nothing, and still holds its file.
    running.process.send_signal(signal.SIGSTOP)
    _, url = serve(recorder, "run.tw")
    fetch(f"{url}api/status?wait=10000")
    before = json.loads(fetch(f"{url}api/trace"))
    assert before["live"]
    os.truncate(recorder.path, 0)
    wait_until(lambda: not json.loads(fetch(f"{url}api/status"))["live"])
    after = json.loads(fetch(f"{url}api/trace"))
    assert shrinkings(after) == [("run.tw", "loss")]
    assert after["samples"] >= before["samples"] >= 10


@pytest.mark.parametrize("flags", [["--idle"], ["--idle", "--ring", "256KiB"]], ids=["", "ring"])
def test_the_recorder_outlives_its_file(recorder, flags):
    running = recorder.start(flags, program("steps"))
    running.read()
    wait_for_samples(recorder.trace, 1)
    os.truncate(recorder.path, 0)
    done = running.finish("slow\nleave\n")
    assert done.returncode == 7
    assert "run.tw was truncated while in use" in done.stderr
