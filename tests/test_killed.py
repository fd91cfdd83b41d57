"""A program that streams its trace, and is killed."""

import signal
import subprocess
import sys
import time

import pytest

from reference import PROGRAMS, Reference, assert_same_slices, parse

LAYOUTS = {"object": ('{"traceEvents": [', ","), "array": ("[", ","), "lines": ("", "")}


def stream_and_kill(path, opening, separator):
    path.touch()
    command = [sys.executable, PROGRAMS / "stream.py", path, opening, separator]
    deadline = time.monotonic() + 60
    with subprocess.Popen(command) as program:
        try:
            while path.stat().st_size < 200_000:
                assert program.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
        finally:
            program.kill()
    assert program.returncode == -signal.SIGKILL


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_whole_event_is_kept(tracewell, tmp_path, layout):
    path = tmp_path / "killed.json"
    opening, separator = LAYOUTS[layout]
    stream_and_kill(path, opening, separator)
    *lines, cut = path.read_text().removeprefix(opening).split("\n")
    reference = Reference([parse(line.removesuffix(separator)) for line in lines])
    trace = tracewell(path)

    assert_same_slices(trace, reference.slices())
    unfinished = trace.query("select name, ts + dur from slice where unfinished order by depth")
    assert len(unfinished) == len(reference.where(ph="B")) - len(reference.where(ph="E"))
    assert unfinished[0] == ("main", reference.ts(reference.events[-1]))

    info = trace.info()
    assert not info["complete"]
    size = path.stat().st_size
    offsets = [problem["offset"] for problem in info["problems"] if problem["severity"] == "loss"]
    assert any(size - len(cut) <= offset <= size for offset in offsets), info["problems"]
