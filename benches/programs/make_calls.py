"""Calls an empty Python function and then a trivial C function, and prints what it cost as JSON.

Usage: make_calls.py PYTHON_CALLS C_CALLS
"""

import json
import sys
import time
from itertools import repeat
from math import fabs
from pathlib import Path


def leaf() -> None:
    pass


def python_calls(count: int) -> float:
    start = time.perf_counter()
    for _ in repeat(None, count):
        leaf()
    return time.perf_counter() - start


def c_calls(count: int) -> float:
    start = time.perf_counter()
    for _ in repeat(None, count):
        fabs(1.0)
    return time.perf_counter() - start


def peak_bytes() -> int:
    """Mapped pages of files count too. Unlike ru_maxrss, it is not inherited from the parent."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


if __name__ == "__main__":
    report = {
        "python_s": python_calls(int(sys.argv[1])),
        "c_s": c_calls(int(sys.argv[2])),
        "peak_bytes": peak_bytes(),
    }
    print(json.dumps(report | {"ended": time.monotonic()}))
