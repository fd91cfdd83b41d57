"""Perfetto's trace processor reads the Chrome JSON and the protobuf that tracewell writes."""

import pytest

import edge_cases
import peers
from reference import FIXTURES, Reference, slice_totals, totals_by_name

both_forms = pytest.mark.parametrize("output", ["out.json", "out.pftrace"])

# Brackets keep these rows apart from those of slices.
OTHER_ROWS = """
union all select '[flows]', count(*), 0 from flow
union all select '[counters]', count(*), cast(total(value) * 10 as int) from counter
union all select '[threads of ' || s.name || ']', count(distinct utid), count(distinct upid)
    from slice s join thread_track t on t.id = s.track_id join thread using (utid)
    where s.name in ('wide tid', 'text tid', 'outer') group by s.name
union all select '[fault] ' || name, value, 0 from stats
    where value > 0 and severity in ('error', 'data_loss')
"""


@both_forms
def test_edge_cases(tracewell, tmp_path, output):
    path = tracewell(*edge_cases.write(tmp_path)).convert(tmp_path / output)
    got = peers.perfetto(path, peers.PERFETTO_SLICES + OTHER_ROWS)
    ranks = edge_cases.RANKS
    expected = {name: (ranks * n, ranks * ns) for name, (n, ns) in edge_cases.FINISHED.items()}
    expected |= {name: (ranks, ranks * ns) for name, ns in edge_cases.UNFINISHED.items()}
    expected |= {
        "[flows]": (ranks, 0),
        "[counters]": (2 * ranks, 55 * ranks),
        "[threads of wide tid]": (2 * ranks, ranks),
        "[threads of text tid]": (2 * ranks, ranks),
        "[threads of outer]": (ranks, ranks),
    }
    assert got == expected


@both_forms
def test_two_ranks_of_pytorch(tracewell, tmp_path, output):
    ranks = sorted((FIXTURES / "pytorch").iterdir())
    expected = totals_by_name(each for rank in ranks for each in Reference.read(rank).slices())
    path = tracewell(*ranks).convert(tmp_path / output)
    assert peers.perfetto(path, peers.PERFETTO_SLICES) == expected


@both_forms
def test_several_producers_on_one_timeline(tracewell, tmp_path, output):
    names = ["nsys/stand-in-new.sqlite", "nsys/stand-in-old.sqlite", "nsys/busy.sqlite.gz"]
    names += ["intel/unitrace-rank0.json", "intel/unitrace-rank1.json", "intel/onetrace.json"]
    names += ["jax/profile", "tensorflow", "ray", "chromium", "perfetto/pipeline.pftrace"]
    trace = tracewell(*(FIXTURES / name for name in names))
    flows = "select '[flows]', count(*), 0 from flow"
    got = peers.perfetto(trace.convert(tmp_path / output), f"{peers.PERFETTO_SLICES} union {flows}")
    assert got == slice_totals(trace) | {"[flows]": (trace.info()["flows"], 0)}
