"""`explain`: why a program is slow."""

from __future__ import annotations

import json
import os
from typing import Any

from . import _binary


def explain(trace: _binary.Paths, report: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Returns the result of `tracewell explain --json` for one trace or several.

    With `report`, it also writes an HTML page with charts to that file. Anything that was repaired
    or lost in the trace is reported in a `RuntimeWarning`.
    """
    flags = [] if report is None else [f"--output={os.fspath(report)}"]
    done = _binary.run("explain", "--json", *flags, "--", *_binary.paths(trace))
    _binary.pass_on_warnings(done.stderr)
    explanation: dict[str, Any] = json.loads(done.stdout)
    return explanation
