"""The targets, and whether a workload's results meet them."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.common import MB
from harness.results import Results, Task

_PERFETTO = "Perfetto (WebAssembly build)"


@dataclass(frozen=True)
class Verdict:
    measure: str
    target: str
    ours: str
    against: str
    # This is None if there is nothing to compare with.
    met: bool | None


def judge(results: Results, cores: int) -> list[Verdict]:
    """Returns a verdict for each quantity that was measured."""
    return [
        *_load(results),
        *_gzip(results, cores),
        *_query(results),
        *_tiles(results),
        *_scaling(results),
    ]


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def megabytes(value: int) -> str:
    return f"{value / MB:,.0f} MB" if value >= 10 * MB else f"{value / MB:.2f} MB"


def _load(results: Results) -> Iterator[Verdict]:
    if not (load := results.median(Task.LOAD)):
        return
    measure = "Load, ready to draw"
    yield _race(results, measure, load.wall_s, Task.SIMDJSON, "simdjson, one thread", 2)
    yield _race(results, measure, load.wall_s, Task.PERFETTO, _PERFETTO, 10)
    yield _race(results, measure, load.wall_s, Task.DUCKDB, Task.DUCKDB, None)
    share = load.peak_bytes / results.large_bytes
    against = f"{share:.2f} of the file's {megabytes(results.large_bytes)}"
    yield Verdict(
        "Peak memory", "under half the file", megabytes(load.peak_bytes), against, share < 0.5
    )


def _gzip(results: Results, cores: int) -> Iterator[Verdict]:
    gzipped, plain, inflate = map(results.median, (Task.LOAD_GZIP, Task.LOAD, Task.INFLATE))
    if not (gzipped and plain and inflate):
        return
    shared = (inflate.cpu_s + plain.cpu_s) / cores
    ratio = gzipped.wall_s / max(inflate.wall_s, shared)
    against = (
        f"{ratio:.2f}x the larger of inflating alone ({seconds(inflate.wall_s)}) and "
        f"the CPU time of inflating and loading over {cores} cores ({seconds(shared)})"
    )
    target = "within 1.3x the limit"
    yield Verdict("Load, gzipped", target, seconds(gzipped.wall_s), against, ratio <= 1.3)


def _query(results: Results) -> Iterator[Verdict]:
    if query := results.median(Task.QUERY):
        measure = "Count and sum by name"
        yield _race(results, measure, query.wall_s, Task.PERFETTO_QUERY, _PERFETTO, 20)


def _tiles(results: Results) -> Iterator[Verdict]:
    if tiles := results.tiles:
        against = (
            f"p50 {seconds(tiles.p50_s)}, max {seconds(tiles.max_s)}; {tiles.requests:,} tiles "
            f"({tiles.empty} empty) on {tiles.levels} levels"
        )
        target = "95% within 10 ms"
        yield Verdict("Any tile", target, seconds(tiles.p95_s), against, tiles.p95_s <= 0.010)
        worst = tiles.worst_level_p95_s
        against = f"buckets of 2^{tiles.worst_level} ns"
        yield Verdict("Tiles of the worst level", target, seconds(worst), against, worst <= 0.010)
    if screen := results.first_screen:
        total = screen.total_bytes()
        against = (
            f"viewer {screen.viewer_bytes / 1000:.0f} kB, {screen.tiles} tiles "
            f"{screen.tile_bytes / 1000:.0f} kB; all in {seconds(screen.seconds)}"
        )
        yield Verdict("First screen", "under 1 MB", megabytes(total), against, total < MB)


def _scaling(results: Results) -> Iterator[Verdict]:
    large, small = results.median(Task.LOAD), results.median(Task.LOAD_SMALL)
    if not (large and small):
        return
    events = results.slices[Task.LOAD] / results.slices[Task.LOAD_SMALL]
    for what, ratio, before in (
        ("time", large.wall_s / small.wall_s, seconds(small.wall_s)),
        ("memory", large.peak_bytes / small.peak_bytes, megabytes(small.peak_bytes)),
    ):
        against = f"{before} at {megabytes(results.small_bytes)}; {events:.2f}x the slices"
        measure = f"Ten times the events: {what}"
        yield Verdict(measure, "at most 11x", f"{ratio:.1f}x", against, ratio <= 11)


def _race(
    results: Results, measure: str, ours_s: float, task: Task, peer: str, factor: int | None
) -> Verdict:
    """Our speed over a peer's, which should be at least `factor`."""
    target = {None: "none", 1: "no slower"}.get(factor, f"{factor}x the speed")
    if not (theirs := results.median(task)):
        run = Task.PERFETTO if task is Task.PERFETTO_QUERY else task
        why = "failed" if run in results.failures else "not run"
        return Verdict(measure, target, seconds(ours_s), f"{peer}: {why}", None)
    # --timing rounds to a millisecond.
    ratio = theirs.wall_s / max(ours_s, 0.001)
    against = f"{ratio:.2f}x the speed of {peer}: {seconds(theirs.wall_s)}"
    return Verdict(measure, target, seconds(ours_s), against, ratio >= factor if factor else None)
