"""Training steps recorded by JAX's profiler. `fixtures/record_jax.py` made them."""

import shutil
from datetime import UTC, datetime

import pytest

from reference import (
    FIXTURES,
    SLICES,
    Reference,
    assert_same_slices,
    assert_whole,
    slice_totals,
    totals_by_name,
)

pytestmark = pytest.mark.quick

PATH = FIXTURES / "jax/train.trace.json.gz"
DIRECTORY = FIXTURES / "jax/profile"
[RUN] = DIRECTORY.glob("plugins/profile/*")
XPLANE = RUN / "example-host.xplane.pb"
JSON = RUN / "example-host.trace.json.gz"


def test_every_slice_is_kept_and_the_closing_empty_event_is_no_damage(tracewell):
    reference = Reference.read(PATH)
    assert reference.events[-1] == {}
    assert_same_slices(tracewell(PATH), reference.slices())
    assert_whole(tracewell(PATH))


@pytest.mark.parametrize("path", [PATH, XPLANE], ids=["json", "xplane"])
def test_steps(tracewell, path):
    sql = "select name, arg(args, 'step_num') from slice where kind = 'step' order by ts"
    assert tracewell(path).query(sql) == [("train", "0"), ("train", "1"), ("train", "2")]


def test_python_calls_are_host_work(tracewell):
    calls = [s for s in Reference.read(PATH).slices() if s.name.startswith("$")]
    sql = "select kind, count(*) from slice where name like '$%' group by kind"
    assert tracewell(PATH).query(sql) == [("host", len(calls))]


@pytest.mark.parametrize("path", [PATH, XPLANE], ids=["json", "xplane"])
def test_the_cpu_is_no_device(tracewell, path):
    assert tracewell(path).query("select distinct device, stream from track") == [(None, None)]


def test_xplane_agrees_with_the_json_that_jax_made_of_it(tracewell):
    expected = totals_by_name(Reference.read(JSON).slices())
    got = slice_totals(tracewell(XPLANE))
    assert got.keys() == expected.keys()
    for name, (count, total) in expected.items():
        # Picoseconds may be rounded either way at each end of a slice.
        assert got[name] == (count, pytest.approx(total, abs=count)), name
    assert_whole(tracewell(XPLANE))


def test_xplane_threads_bear_their_names(tracewell):
    names = tracewell(XPLANE).query(f"select distinct t.name from {SLICES}")
    assert {name for (name,) in names} == set(Reference.read(JSON).thread_names().values())


def test_xplane_has_the_host_and_the_wall_clock(tracewell):
    # JAX names a run by when it was saved, and this one was recorded in UTC.
    saved = datetime.strptime(RUN.name, "%Y_%m_%d_%H_%M_%S").replace(tzinfo=UTC)
    assert tracewell(XPLANE).info()["end_ns"] / 1e9 == pytest.approx(saved.timestamp(), abs=5)
    assert tracewell(XPLANE).query("select distinct host from process") == [("example-host",)]


def test_a_directory_gives_its_xplane_and_nothing_twice(tracewell):
    info = tracewell(DIRECTORY).info()
    assert [source["path"] for source in info["sources"]] == [str(XPLANE)]
    assert info["slices"] == len(Reference.read(JSON).slices())
    assert_whole(tracewell(DIRECTORY))


def test_of_two_runs_the_newest_is_taken_and_named(tracewell, tmp_path):
    runs = tmp_path / "plugins/profile"
    newest = shutil.copytree(RUN, runs / "2025_11_02_08_00_00")
    # Copied last, so that only its name says that it is the older one.
    shutil.copytree(RUN, runs / "2025_10_30_23_59_59", copy_function=shutil.copy)
    info = tracewell(tmp_path).info()
    assert [source["path"] for source in info["sources"]] == [str(newest / XPLANE.name)]
    notes = [problem["message"] for problem in info["problems"] if problem["severity"] == "note"]
    assert any(newest.name in note for note in notes), notes
    assert info["complete"]


def test_a_run_without_its_xplane_gives_its_json(tracewell, tmp_path):
    run = tmp_path / RUN.relative_to(DIRECTORY)
    shutil.copytree(RUN, run, ignore=shutil.ignore_patterns("*.pb"))
    assert_same_slices(tracewell(tmp_path), Reference.read(JSON).slices())


def test_every_host_of_a_run_is_read(tracewell, tmp_path):
    run = shutil.copytree(RUN, tmp_path / RUN.relative_to(DIRECTORY))
    for path in (XPLANE, JSON):
        shutil.copy(path, run / path.name.replace("example-host", "other-host"))
    assert [source["format"] for source in tracewell(tmp_path).info()["sources"]] == ["xplane"] * 2
