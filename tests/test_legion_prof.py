"""`tracewell as legion_prof`, beside what legion_prof 0.2503 printed for the same real logs."""

import json
import subprocess
from collections import Counter

import pytest

from harness.legion.statistics import parse, verify
from legion_run import node0, node1, write
from reference import FIXTURES
from web import fetch

pytestmark = pytest.mark.quick

REAL = {
    "heat-1007": [FIXTURES / "legion/heat-1007.gz"],
    "nodes-1007": sorted((FIXTURES / "legion/nodes-1007").iterdir()),
}


@pytest.fixture
def legion_prof(binary, tmp_path):
    def run(*arguments):
        command = [binary, "as", "legion_prof", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)

    return run


@pytest.fixture
def logs(tmp_path):
    return write(tmp_path, node0(), node1())


def by_title(entries):
    """legion_prof lists a mapper call once for each mapper."""
    sums = Counter()
    for entry in entries:
        for figure in ("invocations", "total_us", "running_us"):
            sums[entry.title, figure] += getattr(entry, figure)
    return sums


@pytest.mark.parametrize("name", REAL)
def test_statistics_equal_those_of_legion_prof(legion_prof, name):
    ours = legion_prof("statistics", *REAL[name]).stdout
    theirs = (FIXTURES / f"legion/{name}.report").read_text()
    for section in ("Task", "Runtime"):
        verify(parse(ours, section), parse(theirs, section))
    assert by_title(parse(ours, "Mapper")) == by_title(parse(theirs, "Mapper"))
    tasks = [
        text.split("Task Statistics")[1].split("Runtime Statistics")[0] for text in (ours, theirs)
    ]
    assert tasks[0] == tasks[1]


def test_a_mode_is_a_word_or_a_flag(legion_prof, logs):
    outputs = {legion_prof(mode, *logs).stdout for mode in ("statistics", "--statistics", "-s")}
    assert len(outputs) == 1 and "GPU Kernel for Task right Variant v3" in outputs.pop()


def test_trimming_counts_from_legions_zero_and_clips(legion_prof, logs):
    done = legion_prof(
        "statistics", "--start-trim", "50", "--stop-trim", "200", "--nodes", "0", *logs
    )
    assert [entry[:4] for entry in parse(done.stdout)] == [
        ("Task left Variant v2", 1, 90, 90),
        ("Task main Variant v1", 1, 150, 40),
    ]


def test_trace_writes_chrome_json_and_replaces_only_by_force(legion_prof, logs, tmp_path):
    assert legion_prof("trace", *logs).returncode == 0
    events = json.loads((tmp_path / "legion_prof").read_text())["traceEvents"]
    assert {event["name"] for event in events if event.get("cat") == "task"} == {
        "main",
        "left",
        "right",
        "join",
    }
    again = legion_prof("trace", *logs)
    assert again.returncode == 1 and "--force" in again.stderr
    assert legion_prof("--trace", "-f", *logs).returncode == 0
    assert legion_prof("trace", "-f", "-o", logs[0], *logs).returncode == 1


@pytest.mark.parametrize("mode", [["--view"], ["view"], [], ["serve", "--port", "0"]])
def test_view_serves_the_logs(binary, logs, mode):
    command = [binary, "as", "legion_prof", *mode, *logs]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={}) as server:
        try:
            url = server.stdout.readline().strip()
            assert json.loads(fetch(f"{url}api/status?wait=20000"))["state"] == "ready"
            assert json.loads(fetch(f"{url}api/trace"))["processes"]["name"] == [
                "Node 0",
                "Node 1",
            ]
        finally:
            server.kill()


@pytest.mark.parametrize("option", [["--call-threshold", "5"], ["--verbose"], ["--port", "1"]])
def test_an_option_that_is_not_honoured_is_named(legion_prof, logs, option):
    done = legion_prof("statistics", *option, *logs)
    assert done.returncode == 0 and f"{option[0]} is not honoured" in done.stderr


@pytest.mark.parametrize("word", ["archive", "--archive", "duckdb", "--no-such-option"])
def test_a_mode_that_is_not_honoured_is_refused_by_name(legion_prof, logs, word):
    done = legion_prof(word, *logs)
    assert done.returncode == 2 and word.lstrip("-") in done.stderr
