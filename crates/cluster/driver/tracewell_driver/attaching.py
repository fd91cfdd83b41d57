"""Runs a command of tracewell's on each chosen worker, all at once, by one task for each node."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import choice, wire
from .nodes import PATIENCE_S, Binaries, Node, all_nodes, answers
from .state import State, Worker
from .wire import Json, RefusedError

_CURE = "; or start the job with runtime_env=tracewell.ray.runtime_env(), which needs no root"


class Targets:
    def __init__(self, request: Json) -> None:
        every = all_nodes()
        chosen = choice.nodes(every, request["choice"])
        binaries = Binaries(request["binary"], chosen)
        self.state = State(every)
        workers = choice.workers(self.state, request["choice"], self.state.tasks)
        is_narrowed = any(request["choice"][flag] for flag in ("job", "actor", "task"))
        for node in chosen:
            if not node.is_alive and not is_narrowed:
                wire.warn(f"node {node.name} is left out: it has died, or left the cluster")
        used = {worker.node for worker in workers}
        self.nodes = binaries.provide(node for node in chosen if node.id in used)
        own = {node.id: node.own_pid for node in self.nodes}
        self.workers = [it for it in workers if own.get(it.node, it.pid) != it.pid]
        if not self.workers:
            raise RefusedError("no worker that fits is running")

    def on(self, node: Node) -> list[Worker]:
        return [worker for worker in self.workers if worker.node == node.id]

    def start(self, words: list[str], folder: str | None = None) -> list[tuple[Node, Any]]:
        """With a `folder`, which lies in the node's own, each command gets a file there."""
        return [
            (
                node,
                node.start(
                    _run_all,
                    [node.binary, *words],
                    [worker.pid for worker in self.on(node)],
                    folder and f"{node.folder}/{folder}",
                ),
            )
            for node in self.nodes
        ]

    def outputs(
        self, tasks: list[tuple[Node, Any]], seconds: float
    ) -> Iterator[tuple[Node, Worker, str]]:
        """What the commands that succeeded have printed. What they complain of is passed on."""
        for node, results in answers(tasks, seconds + PATIENCE_S):
            for worker, (status, output, complaints) in zip(self.on(node), results):
                for line in complaints.splitlines():
                    line = line.removeprefix("tracewell: ").removeprefix("error: ")
                    if not line.startswith(("recorded;", " ")):
                        cure = _CURE if "ptrace_scope is 1" in line else ""
                        wire.warn(f"{title(node, worker)}: {line}{cure}")
                if status == 0:
                    yield node, worker, output


def title(node: Node, worker: Worker) -> str:
    return f"{worker.name} (pid {worker.pid} on {node.name})"


def _run_all(command: list[str], pids: list[int], folder: str | None) -> list[tuple[int, str, str]]:
    if folder:
        Path(folder).mkdir(parents=True)
    with contextlib.ExitStack() as stack:
        started = []
        for pid in pids:
            files = [
                stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")) for _ in "oe"
            ]
            words = [*command, f"--pid={pid}", *([f"--output={pid}.tw"] if folder else [])]
            process = subprocess.Popen(
                words, cwd=folder, stdin=subprocess.DEVNULL, stdout=files[0], stderr=files[1]
            )
            # If the task is cancelled, this has a recorder finish its file.
            stack.enter_context(process)
            stack.callback(process.terminate)
            started.append((process, files))
        results = []
        for process, (output, complaints) in started:
            # Ray cannot cancel a task that is blocked in `wait`.
            while (status := process.poll()) is None:
                time.sleep(0.01)
            output.seek(0)
            complaints.seek(0)
            results.append((status, output.read(), complaints.read()))
        return results
