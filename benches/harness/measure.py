"""The order of the measurements on one workload. Only one program runs at a time."""

from collections.abc import Collection
from pathlib import Path

from harness import answers, inputs, peers, tiles
from harness.common import log
from harness.ours import Tracewell
from harness.results import Results, Task

OPTIONAL = ("scaling", "gzip", "query", "tiles")

_TILE_REQUESTS = 3000


def measure(
    workload: inputs.Workload, us: Tracewell, chosen: Collection[str], repeats: int
) -> Results:
    """Measures loading, and the peers and optional measures that are named in `chosen`."""
    paths = (workload.small, workload.large, workload.gzipped)
    small, large, gzipped = (path.stat().st_size for path in paths)
    results = Results(workload.name, workload.origin, small, large, gzipped)
    trace = workload.large
    totals: dict[Task, answers.Totals] = {}

    def load(task: Task, path: Path) -> None:
        with results.attempt(task), us.view(path) as server:
            results.add(task, server.load)
            results.slices[task] = server.slices

    # The tools take turns, so that a change in the machine's load affects all of them.
    for repeat in range(repeats):
        log(f"{workload.name}, round {repeat + 1} of {repeats}")
        for path in paths:
            inputs.warm(path)
        load(Task.LOAD, trace)
        if "simdjson" in chosen and Task.SIMDJSON not in results.failures:
            with results.attempt(Task.SIMDJSON):
                usage, totals[Task.SIMDJSON] = peers.simdjson(trace, us.limits)
                results.add(Task.SIMDJSON, usage)
        if "scaling" in chosen:
            load(Task.LOAD_SMALL, workload.small)
        if "gzip" in chosen:
            load(Task.LOAD_GZIP, workload.gzipped)
            with results.attempt(Task.INFLATE):
                results.add(Task.INFLATE, us.inflate(workload.gzipped))
        if "query" in chosen:
            with results.attempt(Task.QUERY):
                usage, totals[Task.QUERY] = us.query(trace)
                results.add(Task.QUERY, usage)
        if "duckdb" in chosen and Task.DUCKDB not in results.failures:
            with results.attempt(Task.DUCKDB):
                usage, totals[Task.DUCKDB] = peers.duckdb(trace, us.limits)
                results.add(Task.DUCKDB, usage)

    inputs.warm(trace)
    if "tiles" in chosen:
        with results.attempt(Task.TILES), us.view(trace) as server:
            results.first_screen = tiles.first_screen(server.client)
            results.tiles = tiles.zoom(server.client, _TILE_REQUESTS)
    if "perfetto" in chosen:
        with results.attempt(Task.PERFETTO):
            usage, query, totals[Task.PERFETTO] = peers.perfetto(trace, us.limits)
            results.add(Task.PERFETTO, usage)
            results.add(Task.PERFETTO_QUERY, query)

    _cross_check(results, totals)
    return results


def _cross_check(results: Results, totals: dict[Task, answers.Totals]) -> None:
    ours = totals.pop(Task.QUERY, None)
    if ours is None:
        return
    expected = answers.count(ours)
    for task in (Task.LOAD, Task.LOAD_GZIP):
        if (slices := results.slices.get(task)) is not None:
            difference = f"{slices:,} slices to the query's {expected:,}"
            results.differences[task] = None if slices == expected else difference
    for task, theirs in totals.items():
        results.differences[task] = answers.difference(ours, theirs)
