"""Makes Ray start its workers under tracewell.

ray.init(runtime_env=tracewell.ray.runtime_env(calls=True))
"""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping
from typing import Any

from . import _binary, _record
from ._error import Error


def runtime_env(
    base: Mapping[str, Any] | None = None, *, record: bool = True, **options: Any
) -> dict[str, Any]:
    """A `runtime_env` for a job, an actor or a task, with all that `base` holds.

    Its workers can be sampled by `tracewell ray record` without root. Unless `record` is false,
    each is also recorded from its start, with the `options` of `tracewell.record`, into a file on
    its node. `tracewell ray collect` gathers those.
    """
    base = dict(base or {})
    if options and not record:
        raise TypeError(f"{', '.join(options)} cannot go with record=False")
    if "path" in options:
        raise TypeError("each worker's file is named for it; `tracewell ray collect` takes a path")
    if base.keys() & {"nsight", "_nsight"}:
        raise Error("Ray would start these workers under nsys; leave out one of the two")
    flags = [f"--flag={flag}" for flag in _record.record(**options).flags]
    words = ["ray", "worker", *["--record"] * record, *flags]
    # Check the options here, so that an error is not buried in each worker's log.
    _binary.run(*words, "--check", "--", "python")
    # Ray activates the environments that it makes.
    usual = "python" if base.keys() & {"pip", "uv", "conda"} else _either(sys.executable, "python3")
    python = base.get("py_executable") or usual
    command = f"{_either(_binary.find(), 'tracewell')} {shlex.join(words)} -- {python}"
    return base | {"py_executable": command}


def _either(path: str, name: str) -> str:
    """A shell expression for Ray's workers: `path` if the node has it, or else `name`."""
    return f'"$(command -v {shlex.quote(path)} || echo {name})"'
