"""The workers that `--job`, `--actor`, `--task` and `--node` stand for."""

from __future__ import annotations

from collections.abc import Iterable

from .nodes import Node
from .state import State, Worker, rows
from .wire import Json, RefusedError

# A shorter start of an id could be meant as a name.
_LEAST_PREFIX = 6

Place = tuple[str, int]


def _fits(word: str, identifier: str, *names: str | None) -> bool:
    return word in names or (len(word) >= _LEAST_PREFIX and identifier.startswith(word))


def _nothing(flag: str, word: str, what: str) -> RefusedError:
    return RefusedError(f"--{flag} {word} fits no {what}; `tracewell ray list` shows what there is")


def nodes(every: list[Node], choice: Json) -> list[Node]:
    def named(word: str) -> list[Node]:
        found = [it for it in every if _fits(word, it.id, it.name, it.ip, it.hostname)]
        if not found:
            raise _nothing("node", word, "node")
        return found

    chosen = [node for word in choice["node"] for node in named(word)]
    return [node for node in every if node in chosen or not chosen]


def workers(state: State, choice: Json, tasks: list[Json]) -> list[Worker]:
    """Those that fit any word of each flag. `--task` looks among `tasks`."""

    def of_job(word: str) -> Iterable[Place]:
        for job in state.jobs:
            if _fits(word, job["job_id"], job["submission_id"]):
                yield from ((it.node, it.pid) for it in state.workers if it.job == job["job_id"])
                # A worker serves one job for all its life.
                past = rows("tasks", ("job_id", "=", job["job_id"]))
                yield from ((task["node_id"], task["worker_pid"]) for task in past)

    def of_actor(word: str) -> Iterable[Place]:
        for it in state.actors:
            if _fits(word, it["actor_id"], it["class_name"], it["name"]):
                yield it["node_id"], it["pid"]

    def of_task(word: str) -> Iterable[Place]:
        for it in tasks:
            if _fits(word, it["task_id"], it["name"], it["func_or_class_name"]):
                yield it["node_id"], it["worker_pid"]

    on = {node.id for node in nodes(state.nodes, choice)}
    chosen = [worker for worker in state.workers if worker.node in on]
    flags = [
        ("job", of_job, "job"),
        ("actor", of_actor, "actor"),
        ("task", of_task, "running task"),
    ]
    for flag, places_of, what in flags:
        places: set[Place] = set()
        for word in choice[flag]:
            if not (found := set(places_of(word))):
                raise _nothing(flag, word, what)
            places |= found
        chosen = [it for it in chosen if not choice[flag] or (it.node, it.pid) in places]
    return chosen
