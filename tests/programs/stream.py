"""Streams events to a file, one on each line, until it is killed.

Usage: stream.py OUT OPENING SEPARATOR
"""

import itertools
import json
import os
import sys
import time
from pathlib import Path

# As with any buffered writer, what is on file ends within an event.
HELD_BACK = 10


def event(phase, name, **args):
    ts = time.monotonic_ns() / 1000
    return {"ph": phase, "name": name, "pid": os.getpid(), "tid": 1, "ts": ts, "args": args}


def events():
    yield event("B", "main")
    for step in itertools.count():
        yield event("B", "step", number=step)
        yield event("i", "tick")
        time.sleep(0.0001)
        yield event("E", "step")


out, pending, separator = sys.argv[1:]
with Path(out).open("wb", buffering=0) as file:
    for each in events():
        pending += f"{json.dumps(each)}{separator}\n"
        file.write(pending[:-HELD_BACK].encode())
        pending = pending[-HELD_BACK:]
