"""The Firefox Profiler's processed form as samply writes it: each thread has its own tables."""

import json
import math
from pathlib import Path
from random import Random

from synthetic import names
from synthetic.stacks import FUNCTIONS, SAMPLES_PER_NODE, Tree
from synthetic.written import Written

_THREADS = 8
_VERSION = 55
_PID = 726_041
_START_MS = 75_091_422.261336
_META = {
    "categories": [{"name": "Other", "color": "grey", "subcategories": ["Other"]}],
    "interval": 1.0,
    "preprocessedProfileVersion": _VERSION,
    "processType": 0,
    "product": "server",
    "sampleUnits": {"eventDelay": "ms", "threadCPUDelta": "µs", "time": "ms"},
    "startTime": 1_777_038_230_572.4006,
    "symbolicated": True,
    "version": 24,
    "markerSchema": [],
}
_LIBRARY = {
    **dict.fromkeys(("name", "debugName"), "server"),
    **dict.fromkeys(("path", "debugPath"), "/usr/local/bin/server"),
    "breakpadId": "0" * 33,
    "codeId": None,
    "arch": None,
}


def write(path: Path, events: int, rng: Random) -> Written:
    count = math.ceil(events / _THREADS)
    tree = Tree.grow(rng, count // SAMPLES_PER_NODE, depth=22)
    samples = [tree.sample(rng, count) for _ in range(_THREADS)]
    tables = _stack_tables(tree, names.methods(rng, FUNCTIONS))
    threads = [_thread(number, stacks, rng) | tables for number, stacks in enumerate(samples)]
    profile = {"meta": _META, "libs": [_LIBRARY], "threads": threads, "pages": [], "counters": []}
    path.write_text(json.dumps(profile, separators=(",", ":")))
    shape = f"version {_VERSION}; {_THREADS} threads, each with about {tree.describe(samples[0])}"
    return Written(shape, samples=_THREADS * count)


def _thread(number: int, stacks: list[int], rng: Random) -> dict[str, object]:
    gaps_ns = rng.choices(range(900_000, 1_200_000), k=len(stacks))
    return {
        "name": f"worker-{number}" if number else "server",
        "isMainThread": number == 0,
        "pid": str(_PID),
        "tid": str(_PID + number),
        "processName": "server",
        "processType": "default",
        "processStartupTime": _START_MS,
        "processShutdownTime": None,
        "registerTime": _START_MS,
        "unregisterTime": None,
        "pausedRanges": [],
        "markers": _table(0, category=0, data=None, endTime=0, name=0, phase=0, startTime=0),
        "samples": {
            "weightType": "samples",
            **_table(
                len(stacks),
                stack=stacks,
                timeDeltas=[_START_MS, *(gap / 1e6 for gap in gaps_ns[1:])],
                weight=1,
                threadCPUDelta=[gap // 1000 for gap in gaps_ns],
            ),
        },
    }


def _stack_tables(tree: Tree, functions: list[str]) -> dict[str, object]:
    each = list(range(FUNCTIONS))
    return {
        "frameTable": _table(
            FUNCTIONS,
            address=[0x100 * function for function in each],
            func=each,
            **dict.fromkeys(("inlineDepth", "category", "subcategory", "innerWindowID"), 0),
            **dict.fromkeys(("nativeSymbol", "line", "column")),
        ),
        "funcTable": _table(
            FUNCTIONS,
            name=each,
            isJS=False,
            relevantForJS=False,
            resource=0,
            **dict.fromkeys(("fileName", "lineNumber", "columnNumber")),
        ),
        "nativeSymbols": _table(0, address=0, functionSize=0, libIndex=0, name=0),
        "resourceTable": _table(1, lib=0, name=FUNCTIONS, host=None, type=1),
        "stackTable": _table(len(tree.parents), prefix=tree.parents, frame=tree.functions),
        "stringArray": [*functions, "server"],
    }


def _table(length: int, **columns: object) -> dict[str, object]:
    """A column is given as a list, or as the value of all its rows."""
    filled = {name: c if isinstance(c, list) else [c] * length for name, c in columns.items()}
    return {"length": length, **filled}
