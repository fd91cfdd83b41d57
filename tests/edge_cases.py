"""A two-rank Chrome trace of edge cases, with the expected totals."""

import json

BASE_NS = 1_750_000_000_000_000_000
MARKUP = '</text><script>alert(1)</script><a href="x">&amp;]]>'
RANKS = 2
US = 1000

# For each name, the count and the total duration in one rank.
FINISHED = {
    "overlap": (4, 4 * 150 * US),
    "wide tid": (2, 2 * 100 * US),
    "text tid": (2, 2 * 100 * US),
    "outer": (1, 400 * US),
    "inner": (2, 2 * 100 * US + 1),
    "request": (2, 2 * 300 * US),
    "parse": (1, 50 * US),
    "instant": (1, 0),
    MARKUP: (1, 10 * US),
    "naïve; 名前": (1, 10 * US),
}
# Each of these occurs once, and runs to the end of the trace.
UNFINISHED = {"never ends": 430 * US, "nor does this": 400 * US}


def events():
    def event(phase, name, tid, ts, **fields):
        return {"ph": phase, "name": name, "pid": 7, "tid": tid, "ts": ts, "cat": "c", **fields}

    return [
        *(event("X", "overlap", 1, 100 * index, dur=150) for index in range(4)),
        # These two thread ids have the same low 32 bits, and their slices overlap.
        event("X", "wide tid", 2**40 + 2, 0, dur=100),
        event("X", "wide tid", 2**41 + 2, 50, dur=100),
        event("X", "text tid", "stream 7", 0, dur=100),
        event("X", "text tid", "stream 8", 50, dur=100),
        event("X", "outer", 3, 0, dur=400),
        event("X", "inner", 3, 0, dur=100.001),
        event("X", "inner", 3, 300, dur=100),
        event("i", "instant", 3, 200),
        event("b", "request", 3, 10, id=1),
        event("b", "request", 3, 110, id=2),
        event("b", "parse", 3, 120, id=2),
        event("e", "parse", 3, 170, id=2),
        event("e", "request", 3, 310, id=1),
        event("e", "request", 3, 410, id=2),
        event("B", "never ends", 4, 20),
        event("X", MARKUP, 4, 30, dur=10),
        event("B", "nor does this", 4, 50),
        event("X", "naïve; 名前", 4, 60, dur=10),
        event("s", "hand over", 3, 50, id=9),
        event("f", "hand over", 4, 65, id=9, bp="e"),
        event("C", "memory", 3, 10, args={"value": 1.5}),
        event("C", "memory", 3, 20, args={"value": 4}),
    ]


def write(directory):
    """Both ranks have the same pid, tids, ids and times."""
    paths = [directory / f"rank{rank}.json" for rank in range(RANKS)]
    for rank, path in enumerate(paths):
        header = {"schemaVersion": 1, "distributedInfo": {"rank": rank}}
        header |= {"host_name": f"node{rank}", "baseTimeNanoseconds": BASE_NS}
        path.write_text(json.dumps(header | {"traceEvents": events()}))
    return paths
