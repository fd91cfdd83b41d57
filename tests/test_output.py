"""Output as a real terminal and a real Arrow reader receive it."""

import json
import os
import pty
import re
import select
import subprocess
import termios
from contextlib import contextmanager

import pyarrow.ipc
import pytest

from reference import EXAMPLE

pytestmark = pytest.mark.quick

NAME = "a name too long to be stored inline \x1b[2J \x9b2J"
TRACE = json.dumps([{"ph": "X", "name": NAME, "ts": 1700000000000000, "dur": 0.001}]).encode()
STYLE = re.compile(r"\x1b\[[\d;]*m")


@contextmanager
def on_terminal(*command, **variables):
    """Runs the command, and yields its input and a function that reads up to a given text."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    options = {"stdin": subprocess.PIPE, "stdout": device, "stderr": device}
    child = subprocess.Popen(command, env={"TERM": "xterm"} | variables, **options)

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


def screen_of(binary, *arguments, **variables):
    shell = ["/bin/sh", "-c", '"$@"; echo the very end', "-", binary, *arguments]
    with on_terminal(*shell, **variables) as (_, read_until):
        return read_until("the very end")


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "record -h",
        "infp",
        "info --jsno",
        "as nsys profile --help",
        "as py-spy record",
        "as unitrace --help",
        "as viztracer --help",
    ],
)
def test_help_and_wrong_usage_have_colour_unless_no_color_is_set(binary, command):
    coloured = screen_of(binary, *command.split())
    assert STYLE.search(coloured)
    assert screen_of(binary, *command.split(), NO_COLOR="1") == STYLE.sub("", coloured)
    assert screen_of(binary, *command.split(), NO_COLOR="") == coloured


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("info missing.json", "error: "),
        ("info TRACE --from 2s --until 1s", "error: "),
        ("info TRACE", "slices"),
        ("stats TRACE", "median"),
        ("explain TRACE", "step"),
        ("diff TRACE TRACE", "change"),
        ("query TRACE --sql select(1)", "Int64(1)"),
        ("doctor", "yes"),
    ],
)
def test_no_color_leaves_none_in_results_and_errors(binary, command, text):
    words = [EXAMPLE if word == "TRACE" else word for word in command.split()]
    shown = screen_of(binary, *words, NO_COLOR="1")
    assert text in shown and not STYLE.search(shown)


def test_no_color_leaves_the_progress_bar_plain(binary):
    with on_terminal(binary, "info", "-", NO_COLOR="1") as (_, read_until):
        assert not STYLE.search(read_until("0 B"))
