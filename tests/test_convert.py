"""How `convert` chooses its format and its stacks, and where it writes."""

import gzip
import json
import resource
import signal
import subprocess
from collections import Counter

import pytest

from reference import FIXTURES, assert_format, perf_report

pytestmark = pytest.mark.quick

PIPELINE = FIXTURES / "perfetto/pipeline.pftrace"
PERF = FIXTURES / "perf/stacks.txt"
BOTH = FIXTURES / "nsys/stand-in-new.sqlite"
US = 1000

SUFFIXES = {
    ".json": "chrome",
    ".json.gz": "chrome",
    ".pftrace": "perfetto",
    ".speedscope.json": "speedscope",
    ".folded": "folded",
    ".pprof": "pprof",
    ".pb.gz": "pprof",
}


def folded_by_leaf(trace, *options):
    totals = Counter()
    for line in (
        trace.output("convert", "--to", "folded", "-o", "-", *options).decode().splitlines()
    ):
        stack, weight = line.rsplit(" ", 1)
        totals[stack.split(";")[-1]] += int(weight)
    return totals


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_suffix_gives_the_format(tracewell, tmp_path, suffix):
    path = tracewell(PIPELINE).convert(tmp_path / f"out{suffix}")
    assert_format(tracewell(path), SUFFIXES[suffix])
    assert list(tmp_path.iterdir()) == [path]
    assert not suffix.endswith(".gz") or gzip.decompress(path.read_bytes())


@pytest.mark.parametrize("form", [*sorted(set(SUFFIXES.values())), "parquet", "svg", "html"])
def test_standard_output_gets_what_a_file_would(tracewell, tmp_path, form):
    path = tracewell(BOTH).convert(tmp_path / "out.bin", "--to", form)
    assert tracewell(BOTH).output("convert", "--to", form, "-o", "-") == path.read_bytes() != b""


def test_an_unknown_suffix_is_wrong_usage(tracewell, tmp_path):
    done = tracewell(PIPELINE).run("convert", "-o", tmp_path / "out.bin")
    assert done.returncode == 2 and "--to" in done.stderr.decode()
    assert list(tmp_path.iterdir()) == []


def test_a_page_refuses_a_large_trace_and_takes_a_part_of_it(tracewell, tmp_path):
    path, page = tmp_path / "large.json", tmp_path / "page.html"
    event = '{"ph":"X","pid":1,"tid":1,"name":"work","ts":%d,"dur":1}'
    path.write_text(f"[{','.join(event % ts for ts in range(500_001))}]")
    done = tracewell(path).run("convert", "-o", page)
    assert done.returncode == 1 and "500001; select a part" in done.stderr.decode()
    assert tracewell(path).run("convert", "-o", f"{page}.gz").returncode == 2
    assert list(tmp_path.iterdir()) == [path]
    assert tracewell(path).convert(page, "--until", "1ms").stat().st_size < 1_000_000


def test_an_input_is_never_replaced(tracewell, tmp_path):
    path, link = tmp_path / "trace.pftrace", tmp_path / "link.pftrace"
    path.write_bytes(PIPELINE.read_bytes())
    link.symlink_to(path)
    for source, output in [(path, path), (link, path), (tmp_path, path)]:
        assert tracewell(source).run("convert", "-o", output).returncode in (1, 2)
        assert path.read_bytes() == PIPELINE.read_bytes()


def test_folded_samples_weigh_what_perf_reports(tracewell):
    expected = {name: ns for name, (_, ns) in perf_report("stacks").items()}
    assert folded_by_leaf(tracewell(PERF)) == expected


def test_samples_are_folded_unless_slices_are_asked_for(tracewell):
    assert folded_by_leaf(tracewell(BOTH)) == {"decode": 8, "train": 4}
    self_time = folded_by_leaf(tracewell(BOTH), "--stacks", "slices")
    assert self_time["forward"] == 4 * (300 - 30 - 40) * US


def test_a_damaged_trace_comes_out_as_valid_json(tracewell, tmp_path):
    path = tracewell(FIXTURES / "intel/unitrace-crashed.json").convert(tmp_path / "out.json")
    assert sum(event["ph"] == "X" for event in json.loads(path.read_text())["traceEvents"]) == 20
    sources = tracewell(path).query("select distinct source from problem where severity = 'loss'")
    assert sources == [(str(FIXTURES / "intel/unitrace-crashed.json"),)]


@pytest.mark.parametrize("suffix", [".json", ".pftrace", ".parquet"])
def test_one_step_is_cut_out_with_its_device_work(tracewell, tmp_path, suffix):
    path = tracewell(BOTH, "--step", "2").convert(tmp_path / f"step{suffix}")
    sql = (
        "select name, count(*) from slice where name like 'iter%' or name like '%gemm%' group by 1"
    )
    assert dict(tracewell(path).query(sql)) == {"iteration_2": 2, "void gemm<float>(float *)": 2}


def test_a_replaced_file_keeps_its_permissions(tracewell, tmp_path):
    path = tmp_path / "private.json"
    path.touch(mode=0o600)
    assert json.loads(tracewell(PIPELINE).convert(path).read_text())["traceEvents"]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_write_that_is_ended_by_a_signal_leaves_nothing(binary, tmp_path):
    path = tmp_path / "out.json"
    path.write_text("earlier")
    command = [binary, "convert", BOTH, "-o", path]
    done = subprocess.run(
        command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    )
    assert done.returncode == -signal.SIGXFSZ
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_speedscope_opens_on_the_samples(tracewell, tmp_path):
    written = json.loads(tracewell(BOTH).convert(tmp_path / "a.speedscope.json").read_text())
    kinds = [profile["type"] for profile in written["profiles"]]
    assert kinds[0] == "evented"
    assert written["activeProfileIndex"] == kinds.index("sampled")
