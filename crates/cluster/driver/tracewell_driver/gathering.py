"""Brings the nodes' recordings here, with what is needed to put them on one timeline."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import ray

from . import connection, wire
from .nodes import PATIENCE_S, PIECE_BYTES, Node
from .state import State, Worker
from .wire import Json, RefusedError

_CLOCK_READINGS = 8
_NODES_AT_ONCE = 8


def fetch(nodes: list[Node], pattern: str, into: str) -> list[Json]:
    """Copies the files that fit `pattern` in each node's folder."""

    def of_node(node: Node) -> Json:
        files: list[Json] = []
        offset = 0
        try:
            offset = _clock_offset(node)
            for name, piece in _pieces(node, pattern):
                if not files or files[-1]["name"] != name:
                    files.append({"name": name, "path": f"{into}/{node.id}-{len(files)}.tw"})
                with Path(files[-1]["path"]).open("ab") as file:
                    file.write(piece)
        except ray.exceptions.RayError as error:
            cause = connection.explain(error)
            wire.warn(f"node {node.name} has not sent all that is in {node.folder}: {cause}")
        return {"id": node.id, "name": node.name, "clock_offset_ns": offset, "files": files}

    with ThreadPoolExecutor(_NODES_AT_ONCE) as pool:
        return list(pool.map(of_node, nodes))


def _pieces(node: Node, pattern: str) -> Iterator[tuple[str, bytes]]:
    sizes = ray.get(node.start(_sizes, node.folder, pattern), timeout=PATIENCE_S)
    batch: list[tuple[str, int, int]] = []
    places = [
        (name, at, min(size - at, PIECE_BYTES))
        for name, size in sizes
        for at in range(0, size, PIECE_BYTES)
    ]
    for place in places:
        batch.append(place)
        if place is places[-1] or sum(it[2] for it in batch) >= PIECE_BYTES:
            pieces = ray.get(node.start(_read, node.folder, batch), timeout=PATIENCE_S)
            yield from zip((it[0] for it in batch), pieces)
            batch = []


def _sizes(folder: str, pattern: str) -> list[tuple[str, int]]:
    paths = sorted(Path(folder).glob(pattern))
    return [(str(path.relative_to(folder)), path.stat().st_size) for path in paths]


def _read(folder: str, places: list[tuple[str, int, int]]) -> list[bytes]:
    pieces = []
    for name, at, length in places:
        with Path(folder, name).open("rb") as file:
            file.seek(at)
            pieces.append(file.read(length))
    return pieces


def _now() -> int:
    return time.time_ns()


def _clock_offset(node: Node) -> int:
    """What to add to the node's clock to get ours. Each round trip bounds it from both sides."""
    least, most = -(1 << 63), 1 << 63
    for _ in range(_CLOCK_READINGS):
        before = time.time_ns()
        theirs = ray.get(node.start(_now), timeout=PATIENCE_S)
        least, most = max(least, before - theirs), min(most, time.time_ns() - theirs)
    return 0 if least <= 0 <= most else (least + most) // 2


def history(state: State) -> list[Json]:
    """The recordings are worth having without it."""
    try:
        return state.history()
    except RefusedError as error:
        wire.warn(f"only the tasks that ran at the start are shown: {error}")
        return state.tasks


def describe(nodes: list[Json], workers: list[Worker], tasks: list[Json]) -> Json:
    started = [task for task in tasks if task["start_time_ms"]]
    return {"nodes": nodes, "workers": [*map(asdict, workers)], "tasks": [*map(_task, started)]}


def _task(task: Json) -> Json:
    start, end = task["start_time_ms"], task["end_time_ms"]
    # Those are whole milliseconds, and the end is the caller's. These are the worker's own.
    for event in (task["profiling_data"] or {}).get("events", ()):
        if event["event_name"] == "task:execute":
            start, end = event["start_time"], event["end_time"]
    return {
        "node": task["node_id"],
        "pid": task["worker_pid"],
        "name": task["name"],
        "start_ns": round(start * 1e6),
        "end_ns": round(end * 1e6) if end else None,
        "args": {key: task[key] for key in ("task_id", "attempt_number", "job_id", "state")}
        | ({"error": task["error_type"]} if task["error_type"] else {}),
    }
