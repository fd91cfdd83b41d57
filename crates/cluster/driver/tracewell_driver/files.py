"""`--ray`: runs `tracewell part` on every node, or once for each file on a node that sees it."""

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
from .wire import Json, RefusedError

_RETRIES = 3
_CHECK_EVERY_S = 5
# On nodes that offer Ray no CPU, nothing else would limit the tasks.
_MOST_WITHOUT_CPU = 4


def run(request: Json) -> list[Json] | None:
    nodes = all_nodes()
    ready = Binaries(request["binary"], nodes).provide(nodes)
    if "everywhere" not in request:
        _on_holders(ready, request["groups"], request["tasks"])
        return None
    if dead := [node.name for node in nodes if not node.is_alive]:
        more = " and more" if len(dead) > 3 else ""
        wire.warn(f"files that lie only on dead nodes are not seen: {', '.join(dead[:3])}{more}")
    return _everywhere(ready, request["everywhere"])


def _part(binaries: dict[str, str], request: str, *_earlier: object) -> str:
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
    return ray.remote(_part).options(name="tracewell part", **retried, **options)


def _answer(task: Any, about: str) -> str:
    try:
        return str(ray.get(task))
    except (ray.exceptions.NodeDiedError, ray.exceptions.TaskUnschedulableError) as error:
        raise RefusedError(f"{about}: its node has died, or left the cluster") from error
    except ray.exceptions.RayError as error:
        raise RefusedError(f"{about}: {connection.explain(error)}") from error


def _everywhere(nodes: list[Node], request: str) -> list[Json]:
    """Nodes that share their storage answer alike, and are named together."""
    tasks = deque[tuple[Node, Any]]()
    for node in nodes:
        here = NodeAffinitySchedulingStrategy(node.id, soft=False)
        remote = _remote(num_cpus=0, scheduling_strategy=here)
        tasks.append((node, remote.remote({node.id: node.binary}, request)))
    holders: dict[bytes, Json] = {}
    while tasks:
        node, task = tasks.popleft()
        answer = _answer(task, f"the listing on {node.name}")
        new = {"nodes": [], "name": node.name, "answer": answer}
        holders.setdefault(hashlib.sha256(answer.encode()).digest(), new)["nodes"].append(node.id)
    return list(holders.values())


def _start(nodes: list[Node], groups: list[list[str]], tasks: list[Json]) -> Iterable[Any]:
    paths = {node.id: node.binary for node in nodes}
    binaries = ray.put(paths)
    with_cpu = {it["NodeID"] for it in ray.nodes() if it["Resources"].get("CPU", 0) >= 1}
    remotes: dict[tuple[int, ...], tuple[Any, bool]] = {}
    queues = defaultdict[tuple[int, ...], list[Any]](list)
    for task in tasks:
        key = tuple(task["groups"])
        if key not in remotes:
            holders = [it for group in key for it in groups[group] if it in paths]
            if not holders:
                raise _orphaned(task)
            has_cpu = not with_cpu.isdisjoint(holders)
            among = {"ray.io/node-id": f"in({','.join(holders)})"}
            remotes[key] = _remote(num_cpus=int(has_cpu), label_selector=among), has_cpu
        remote, has_cpu = remotes[key]
        earlier = [] if has_cpu else queues[key][-_MOST_WITHOUT_CPU : 1 - _MOST_WITHOUT_CPU]
        started = remote.remote(binaries, task["request"], *earlier)
        if not has_cpu:
            queues[key].append(started)
        yield started


def _orphaned(task: Json) -> RefusedError:
    return RefusedError(f"{task['name']}: no living node has it any more")


def _on_holders(nodes: list[Node], groups: list[list[str]], tasks: list[Json]) -> None:
    due = {started: index for index, started in enumerate(_start(nodes, groups, tasks))}
    has_said = False
    while due:
        some = min(len(due), 1 + len(due) // 50)
        done, _ = ray.wait(list(due), num_returns=some, timeout=_CHECK_EVERY_S)
        for started in done:
            index = due.pop(started)
            wire.send("item", {"index": index, "answer": _answer(started, tasks[index]["name"])})
        if done:
            continue
        # Ray would keep a task waiting for a node that never comes back.
        alive = {node.id for node in all_nodes() if node.is_alive}
        living = {at for at, group in enumerate(groups) if not alive.isdisjoint(group)}
        for index in due.values():
            if living.isdisjoint(tasks[index]["groups"]):
                raise _orphaned(tasks[index])
        if not has_said and len(due) == len(tasks):
            has_said = True
            wire.send(
                "progress", "no file is done yet; each needs a free CPU on a node that has it"
            )
