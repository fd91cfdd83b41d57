"""Runs programs with and without a fault, and compares the real saving with the estimate."""

import json
import tempfile
from pathlib import Path
from typing import Any

from harness.common import PROGRAMS
from harness.formats.section import Section
from harness.ours import Tracewell
from harness.process import run
from harness.targets import Verdict

_CAUSES = {
    "pytorch": {
        "loader": "input_wait",
        "unnamed-input": "input_wait",
        "shapes": "recompilation",
        "late-rank": "late_rank",
    },
    "jax": {"input": "input_wait", "unmarked-input": "input_wait", "shapes": "recompilation"},
}
_TOLERANCE = 0.15


def measure(framework: str, python: Path, us: Tracewell) -> Section:
    def explain(fault: str, state: str) -> Any:
        with tempfile.TemporaryDirectory() as directory:
            run([python, PROGRAMS / f"faults_{framework}.py", fault, state, directory], us.limits)
            return json.loads(run([us.binary, "explain", "--json", directory], us.limits).stdout)

    section = Section(f"Faults in {framework}", "Each program runs on the CPU, faulty and fixed.")
    for fault, cause in _CAUSES[framework].items():
        with section.attempt(fault):
            faulty, fixed = explain(fault, "faulty"), explain(fault, "fixed")
            true = 1 - fixed["steps"]["median_ns"] / faulty["steps"]["median_ns"]
            top = faulty["findings"][0]
            met = top["cause"] == cause and abs(top["saving"] - true) <= _TOLERANCE
            target, ours = f"{cause}, within {_TOLERANCE}", f"{top['cause']}, {top['saving']:.2f}"
            section.verdicts.append(Verdict(fault, target, ours, f"the fix saved {true:.2f}", met))
    return section
