"""What a long run costs: the wait for its file, that file's size, and the program's memory."""

from harness.common import MB, log
from harness.record.counting import Calls
from harness.record.figures import Figures, Series
from harness.record.tracers import OURS, THEIRS, Tracers
from harness.targets import Verdict, seconds

CALLS = 4_000_000

_TOOLS = (OURS, THEIRS)
_SHUTDOWN_S = 0.1
_BYTES_PER_CALL = 24
# Memory is flat if ten times the calls take at most this much more.
_FLAT_BYTES = 1 * MB


def measure(tracers: Tracers, count: int, repeats: int) -> Figures:
    tenth = max(1, count // 10)
    shutdown = {tool: Series(f"To an openable file, {tool}", seconds) for tool in _TOOLS}
    size = {tool: Series(f"File size per call, {tool}", _bytes) for tool in _TOOLS}
    memory = {
        (tool, calls): Series(f"Memory added at {calls:,} calls, {tool}", _megabytes)
        for tool in _TOOLS
        for calls in (tenth, count)
    }
    for repeat in range(repeats):
        log(f"A long run, round {repeat + 1} of {repeats}")
        for calls in (tenth, count):
            alone = tracers.unrecorded(Calls(calls, 0))
            for tool in _TOOLS:
                outcome = tracers.recorded(tool, Calls(calls, 0))
                memory[tool, calls].add(outcome.peak_bytes - alone.peak_bytes)
                if calls == count:
                    shutdown[tool].add(outcome.shutdown_s)
                    size[tool].add(outcome.file_bytes / count)

    growth = {tool: f"{memory[tool, tenth]}, then {memory[tool, count]}" for tool in _TOOLS}
    verdicts = [
        Verdict(
            "From the program's end to an openable file",
            f"under {seconds(_SHUTDOWN_S)}",
            str(shutdown[OURS]),
            f"{THEIRS}: {shutdown[THEIRS]}",
            shutdown[OURS].median < _SHUTDOWN_S,
        ),
        Verdict(
            "File size per call",
            f"at most {_BYTES_PER_CALL} bytes",
            str(size[OURS]),
            f"{THEIRS}: {size[THEIRS]}",
            size[OURS].median <= _BYTES_PER_CALL,
        ),
        Verdict(
            "Memory added, at a tenth and at all of the calls",
            f"flat, within {_FLAT_BYTES // MB} MB",
            growth[OURS],
            f"{THEIRS}: {growth[THEIRS]}",
            memory[OURS, count].median - memory[OURS, tenth].median <= _FLAT_BYTES,
        ),
    ]
    method = (
        f"{count:,} calls of an empty function; both tools' files hold every one. The wait runs "
        "from the program's last statement until the command has exited. Memory is the program's "
        "peak resident size at that statement, mapped files included, less an unrecorded run's."
    )
    if count != CALLS:
        method += f" **The targets are meant for {CALLS:,} calls.**"
    return Figures(method, [*shutdown.values(), *size.values(), *memory.values()], verdicts)


def _bytes(value: float) -> str:
    return f"{value:.1f} bytes"


def _megabytes(value: float) -> str:
    return f"{value / MB:,.1f} MB"
