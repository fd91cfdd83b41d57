"""The viewer's benchmark tells a missed target from a met one."""

import pytest

from harness.browser.targets import Figures, judge

PERFETTO = {"open_s": 5.0, "slices": 9, "tab_bytes": 10**9}
USE = {
    "frames_s": [0.016] * 95 + [1.0] * 5,
    "frames_cpu_s": [0.001] * 100,
    "tab_bytes": 199_000_000,
    "searches_s": [0.1, 0.3],
    "summaries_s": [0.3],
    "empty_frames": 0,
    "pan_frames": 100,
    "remote_open_s": 1.0,
}


def missed(opens_s=(0.1, 0.5, 9.0), **changes):
    verdicts = judge(Figures(list(opens_s), USE | changes, PERFETTO))
    return [verdict.measure.split()[0] for verdict in verdicts if verdict.met is False]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"opens_s": [0.51]}, ["From"]),
        ({"frames_s": [0.001] * 94 + [0.017] * 6}, ["A"]),
        ({"tab_bytes": 200_000_000}, ["Tab's"]),
        ({"searches_s": [0.1, 0.31]}, ["Search"]),
        ({"summaries_s": [0.31]}, ["Summary"]),
        ({"empty_frames": 1}, ["Empty"]),
    ],
)
def test_each_target_is_missed_just_past_its_limit(change, expected):
    assert missed(**change) == expected


def test_a_failed_peer_is_no_win():
    first, *_ = judge(Figures([0.1], USE, "failed: out of memory"))
    assert first.met is None and "out of memory" in first.against
