"""Several producers' files in one directory or archive."""

import gzip

import pytest

from packing import as_tar, as_zip, files_under
from reference import FIXTURES, SLICES

pytestmark = pytest.mark.quick

MEMBERS = {
    "job/a/gpu.sqlite": ("nsys/stand-in-new.sqlite", "nsys"),
    "job/a/host.pftrace": ("perfetto/pipeline.pftrace", "perfetto"),
    "job/b/cpu.pb.gz": ("go/cpu.pb.gz", "pprof"),
    "job/b/perf.txt": ("perf/stacks.txt", "perf"),
    "job/timeline.json.gz": ("ray/timeline.json.gz", "chrome"),
}
UNRELATED = {"job/README.md": b"# A run\n\nNothing to see.\n", "job/config.json": b'{"lr": 0.1}'}
ARCHIVES = {"tar": as_tar, "tar.gz": lambda members: gzip.compress(as_tar(members)), "zip": as_zip}


def pack(directory, form, members):
    path = directory / f"bundle.{form}"
    if form in ARCHIVES:
        path.write_bytes(ARCHIVES[form](members))
        return path
    for name, data in members.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


@pytest.mark.parametrize("form", ["directory", *ARCHIVES])
def test_traces_are_read_and_other_files_are_noted(tracewell, tmp_path, form):
    members = {name: (FIXTURES / fixture).read_bytes() for name, (fixture, _) in MEMBERS.items()}
    path = pack(tmp_path, form, members | UNRELATED)
    info = tracewell(path).info()
    assert {source["path"]: source["format"] for source in info["sources"]} == {
        f"{path}/{name}": form for name, (_, form) in MEMBERS.items()
    }
    apart = [tracewell(FIXTURES / fixture).info() for fixture, _ in MEMBERS.values()]
    for table in ("slices", "samples", "counters", "flows", "tracks", "processes"):
        assert info[table] == sum(each[table] for each in apart), table
    notes = repr([problem for problem in info["problems"] if problem["severity"] == "note"])
    assert all(name in notes for name in UNRELATED)
    assert info["complete"]


@pytest.mark.parametrize("form", ARCHIVES)
def test_a_packed_jax_directory_counts_nothing_twice(tracewell, tmp_path, form):
    path = pack(tmp_path, form, files_under(FIXTURES / "jax/profile"))
    assert [source["format"] for source in tracewell(path).info()["sources"]] == ["xplane"]


@pytest.mark.parametrize("form", ARCHIVES)
def test_a_cut_archive_keeps_the_members_before_the_cut(tracewell, tmp_path, form):
    path = pack(tmp_path, form, files_under(FIXTURES / "pytorch"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    sql = f"select count(*) from {SLICES} where p.source like '%rank0%'"
    assert tracewell(path).query(sql) == tracewell(FIXTURES / "pytorch/rank0.json.gz").query(sql)
    assert not tracewell(path).info()["complete"]


def test_a_source_without_a_wall_clock_starts_with_the_others(tracewell):
    old = FIXTURES / "nsys/stand-in-old.sqlite"
    trace = tracewell(FIXTURES / "perfetto/pipeline.pftrace", old)
    rows = trace.query(f"select min(s.ts + p.clock_offset_ns) from {SLICES} group by p.source")
    assert rows == [(1_750_000_000_000_100_000,)] * 2
    assert (str(old), "note") in trace.query("select source, severity from problem")
