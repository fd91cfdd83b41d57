"""The viewer's targets, and whether the measurements of one trace meet them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from harness.common import MB
from harness.targets import Verdict, megabytes, seconds

_SOONER = 10
_FRAME_S = 0.016
_TAB_BYTES = 200 * MB
_ANSWER_S = 0.3


@dataclass(frozen=True)
class Figures:
    """What viewer/tools/measure.js printed."""

    opens_s: list[float]
    use: dict[str, Any]
    # The error, if the measurement failed.
    perfetto: dict[str, Any] | str


def judge(figures: Figures) -> Iterator[Verdict]:
    use, peer, ours_s = figures.use, figures.perfetto, median(figures.opens_s)
    is_sooner, their_time, their_tab = None, f"Perfetto: {peer}", "-"
    if isinstance(peer, dict):
        is_sooner = peer["open_s"] >= _SOONER * ours_s
        their_time = (
            f"Perfetto: {seconds(peer['open_s'])} ({peer['open_s'] / ours_s:.1f} times), "
            f"{peer['slices']:,} slices"
        )
        their_tab = f"Perfetto, once open: {megabytes(peer['tab_bytes'])}"
    yield Verdict(
        "From command to first drawn timeline",
        f"{_SOONER} times sooner",
        f"{seconds(ours_s)} ({_spread(figures.opens_s)})",
        their_time,
        is_sooner,
    )
    frame_s, frame_cpu_s = (_percentile_95(use[key]) for key in ("frames_s", "frames_cpu_s"))
    yield Verdict(
        f"A frame while zooming, 95th percentile of {len(use['frames_s'])}",
        seconds(_FRAME_S),
        f"{seconds(frame_s)} (CPU time {seconds(frame_cpu_s)})",
        "-",
        frame_s <= _FRAME_S,
    )
    tab = use["tab_bytes"]
    yield Verdict(
        "Tab's peak memory", megabytes(_TAB_BYTES), megabytes(tab), their_tab, tab < _TAB_BYTES
    )
    for measure, key in (("Search", "searches_s"), ("Summary of everything", "summaries_s")):
        slowest = max(use[key])
        yield Verdict(measure, seconds(_ANSWER_S), _spread(use[key]), "-", slowest <= _ANSWER_S)
    yield Verdict(
        "Empty frames in a pan with 100 ms of latency",
        "none",
        f"{use['empty_frames']} of {use['pan_frames']}",
        "-",
        use["empty_frames"] == 0,
    )
    yield Verdict("Opening a link with that latency", "-", seconds(use["remote_open_s"]), "-", None)


def _spread(times: Sequence[float]) -> str:
    return f"{seconds(min(times))} to {seconds(max(times))}"


def _percentile_95(times: Sequence[float]) -> float:
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]
