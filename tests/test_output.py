"""Output as a real terminal and a real Arrow reader receive it."""

import json
import os
import pty
import select
import subprocess
import termios
from contextlib import contextmanager

import pyarrow.ipc

NAME = "a name too long to be stored inline \x1b[2J \x9b2J"
TRACE = json.dumps([{"ph": "X", "name": NAME, "ts": 1700000000000000, "dur": 0.001}]).encode()


@contextmanager
def on_terminal(*command):
    """Runs the command, and yields its input and a function that reads up to a given text."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    options = {"stdin": subprocess.PIPE, "stdout": device, "stderr": device}
    child = subprocess.Popen(command, env={"TERM": "xterm"}, **options)

    def read_until(text):
        shown = b""
        while text.encode() not in shown:
            assert select.select([screen], [], [], 30)[0], shown
            shown += os.read(screen, 4096)
        return shown.decode()

    try:
        yield child.stdin, read_until
    finally:
        child.kill()
        child.wait()
        os.close(screen)
        os.close(device)


def test_a_long_load_shows_progress(binary):
    with on_terminal(binary, "info", "-") as (stdin, read_until):
        stdin.write(TRACE)
        stdin.flush()
        assert "loading" in read_until(f"{len(TRACE)} B")
        stdin.close()
        assert "slices     1" in read_until("complete")


def test_no_format_lets_a_name_act_on_the_terminal(binary, tmp_path):
    path = tmp_path / "trace.json"
    path.write_bytes(TRACE)
    for form in ["table", "csv", "json"]:
        query = [binary, "query", path, "--sql", "select name from slice", "--format", form]
        with on_terminal(*query) as (_, read_until):
            assert "inline \\u001b[2J \\u009b2J" in read_until("9b2J")


def test_arrow_is_exact_and_is_kept_off_the_terminal(binary):
    query = [binary, "query", "-", "--sql", "select name, ts, dur from slice", "--format", "arrow"]
    stream = subprocess.run(query, input=TRACE, capture_output=True, check=True).stdout
    rows = pyarrow.ipc.open_stream(stream).read_all().to_pylist()
    assert rows == [{"name": NAME, "ts": 1700000000000000000, "dur": 1}]
    with on_terminal(*query) as (_, read_until):
        assert "is binary" in read_until("pipe")
