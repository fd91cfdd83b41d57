"""`ray list`."""

from __future__ import annotations

from . import choice
from .nodes import all_nodes
from .state import State
from .wire import Json


def run(request: Json) -> Json:
    state, chosen = State(all_nodes()), request["choice"]
    workers = choice.workers(state, chosen, state.tasks)
    places = {(worker.node, worker.pid) for worker in workers}
    names = {node.id: node.name for node in state.nodes}
    is_narrowed = any(chosen.values())
    return {
        "nodes": [
            {
                "id": node.id,
                "name": node.name,
                "hostname": node.hostname,
                "is_alive": node.is_alive,
                "workers": sum(worker.node == node.id for worker in workers),
            }
            for node in choice.nodes(state.nodes, chosen)
        ],
        "jobs": [
            {"id": job["job_id"], "status": job["status"], "command": job["entrypoint"]}
            for job in sorted(state.jobs, key=lambda job: job["status"] != "RUNNING")
            if not is_narrowed or any(worker.job == job["job_id"] for worker in workers)
        ],
        "actors": [
            {"id": it.actor, "name": it.name, "job": it.job, "node": names[it.node], "pid": it.pid}
            for it in workers
            if it.actor
        ],
        "tasks": [
            {
                "id": task["task_id"],
                "name": task["name"],
                "job": task["job_id"],
                "node": names[task["node_id"]],
                "pid": task["worker_pid"],
            }
            for task in sorted(state.tasks, key=lambda task: (task["name"], task["task_id"]))
            if (task["node_id"], task["worker_pid"]) in places
        ],
    }
