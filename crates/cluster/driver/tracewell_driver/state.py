"""What runs on the cluster, from Ray's state API. Our own jobs are left out."""

from __future__ import annotations

import dataclasses
import os
import re
import warnings
from collections.abc import Iterable
from typing import Any

import ray

from . import connection, wire
from .nodes import Node
from .wire import DriverError, Json

# The most rows that a dashboard returns at once, unless it is configured otherwise.
_LIMIT = int(os.environ.get("RAY_MAX_LIMIT_FROM_API_SERVER", "10000"))

_OWN_ENTRYPOINT = "reach_ray.py"

Filter = tuple[str, str, object]


def _query(kind: str, filters: list[Filter], detail: bool) -> tuple[list[Json], list[str]]:
    """The rows, and what Ray says is missing from them."""
    from ray.util import state

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = getattr(state, f"list_{kind}")(
            filters=filters,
            limit=_LIMIT,
            detail=detail,
            raise_on_missing_output=False,
            _explain=True,
        )
    messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
    return [dict(vars(row)) for row in rows], [text for text in messages if not _is_spurious(text)]


def _is_spurious(warning: str) -> bool:
    """Ray also reports a list as truncated when its source has merely applied a filter."""
    retrieved = re.search(r"(\d+) \(\d+ total from the cluster\)", warning)
    return retrieved is not None and int(retrieved[1]) < _LIMIT


def rows(
    kind: str, *filters: Filter, detail: bool = False, parts: Iterable[Filter] = ()
) -> list[Json]:
    """Lists the rows of one kind. If Ray truncates them, each of `parts` is listed separately."""

    def query(*more: Filter) -> tuple[list[Json], list[str]]:
        arguments = (kind, [*filters, *more], detail)
        try:
            # Only a process on the cluster can find the dashboard.
            if ray.util.client.ray.is_connected():
                response: Any = ray.get(ray.remote(num_cpus=0)(_query).remote(*arguments))
                return response[0], response[1]
            return _query(*arguments)
        except Exception as error:
            cause = connection.error_message(error)
            fix = "" if "token" in cause else "; it needs the dashboard of `ray[default]`"
            raise DriverError(f"cannot list Ray's {kind}: {cause}{fix}") from error

    found, missing = query()
    responses = [query(part) for part in parts] if missing else []
    if responses:
        key = f"{kind[:-1]}_id"
        every = [*found, *(row for response in responses for row in response[0])]
        found = list({(row[key], row.get("attempt_number")): row for row in every}.values())
        missing = [text for response in responses for text in response[1]]
    if missing:
        cause = " ".join(missing[0].split()).partition(" Use `")[0]
        wire.warn(f"Ray's list of {kind} is incomplete, and has only {len(found)}: {cause}")
    return found


@dataclasses.dataclass
class Worker:
    node: str
    pid: int
    name: str
    is_alive: bool
    job: str | None = None
    actor: str | None = None


class State:
    """With `past`, it also has the workers and actors that have died."""

    def __init__(self, nodes: list[Node], past: bool = False) -> None:
        self.nodes = nodes
        every_job = rows("jobs", detail=True)
        self.own_jobs = {job["job_id"] for job in every_job if _OWN_ENTRYPOINT in job["entrypoint"]}
        self.own_jobs.add(ray.get_runtime_context().get_job_id())
        self.jobs = [
            job for job in every_job if job["job_id"] and job["job_id"] not in self.own_jobs
        ]
        self._by_job: list[Filter] = [("job_id", "=", job["job_id"]) for job in self.jobs]
        by_node: list[Filter] = [("node_id", "=", node.id) for node in nodes]
        living: list[Filter] = [("state", "=", "ALIVE"), ("is_alive", "=", True)]
        self.actors = rows("actors", *([] if past else living[:1]), parts=self._by_job)
        workers = rows("workers", *([] if past else living[1:]), parts=by_node)
        self._node_of = {worker["worker_id"]: worker["node_id"] for worker in workers}
        running = self._tasks(("state", "=", "RUNNING"))
        self.tasks = [task for task in running if task["job_id"] not in self.own_jobs]
        self.workers = self._describe(workers, every_job, running)

    def _describe(self, listed: list[Json], jobs: list[Json], running: list[Json]) -> list[Worker]:
        workers = {
            (row["node_id"], row["pid"]): Worker(
                row["node_id"], row["pid"], row["worker_type"].capitalize(), row["is_alive"]
            )
            for row in sorted(listed, key=lambda row: row["is_alive"])
            if row["worker_type"] in ("WORKER", "DRIVER")
        }
        for task in running:
            if worker := workers.get((task["node_id"], task["worker_pid"])):
                worker.job = task["job_id"]
        for job in jobs:
            driver = dict(job["driver_info"] or {})
            for worker in workers.values() if driver else ():
                if worker.name == "Driver" and str(worker.pid) == driver["pid"]:
                    worker.job = job["job_id"]
        for actor in self.actors:
            key = (actor["node_id"], actor["pid"])
            if all(key):
                name = actor["class_name"] + (f" ({actor['name']})" if actor["name"] else "")
                is_alive = actor["state"] == "ALIVE"
                workers[key] = Worker(*key, name, is_alive, actor["job_id"], actor["actor_id"])
        positions = {node.id: at for at, node in enumerate(self.nodes)}
        theirs = [
            worker
            for worker in workers.values()
            if worker.job not in self.own_jobs and worker.node in positions
        ]
        return sorted(
            theirs,
            key=lambda worker: (positions[worker.node], not worker.actor, worker.name, worker.pid),
        )

    def history(self) -> list[Json]:
        """The tasks that Ray still remembers, finished or not."""
        return [task for task in self._tasks() if task["job_id"] not in self.own_jobs]

    def _tasks(self, *filters: Filter) -> list[Json]:
        """The tasks that have a worker. Fields that Ray has not yet received are filled in."""
        found = rows("tasks", *filters, detail=True, parts=self._by_job)
        for task in found:
            task["name"] = task["name"] or task["func_or_class_name"] or "(unknown task)"
            task["node_id"] = task["node_id"] or self._node_of.get(task["worker_id"])
            task["job_id"] = task["job_id"] or task["task_id"][-8:]
        return [task for task in found if task["node_id"] and task["worker_pid"]]
