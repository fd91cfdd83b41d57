"""`query`: SQL on a trace."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _binary

if TYPE_CHECKING:
    import pyarrow


def query(trace: _binary.Paths, sql: str) -> pyarrow.Table:
    """Runs one statement on a trace, or on several as one timeline.

    Anything that was repaired or lost in the trace is reported in a `RuntimeWarning`.
    """
    try:
        import pyarrow.ipc
    except ImportError as error:
        message = "tracewell.query needs pyarrow: pip install pyarrow"
        raise ImportError(message, name="pyarrow") from error

    done = _binary.run("query", "--format=arrow", f"--sql={sql}", "--", *_binary.paths(trace))
    _binary.pass_on_warnings(done.stderr)
    return pyarrow.ipc.open_stream(done.stdout).read_all()
