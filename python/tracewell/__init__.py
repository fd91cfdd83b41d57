"""Record, annotate, view and query traces.

with tracewell.record("run.tw", calls=True):
    with tracewell.span("load", batch=3):
        ...
tracewell.view("run.tw")
"""

from __future__ import annotations

from . import _probe
from ._annotations import counter, mark, span
from ._error import Error

# Importing `typing` would take longer than all the rest.
TYPE_CHECKING = False

__all__ = [
    "Error",
    "Recording",
    "View",
    "counter",
    "explain",
    "mark",
    "query",
    "record",
    "span",
    "view",
]

if TYPE_CHECKING:
    from . import ray as ray
    from ._explain import explain
    from ._magic import load_ipython_extension as load_ipython_extension
    from ._query import query
    from ._record import Recording, record
    from ._view import View, view
else:
    _LOADED_ON_USE = {
        "Recording": "_record",
        "View": "_view",
        "explain": "_explain",
        "load_ipython_extension": "_magic",
        "query": "_query",
        "record": "_record",
        "view": "_view",
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "ray":
            return import_module(".ray", __name__)
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_LOADED_ON_USE[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_probe.join_inherited()
