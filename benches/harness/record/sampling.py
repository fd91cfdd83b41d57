"""What sampling costs the program, and what it costs the recorder."""

from harness.common import BenchError, log
from harness.record.figures import Figures, Series, share_of_peer
from harness.record.samplers import MODES, OURS, RATE, THEIRS, Effort, Samplers
from harness.targets import Verdict

_MAX_SLOWDOWN = 0.02
# So small a difference needs more runs than the other figures do.
_PAIRS_PER_REPEAT = 5
_SHORT_S = 1
_LONG_S = 3


def slowdown(samplers: Samplers, repeats: int) -> Figures:
    plain = Series("Speed, unrecorded", _speed)
    recorded = Series("Speed, recorded", _speed)
    lost = Series("Slowdown within a pair", _percent)
    pairs = repeats * _PAIRS_PER_REPEAT
    for pair in range(pairs):
        log(f"Slowdown, pair {pair + 1} of {pairs}")
        turns = [(plain, samplers.unrecorded_speed), (recorded, samplers.recorded_speed)]
        for series, speed in reversed(turns) if pair % 2 else turns:
            series.add(speed(_SHORT_S))
        lost.add(plain.values[-1] / recorded.values[-1] - 1)

    target = f"under {_MAX_SLOWDOWN:.0%}"
    met = lost.median < _MAX_SLOWDOWN
    verdict = Verdict(f"Slowdown at {RATE} Hz", target, str(lost), "an unrecorded run", met)
    method = (
        f"One thread computes for {_SHORT_S} s under some 25 frames, alone and under `tracewell "
        "record` with no option, and counts its own rounds."
    )
    return Figures(method, [plain, recorded, lost], [verdict])


def cpu(samplers: Samplers, repeats: int) -> Figures:
    cost = {
        (mode, tool): Series(f"CPU per sample, {mode}, {tool}", _microseconds)
        for mode in MODES
        for tool in (OURS, THEIRS)
    }
    for repeat in range(repeats):
        log(f"CPU per sample, round {repeat + 1} of {repeats}")
        with samplers.busy_program() as pid:
            for (mode, tool), series in cost.items():
                short, long = (samplers.attach(tool, mode, pid, s) for s in (_SHORT_S, _LONG_S))
                series.add(per_sample(short, long))

    verdicts = [
        share_of_peer(f"CPU per sample, {mode}", cost[mode, OURS], cost[mode, THEIRS], THEIRS, 1)
        for mode in MODES
    ]
    method = (
        f"Each tool attaches at {RATE} Hz to one thread that computes under some 25 frames, for "
        f"{_SHORT_S} s and for {_LONG_S} s. The difference in its user and system time is divided "
        "by the difference in the samples that its files hold."
    )
    return Figures(method, list(cost.values()), verdicts)


def per_sample(short: Effort, long: Effort) -> float:
    """Subtracts two runs, so that their start-up and shutdown costs cancel out."""
    if long.samples <= short.samples:
        raise BenchError(f"the long run has {long.samples} samples, the short one {short.samples}")
    return (long.cpu_s - short.cpu_s) / (long.samples - short.samples)


def _speed(value: float) -> str:
    return f"{value:,.0f} rounds/s"


def _percent(value: float) -> str:
    return f"{value:.1%}"


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs"
