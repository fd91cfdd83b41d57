"""The time that recording adds to a call."""

from harness.common import log
from harness.record.counting import Calls
from harness.record.figures import Figures, Series, share_of_peer
from harness.record.tracers import OURS, THEIRS, Tracers

# By Python version, the share of VizTracer's time that we may add to a Python call.
TARGETS = {"3.13": 0.5, "3.11": 0.75}

_KINDS = ("Python", "C")


def measure(tracers: Tracers, version: str, count: int, repeats: int) -> Figures:
    calls = Calls(count, count)
    plain = {kind: Series(f"{kind} call, unrecorded", _nanoseconds) for kind in _KINDS}
    added = {
        (kind, tool): Series(f"{kind} call, added by {tool}", _nanoseconds)
        for kind in _KINDS
        for tool in (OURS, THEIRS)
    }
    for repeat in range(repeats):
        log(f"Calls on {version}, round {repeat + 1} of {repeats}")
        alone = tracers.unrecorded(calls)
        plain["Python"].add(alone.python_s / count)
        plain["C"].add(alone.c_s / count)
        for tool in (OURS, THEIRS):
            outcome = tracers.recorded(tool, calls)
            added["Python", tool].add((outcome.python_s - alone.python_s) / count)
            added["C", tool].add((outcome.c_s - alone.c_s) / count)

    verdicts = [
        share_of_peer(
            f"Added time per {kind} call", added[kind, OURS], added[kind, THEIRS], THEIRS, most
        )
        for kind, most in (("Python", TARGETS[version]), ("C", None))
    ]
    method = (
        f"{count:,} calls of an empty function and as many of `math.fabs`, timed inside the "
        "program. Both tools' files hold every call."
    )
    return Figures(method, [*plain.values(), *added.values()], verdicts)


def _nanoseconds(seconds: float) -> str:
    return f"{seconds * 1e9:,.0f} ns"
