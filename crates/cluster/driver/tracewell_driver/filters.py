"""Finds the workers that match `--job`, `--actor`, `--task` and `--node`."""

from __future__ import annotations

from collections.abc import Iterable

from .nodes import Node
from .state import State, Worker, rows
from .wire import DriverError, Json

# A shorter prefix of an id could be meant as a name.
_MIN_ID_PREFIX = 6

WorkerKey = tuple[str, int]


def _matches(word: str, identifier: str, *names: str | None) -> bool:
    return word in names or (len(word) >= _MIN_ID_PREFIX and identifier.startswith(word))


def _no_match(flag: str, word: str, what: str) -> DriverError:
    return DriverError(
        f"--{flag} {word} matches no {what}; `tracewell ray list` shows what there is"
    )


def nodes(every: list[Node], wanted: Json) -> list[Node]:
    def named(word: str) -> list[Node]:
        found = [
            node for node in every if _matches(word, node.id, node.name, node.ip, node.hostname)
        ]
        if not found:
            raise _no_match("node", word, "node")
        return found

    chosen = [node for word in wanted["node"] for node in named(word)]
    return [node for node in every if node in chosen or not chosen]


def workers(state: State, wanted: Json, tasks: list[Json]) -> list[Worker]:
    """The workers that match a value of each flag. `--task` searches `tasks`."""

    def of_job(word: str) -> Iterable[WorkerKey]:
        for job in state.jobs:
            if _matches(word, job["job_id"], job["submission_id"]):
                yield from (
                    (worker.node, worker.pid)
                    for worker in state.workers
                    if worker.job == job["job_id"]
                )
                # A worker serves one job for all its life.
                past = rows("tasks", ("job_id", "=", job["job_id"]))
                yield from ((task["node_id"], task["worker_pid"]) for task in past)

    def of_actor(word: str) -> Iterable[WorkerKey]:
        for actor in state.actors:
            if _matches(word, actor["actor_id"], actor["class_name"], actor["name"]):
                yield actor["node_id"], actor["pid"]

    def of_task(word: str) -> Iterable[WorkerKey]:
        for task in tasks:
            if _matches(word, task["task_id"], task["name"], task["func_or_class_name"]):
                yield task["node_id"], task["worker_pid"]

    on = {node.id for node in nodes(state.nodes, wanted)}
    chosen = [worker for worker in state.workers if worker.node in on]
    flags = [
        ("job", of_job, "job"),
        ("actor", of_actor, "actor"),
        ("task", of_task, "running task"),
    ]
    for flag, keys_of, what in flags:
        keys: set[WorkerKey] = set()
        for word in wanted[flag]:
            if not (found := set(keys_of(word))):
                raise _no_match(flag, word, what)
            keys |= found
        chosen = [
            worker for worker in chosen if not wanted[flag] or (worker.node, worker.pid) in keys
        ]
    return chosen
