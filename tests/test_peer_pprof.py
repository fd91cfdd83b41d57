"""`go tool pprof` reads the pprof files that tracewell writes."""

import pytest

import peers
from reference import FIXTURES, perf_report

pytestmark = pytest.mark.quick

US = 1000


@pytest.mark.parametrize(("name", "unit"), [("cpu", "ns"), ("heap", "bytes"), ("allocs", "bytes")])
def test_a_go_profile_comes_back_with_the_same_weights(tracewell, tmp_path, name, unit):
    original = FIXTURES / f"go/{name}.pb.gz"
    ours = tracewell(original).convert(tmp_path / "out.pb.gz")
    assert peers.pprof(ours, f"-unit={unit}") == peers.pprof(original, f"-unit={unit}")


def test_files_and_lines_are_kept(tracewell, tmp_path):
    original = FIXTURES / "go/cpu.pb.gz"
    ours = tracewell(original).convert(tmp_path / "out.pprof")
    assert peers.pprof(ours, "-unit=ns", "-lines") == peers.pprof(original, "-unit=ns", "-lines")


def test_perf_samples_weigh_what_perf_reports(tracewell, tmp_path):
    path = tracewell(FIXTURES / "perf/stacks.txt").convert(tmp_path / "out.pprof")
    got = peers.pprof(path, "-unit=ns")
    ns = {name: ns for name, (_, ns) in perf_report("stacks").items()}
    assert {name: flat for name, (flat, _) in got.items() if flat} == ns
    assert got["step"] == (0, ns["heavy"] + ns["light"])


def test_slices_weigh_their_self_time(tracewell, tmp_path):
    path = tracewell(FIXTURES / "perfetto/pipeline.pftrace").convert(tmp_path / "out.pprof")
    got = peers.pprof(path, "-unit=ns")
    assert {name: weights for name, weights in got.items() if weights[0]} == {
        "read": (3 * 500 * US, 3 * 1000 * US),
        "decode": (3 * 500 * US, 3 * 500 * US),
        "train": (3 * 4000 * US, 3 * 4000 * US),
        "upload": (3 * 3000 * US, 3 * 3000 * US),
    }
