"""`explain`: why a program is slow."""

from __future__ import annotations

import json
import os
from typing import Any

from . import _binary


def explain(trace: _binary.Paths, report: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """What `tracewell explain --json` says of a trace, or of several as one timeline.

    With `report`, that file gets the same as a page with charts. What was repaired or lost in the
    trace is told in a `RuntimeWarning`.
    """
    flags = [] if report is None else [f"--output={os.fspath(report)}"]
    done = _binary.run("explain", "--json", *flags, "--", *_binary.paths(trace))
    _binary.pass_on_warnings(done.stderr)
    explanation: dict[str, Any] = json.loads(done.stdout)
    return explanation
