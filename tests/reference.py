"""A plain reader of well-formed Chrome traces, to compare tracewell with."""

import gzip
import json
from collections import Counter, defaultdict
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/pipeline.json.gz"
FIXTURES = ROOT / "tests/fixtures"
PROGRAMS = ROOT / "tests/programs"

SLICES = "slice s join track t on t.id = s.track_id join process p on p.id = t.process_id"
SAMPLES = "sample s join track t on t.id = s.track_id join process p on p.id = t.process_id"
FLOWS = "flow f join slice a on a.id = f.slice_out join slice b on b.id = f.slice_in"


class Slice(NamedTuple):
    pid: str
    tid: str
    name: str
    ts: int
    dur: int


class Reference:
    def __init__(self, events, base_ns=0):
        self.events = events
        self.base_ns = base_ns

    @classmethod
    def read(cls, path):
        trace = parse(inflated(path))
        if isinstance(trace, list):
            return cls(trace)
        base_ns = trace.get("viztracer_metadata", trace).get("baseTimeNanoseconds", 0)
        return cls(trace["traceEvents"], base_ns)

    def where(self, **fields):
        return [e for e in self.events if all(e.get(k) == v for k, v in fields.items())]

    def ts(self, event):
        return self.base_ns + nanoseconds(event["ts"])

    def slices(self):
        """Complete events, instants, and the begins that have an end."""
        slices = []
        begun = defaultdict(list)
        for event in self.events:
            thread = str(event.get("pid")), str(event.get("tid"))
            match event.get("ph"):
                case "X" | "i":
                    dur = nanoseconds(event.get("dur", 0))
                    slices.append(Slice(*thread, event["name"], self.ts(event), dur))
                case "B":
                    begun[thread].append(event)
                case "E":
                    begin = begun[thread].pop()
                    dur = self.ts(event) - self.ts(begin)
                    slices.append(Slice(*thread, begin["name"], self.ts(begin), dur))
        return slices

    def counters(self):
        events = self.where(ph="C")
        return [(self.ts(e), float(value)) for e in events for value in e["args"].values()]

    def thread_names(self):
        events = self.where(ph="M", name="thread_name")
        return {str(event["tid"]): event["args"]["name"] for event in events}


def parse(text):
    return json.loads(text, parse_float=Decimal)


def nanoseconds(microseconds):
    return int((Decimal(microseconds) * 1000).to_integral_value(ROUND_HALF_UP))


def inflated(path):
    data = path.read_bytes()
    return gzip.decompress(data) if path.suffix == ".gz" else data


def perf_report(name):
    """For each function in a perf fixture, its samples and their nanoseconds, by `perf report`."""
    rows = map(str.split, (FIXTURES / f"perf/{name}.report").read_text().splitlines())
    return {row[3]: (int(row[0]), int(row[1])) for row in rows}


def totals_by_name(slices):
    """For each name, the count and the total duration."""
    totals = defaultdict(lambda: (0, 0))
    for each in slices:
        count, total = totals[each.name]
        totals[each.name] = count + 1, total + each.dur
    return dict(totals)


def slice_totals(trace, where="true"):
    sql = f"select name, count(*), sum(dur) from slice where {where} group by name"
    return {name: (count, total) for name, count, total in trace.query(sql)}


def assert_same_slices(trace, expected):
    """Each finished slice is there to the nanosecond, and on its thread unless it is an instant."""
    assert expected
    rows = trace.query(
        f"select p.pid, t.tid, s.name, s.ts, s.dur from {SLICES} where not unfinished"
    )
    assert _count(map(Slice._make, rows)) == _count(expected)


def assert_whole(trace):
    info = trace.info()
    assert info["complete"]
    assert [problem for problem in info["problems"] if problem["severity"] != "note"] == []


def assert_format(trace, name):
    assert [source["format"] for source in trace.info()["sources"]] == [name]


def _count(slices):
    return Counter(s if s.dur else s._replace(pid=None, tid=None) for s in slices)
