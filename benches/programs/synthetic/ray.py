"""Ray's timeline: a bare array on one line, with text for ids and every digit of a double."""

import math
from collections.abc import Iterator
from pathlib import Path
from random import Random

from synthetic import names
from synthetic.written import Written

_NODES = 4
_WORKERS = 64
# The parts of a task, each with its colour.
_PARTS = (
    ("wait_for_function", "detailed_memory_dump"),
    ("task:deserialize_arguments", "rail_load"),
    ("task:execute", "rail_animation"),
    ("task:store_outputs", "rail_idle"),
)
_AFTER = (
    ("ray.put", "terrible"),
    ("ray.get", "good"),
    ("submit_task", "background_memory_dump"),
    ("worker_idle", "cq_build_abandoned"),
)
_PER_TASK = len(_PARTS) + 1 + len(_AFTER)


def write(path: Path, events: int, rng: Random) -> Written:
    tasks = math.ceil(events / _PER_TASK / _WORKERS)
    functions = names.identifiers(rng, 50, 2)
    with path.open("w") as file:
        for worker in range(_WORKERS):
            file.write(", " if worker else "[")
            file.write(", ".join(_worker(f"10.0.0.{worker % _NODES + 1}", tasks, functions, rng)))
        file.write("]")
    shape = f"{_WORKERS} workers on {_NODES} nodes; one slice in {_PER_TASK} has arguments"
    return Written(shape, slices=_WORKERS * tasks * _PER_TASK)


def _worker(node: str, tasks: int, functions: list[str], rng: Random) -> Iterator[str]:
    ids = f'"pid": "{node}", "tid": "worker:{rng.getrandbits(160):040x}"'
    now_s = 1_798_201_037.391567

    def event(category: str, name: str, start_s: float, colour: str, args: str = "") -> str:
        return (
            f'{{"cat": "{category}", "name": "{name}", {ids}, "ts": {start_s * 1e6}, '
            f'"dur": {(now_s - start_s) * 1e6}, "ph": "X", "cname": "{colour}", '
            f'"args": {{{args}}}}}'
        )

    def run(parts: tuple[tuple[str, str], ...]) -> Iterator[str]:
        nonlocal now_s
        for name, colour in parts:
            start_s = now_s + 5e-6
            now_s = start_s + 5e-6 + 2e-3 * rng.random() ** 4
            yield event(name, name, start_s, colour)
        now_s += 5e-6

    for _ in range(tasks):
        start_s, name = now_s, rng.choice(functions)
        yield from run(_PARTS)
        args = f'"name": "{name}", "task_id": "{rng.getrandbits(128):032x}"'
        yield event("task", name, start_s, "rail_response", args)
        yield from run(_AFTER)
