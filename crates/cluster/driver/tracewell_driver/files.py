"""Implements `--ray`: runs `tracewell part` on every node, or on one node for each file."""

from __future__ import annotations

import base64
import hashlib
import os
import subprocess
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import connection, wire
from .nodes import Binaries, Node, all_nodes
from .wire import DriverError, Json

_RETRIES = 3
_CHECK_EVERY_S = 5
# On nodes that offer Ray no CPU, nothing else would limit the tasks.
_MAX_TASKS_WITHOUT_CPU = 4


def run(request: Json) -> list[Json] | None:
    nodes = all_nodes()
    ready = Binaries(request["binary"], nodes).provide(nodes)
    if "everywhere" not in request:
        _run_tasks(ready, request["groups"], request["tasks"])
        return None
    if dead := [node.name for node in nodes if not node.is_alive]:
        more = " and more" if len(dead) > 3 else ""
        wire.warn(f"files that lie only on dead nodes are not seen: {', '.join(dead[:3])}{more}")
    return _everywhere(ready, request["everywhere"])


def _run_binary(binaries: dict[str, str], request: str, *_earlier: object) -> str:
    done = subprocess.run(
        [binaries[ray.get_runtime_context().get_node_id()], "part"],
        input=base64.b64decode(request),
        capture_output=True,
        env={**os.environ, "RAYON_NUM_THREADS": "1"},
        check=False,
    )
    if done.returncode < 0:
        raise ChildProcessError(f"its reader was killed by signal {-done.returncode}")
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace").removeprefix("error: "))
    return base64.b64encode(done.stdout).decode()


def _remote(**options: object) -> Any:
    retried = {"max_retries": _RETRIES, "retry_exceptions": [ChildProcessError]}
    return ray.remote(_run_binary).options(name="tracewell part", **retried, **options)


def _response(task: Any, about: str) -> str:
    try:
        return str(ray.get(task))
    except (ray.exceptions.NodeDiedError, ray.exceptions.TaskUnschedulableError) as error:
        raise DriverError(f"{about}: its node has died, or left the cluster") from error
    except ray.exceptions.RayError as error:
        raise DriverError(f"{about}: {connection.error_message(error)}") from error


def _everywhere(nodes: list[Node], request: str) -> list[Json]:
    """Nodes that share their storage give the same response, and form one group."""
    tasks = deque[tuple[Node, Any]]()
    for node in nodes:
        here = NodeAffinitySchedulingStrategy(node.id, soft=False)
        remote = _remote(num_cpus=0, scheduling_strategy=here)
        tasks.append((node, remote.remote({node.id: node.binary}, request)))
    groups: dict[bytes, Json] = {}
    while tasks:
        node, task = tasks.popleft()
        response = _response(task, f"the listing on {node.name}")
        new = {"nodes": [], "name": node.name, "response": response}
        groups.setdefault(hashlib.sha256(response.encode()).digest(), new)["nodes"].append(node.id)
    return list(groups.values())


def _start(nodes: list[Node], groups: list[list[str]], tasks: list[Json]) -> Iterable[Any]:
    paths = {node.id: node.binary for node in nodes}
    binaries = ray.put(paths)
    with_cpu = {node["NodeID"] for node in ray.nodes() if node["Resources"].get("CPU", 0) >= 1}
    remotes: dict[tuple[int, ...], tuple[Any, bool]] = {}
    queues = defaultdict[tuple[int, ...], list[Any]](list)
    for task in tasks:
        key = tuple(task["groups"])
        if key not in remotes:
            candidates = [node_id for group in key for node_id in groups[group] if node_id in paths]
            if not candidates:
                raise _no_live_node(task)
            has_cpu = not with_cpu.isdisjoint(candidates)
            among = {"ray.io/node-id": f"in({','.join(candidates)})"}
            remotes[key] = _remote(num_cpus=int(has_cpu), label_selector=among), has_cpu
        remote, has_cpu = remotes[key]
        earlier = (
            [] if has_cpu else queues[key][-_MAX_TASKS_WITHOUT_CPU : 1 - _MAX_TASKS_WITHOUT_CPU]
        )
        started = remote.remote(binaries, task["request"], *earlier)
        if not has_cpu:
            queues[key].append(started)
        yield started


def _no_live_node(task: Json) -> DriverError:
    return DriverError(f"{task['name']}: no living node has it any more")


def _run_tasks(nodes: list[Node], groups: list[list[str]], tasks: list[Json]) -> None:
    pending = {started: index for index, started in enumerate(_start(nodes, groups, tasks))}
    has_reported = False
    while pending:
        batch_size = min(len(pending), 1 + len(pending) // 50)
        done, _ = ray.wait(list(pending), num_returns=batch_size, timeout=_CHECK_EVERY_S)
        for started in done:
            index = pending.pop(started)
            wire.send(
                "item", {"index": index, "response": _response(started, tasks[index]["name"])}
            )
        if done:
            continue
        # Ray would keep a task waiting for a node that never comes back.
        alive = {node.id for node in all_nodes() if node.is_alive}
        living = {at for at, group in enumerate(groups) if not alive.isdisjoint(group)}
        for index in pending.values():
            if living.isdisjoint(tasks[index]["groups"]):
                raise _no_live_node(tasks[index])
        if not has_reported and len(pending) == len(tasks):
            has_reported = True
            wire.send(
                "progress", "no file is done yet; each needs a free CPU on a node that has it"
            )
