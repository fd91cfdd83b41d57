"""`explain` and `diff` on real GPU runs."""

import gzip
import json

import pytest

from corpus import TRACES, needs_corpus

pytestmark = needs_corpus

PLANTED = TRACES / "kineto/planted"
FAULTS = {
    "input": "input_wait",
    "sync": "host_sync",
    "launch": "launch_bound",
    "copy": "transfer",
    "malloc": "allocation",
}


def savings(trace):
    return {finding["cause"]: finding["saving"] for finding in trace.explain()["findings"]}


@pytest.mark.parametrize(("fault", "cause"), FAULTS.items())
def test_a_planted_fault_is_found_with_its_saving_and_gone_once_fixed(tracewell, fault, cause):
    faulty, fixed = (PLANTED / f"mlp-{fault}{end}.json.gz" for end in ("", "-fixed"))
    true = json.loads((PLANTED / "facts.json").read_text())["traced_saving"][f"mlp-{fault}"]
    assert next(iter(savings(tracewell(faulty)).items())) == (cause, pytest.approx(true, abs=0.15))
    # The profiler leaves these short steps partly bound by launches.
    assert savings(tracewell(fixed)).get(cause, 0) < (0.35 if fault == "launch" else 0.1)
    diff = tracewell(faulty, fixed).diff()
    assert diff["significant"]
    assert diff["change"] == pytest.approx(-true, abs=0.03)


def test_the_healthy_run_has_nothing_to_fix(tracewell):
    assert savings(tracewell(PLANTED / "mlp-healthy.json.gz")) == {"device_compute": 0}


@pytest.mark.parametrize("twin", ["malloc", "sync"])
def test_runs_of_the_same_work_do_not_differ(tracewell, twin):
    runs = (PLANTED / f"mlp-{name}.json.gz" for name in ("healthy", f"{twin}-fixed"))
    assert not tracewell(*runs).diff()["significant"]


@pytest.mark.parametrize("shifts_ms", [(0, 0, 0, 0), (400, -1000, 1000, 35)])
def test_the_late_rank_is_found_whatever_the_clocks_say(tracewell, tmp_path, shifts_ms):
    for rank, shift in enumerate(shifts_ms):
        data = gzip.decompress((TRACES / f"kineto/late-rank/rank{rank}.json.gz").read_bytes())
        document = json.loads(data)
        document["baseTimeNanoseconds"] += shift * 10**6
        (tmp_path / f"{rank}.json").write_text(json.dumps(document))
    top = tracewell(tmp_path).explain()["findings"][0]
    assert (top["cause"], top["rank"]) == ("late_rank", 2)
    assert "`load_batch`" in top["title"]
    sql = "select distinct rank, clock_offset_ns from process order by rank"
    offsets_ms = [offset / 1e6 for _, offset in tracewell(tmp_path).query(sql)]
    assert offsets_ms == pytest.approx([shifts_ms[0] - shift for shift in shifts_ms], abs=0.5)


def test_jax_recompiles_in_one_run_and_not_in_the_other(tracewell):
    assert next(iter(savings(tracewell(TRACES / "jax/recompile")))) == "recompilation"
    assert "recompilation" not in savings(tracewell(TRACES / "jax/train"))


def test_devices_agree_with_holistic_trace_analysis(tracewell):
    lines = (TRACES / "public/hta-figures.md").read_text().split("\n## ")[1].splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line[2:3].isdigit() and "|" in line]
    keys = ["span", "idle", "compute", "overlapped_communication", "communication", "copy"]
    devices = tracewell(TRACES / "public/kineto/dlrm-8ranks").explain()["devices"]
    ours = [[device["rank"], *(device[f"{key}_ns"] / 1000 for key in keys)] for device in devices]
    assert len(ours) == 8
    assert ours == [[int(cell) for cell in row[:4] + row[6:]] for row in rows]
