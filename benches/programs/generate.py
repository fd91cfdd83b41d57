"""Writes a synthetic trace or profile, the same on every run, and prints what it holds as JSON.

Usage: generate.py NAME OUT EVENTS

NAME is a module of `synthetic`. The file has at least EVENTS slices, samples and counter values.
"""

import importlib
import json
import sys
from dataclasses import asdict
from pathlib import Path
from random import Random

from synthetic.written import Written


def generate(name: str, out: Path, events: int) -> Written:
    written: Written = importlib.import_module(f"synthetic.{name}").write(out, events, Random(name))
    return written


if __name__ == "__main__":
    name, out, events = sys.argv[1:]
    print(json.dumps(asdict(generate(name, Path(out), int(events)))))
