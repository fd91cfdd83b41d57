"""`ray collect`."""

from __future__ import annotations

from . import choice, gathering, wire
from .nodes import all_nodes
from .state import State
from .wire import Json


def run(request: Json) -> Json:
    state, chosen = State(all_nodes(), past=True), request["choice"]
    history = gathering.history(state)
    workers = choice.workers(state, chosen, history)
    nodes = choice.nodes(state.nodes, chosen)
    for node in nodes:
        if not node.is_alive:
            wire.warn(f"node {node.name} has died; its recordings are in {node.folder} there")
    fetched = gathering.fetch([it for it in nodes if it.is_alive], "**/*.tw", request["into"])
    is_narrowed = any(chosen[flag] for flag in ("job", "actor", "task"))
    return gathering.describe(fetched, workers, history) | {"only_workers": is_narrowed}
