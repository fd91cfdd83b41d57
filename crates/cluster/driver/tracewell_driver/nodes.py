"""Runs functions on chosen nodes, and sees to it that each has this very binary."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import connection, wire

# For a task that only looks, with the start of its worker.
PATIENCE_S = 60
PIECE_BYTES = 16 << 20


@dataclass
class Node:
    id: str
    name: str
    ip: str
    hostname: str
    is_alive: bool
    # Where its recordings lie, within Ray's own folder for this cluster.
    folder: str
    binary: str = ""
    # That of the worker which runs our tasks.
    own_pid: int = 0

    def start(self, function: Callable[..., object], *arguments: object, **options: object) -> Any:
        here = NodeAffinitySchedulingStrategy(self.id, soft=False)
        remote = ray.remote(function).options(
            num_cpus=0, max_retries=0, scheduling_strategy=here, **options
        )
        return remote.remote(*arguments)


def all_nodes() -> list[Node]:
    nodes = [
        Node(
            it["NodeID"],
            it["NodeName"] or it["NodeManagerAddress"],
            it["NodeManagerAddress"],
            it["NodeManagerHostname"],
            it["Alive"],
            os.path.normpath(f"{it['RayletSocketName']}/../../tracewell/{it['NodeID']}"),
        )
        for it in ray.nodes()
    ]
    names = [node.name for node in nodes]
    for node in nodes:
        node.name += f" ({node.id[:8]})" if names.count(node.name) > 1 else ""
    return sorted(nodes, key=lambda node: node.name)


def answers(tasks: Iterable[tuple[Node, Any]], seconds: float) -> Iterator[tuple[Node, Any]]:
    """What each task returns. A node that fails gets a warning, and is left out."""
    deadline = time.monotonic() + seconds
    for node, task in list(tasks):
        try:
            yield node, ray.get(task, timeout=max(deadline - time.monotonic(), 1))
        except ray.exceptions.RayError as error:
            wire.warn(f"node {node.name} is left out: {connection.explain(error)}")


class Binaries:
    """Starts to look for the binary on each node, which also has Ray start a worker there."""

    def __init__(self, binary: str, nodes: Iterable[Node]) -> None:
        self._binary = Path(binary)
        self._mark = _mark(self._binary)
        self._looks = {it.id: it.start(_find, binary, self._mark) for it in nodes if it.is_alive}

    def provide(self, nodes: Iterable[Node]) -> list[Node]:
        """Those nodes that have it, or have now been sent it."""
        ready, lacking = [], []
        looks = ((node, self._looks[node.id]) for node in nodes if node.id in self._looks)
        for node, (binary, system, pid) in answers(looks, PATIENCE_S):
            node.binary, node.own_pid = binary, pid
            if node.binary:
                ready.append(node)
            elif system == _system():
                lacking.append(node)
            else:
                wire.warn(
                    f"node {node.name} is left out: it is {system}, where this binary for "
                    f"{_system()} cannot run; install the same version of tracewell there"
                )
        if lacking:
            size = self._binary.stat().st_size // 10**6
            wire.send("progress", f"sending tracewell ({size} MB) to {len(lacking)} of the nodes")
        for node, binary in answers(self._ship(lacking), 10 * PATIENCE_S):
            node.binary = binary
            ready.append(node)
        return sorted(ready, key=lambda node: node.name)

    def _ship(self, nodes: list[Node]) -> list[tuple[Node, Any]]:
        if not nodes:
            return []
        with self._binary.open("rb") as file:
            pieces = [ray.put(piece) for piece in iter(lambda: file.read(PIECE_BYTES), b"")]
        return [(node, node.start(_install, pieces, self._mark)) for node in nodes]


def _system() -> str:
    return f"{platform.system()} on {platform.machine()}"


def _mark(binary: Path) -> str:
    """The version, and what tells two builds apart: their lengths, and the tables at their ends."""
    with binary.open("rb") as file:
        head = file.read(1 << 20)
        length = file.seek(0, os.SEEK_END)
        file.seek(max(length - (1 << 20), 0))
        return hashlib.sha256(b"%d%b%b" % (length, head, file.read())).hexdigest()[:16]


def _kept(mark: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "tracewell", f"binary-{mark}", "tracewell")


def _find(binary: str, mark: str) -> tuple[str, str, int]:
    installed = [Path(sys.executable).with_name("tracewell"), shutil.which("tracewell")]
    paths = [Path(it) for it in (binary, *installed, _kept(mark)) if it and os.access(it, os.X_OK)]
    found = next((str(path) for path in paths if _mark(path) == mark), "")
    return found, _system(), os.getpid()


def _install(pieces: list[Any], mark: str) -> str:
    path = _kept(mark)
    path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.parent.mkdir(0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as file:
            file.writelines(ray.get(piece) for piece in pieces)
        partial.chmod(0o700)
        partial.replace(path)
    return str(path)
