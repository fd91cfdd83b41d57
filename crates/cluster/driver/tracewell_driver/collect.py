"""Implements `tracewell ray collect`."""

from __future__ import annotations

from . import filters, gathering, wire
from .nodes import all_nodes
from .state import State
from .wire import Json


def run(request: Json) -> Json:
    state, chosen = State(all_nodes(), past=True), request["filter"]
    history = gathering.history(state)
    workers = filters.workers(state, chosen, history)
    nodes = filters.nodes(state.nodes, chosen)
    for node in nodes:
        if not node.is_alive:
            wire.warn(f"node {node.name} has died; its recordings are in {node.directory} there")
    fetched = gathering.fetch([node for node in nodes if node.is_alive], "**/*.tw", request["into"])
    is_filtered = any(chosen[flag] for flag in ("job", "actor", "task"))
    return gathering.describe(fetched, workers, history) | {"only_workers": is_filtered}
