"""The promises of docs/compatibility.md. Additions pass; removals and changes fail."""

import json

import pytest

import surface
from reference import EXAMPLE, FIXTURES

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("finder", surface.FINDERS, ids=lambda finder: finder.__name__)
def test_all_that_is_pinned_is_there(binary, finder):
    pinned = [pin[1:] for pin in surface.read_pinned() if pin[0] == finder.__name__]
    assert pinned
    assert surface.broken(pinned, finder(binary)) == []


def test_every_stored_file_is_pinned():
    files = [*FIXTURES.glob("journal/*"), *FIXTURES.glob("stored/*.parquet")]
    pinned = {subject for finder, subject, _ in surface.read_pinned() if finder == "stored"}
    assert pinned == {path.name for path in files}


@pytest.mark.parametrize(
    ("later", "is_broken"),
    [
        ({"a": [{"b": 2, "new": 1}], "c": "now known", "d": 1}, False),
        ({"a": [{"b": 2}]}, True),
        ({"a": [{"renamed": 2}], "c": None}, True),
        ({"a": [{"b": 2}, {"b": 2.0}], "c": None}, True),
        ({"a": {"b": 2}, "c": None}, True),
    ],
)
def test_only_additions_pass(later, is_broken):
    pinned = surface.shapes([("json", {"a": [{"b": 1}], "c": None})])
    assert bool(surface.broken(pinned, surface.shapes([("json", later)]))) == is_broken


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("info cut.json", 0),
        ("info cut.json --strict", 1),
        ("info missing.json", 1),
        ("query fast.json --sql nonsense", 1),
        ("info fast.json --no-such-flag", 2),
        ("convert fast.json -o out.unknown", 2),
        ("diff slow.json fast.json --fail-above 5%", 0),
        ("diff fast.json slow.json --fail-above 5%", 3),
        ("record -- sh seven.sh", 7),
        ("record -- sh killed.sh", 128 + 9),
        ("record -- ./seven.sh", 126),
        ("record -- ./missing", 127),
    ],
)
def test_exit_statuses(recorder, command, status):
    def steps(length):
        step = {"ph": "X", "pid": 1, "tid": 1, "dur": length}
        return json.dumps(
            [step | {"name": f"ProfilerStep#{n}", "ts": n * length} for n in range(9)]
        )

    files = {"fast.json": steps(100), "slow.json": steps(200), "cut.json": steps(100)[:-9]}
    for name, text in (files | {"seven.sh": "exit 7", "killed.sh": "kill -9 $$"}).items():
        (recorder.directory / name).write_text(text)
    assert recorder.command(*command.split()).finish().returncode == status


def test_a_trace_alone_is_viewed_and_the_link_is_the_first_line(binary):
    with surface.running(binary, EXAMPLE, "--no-open") as link:
        assert "<html" in surface.fetch(link)
