"""Runs a tracewell command on all selected workers at once, with one Ray task for each node."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import filters, wire
from .nodes import TIMEOUT_S, Binaries, Node, all_nodes, results_by_node
from .state import State, Worker
from .wire import DriverError, Json

_PTRACE_FIX = "; or start the job with runtime_env=tracewell.ray.runtime_env(), which needs no root"


class Targets:
    def __init__(self, request: Json) -> None:
        every = all_nodes()
        chosen = filters.nodes(every, request["filter"])
        binaries = Binaries(request["binary"], chosen)
        self.state = State(every)
        workers = filters.workers(self.state, request["filter"], self.state.tasks)
        is_filtered = any(request["filter"][flag] for flag in ("job", "actor", "task"))
        for node in chosen:
            if not node.is_alive and not is_filtered:
                wire.warn(f"node {node.name} is left out: it has died, or left the cluster")
        used = {worker.node for worker in workers}
        self.nodes = binaries.provide(node for node in chosen if node.id in used)
        own = {node.id: node.own_pid for node in self.nodes}
        self.workers = [
            worker for worker in workers if own.get(worker.node, worker.pid) != worker.pid
        ]
        if not self.workers:
            raise DriverError("no matching worker is running")

    def on(self, node: Node) -> list[Worker]:
        return [worker for worker in self.workers if worker.node == node.id]

    def start(self, arguments: list[str], directory: str | None = None) -> list[tuple[Node, Any]]:
        """Each command writes a file in `directory`, if given, which is inside the node's own."""
        return [
            (
                node,
                node.start(
                    _run_all,
                    [node.binary, *arguments],
                    [worker.pid for worker in self.on(node)],
                    directory and f"{node.directory}/{directory}",
                ),
            )
            for node in self.nodes
        ]

    def outputs(
        self, tasks: list[tuple[Node, Any]], seconds: float
    ) -> Iterator[tuple[Node, Worker, str]]:
        """Yields the output of each command that succeeded. Error output becomes warnings."""
        for node, results in results_by_node(tasks, seconds + TIMEOUT_S):
            for worker, (status, output, errors) in zip(self.on(node), results):
                for line in errors.splitlines():
                    line = line.removeprefix("tracewell: ").removeprefix("error: ")
                    if not line.startswith(("recorded;", " ")):
                        fix = _PTRACE_FIX if "ptrace_scope is 1" in line else ""
                        wire.warn(f"{title(node, worker)}: {line}{fix}")
                if status == 0:
                    yield node, worker, output


def title(node: Node, worker: Worker) -> str:
    return f"{worker.name} (pid {worker.pid} on {node.name})"


def _run_all(
    command: list[str], pids: list[int], directory: str | None
) -> list[tuple[int, str, str]]:
    if directory:
        Path(directory).mkdir(parents=True)
    with contextlib.ExitStack() as stack:
        started = []
        for pid in pids:
            files = [
                stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")) for _ in "oe"
            ]
            arguments = [*command, f"--pid={pid}", *([f"--output={pid}.tw"] if directory else [])]
            process = subprocess.Popen(
                arguments, cwd=directory, stdin=subprocess.DEVNULL, stdout=files[0], stderr=files[1]
            )
            # If the task is cancelled, this lets a recorder finish its file.
            stack.enter_context(process)
            stack.callback(process.terminate)
            started.append((process, files))
        results = []
        for process, (output, errors) in started:
            # Ray cannot cancel a task that is blocked in `wait`.
            while (status := process.poll()) is None:
                time.sleep(0.01)
            output.seek(0)
            errors.seek(0)
            results.append((status, output.read(), errors.read()))
        return results
