"""Reads one request from standard input. Its `operation` names the module that handles it."""

from __future__ import annotations

import importlib
import json
import sys

from . import wire


def main() -> None:
    request = json.load(sys.stdin)
    wire.open_output()
    try:
        import ray
    except ImportError as error:
        fix = "run `pip install 'ray[default]'`, in the cluster's version"
        return wire.send("error", f"{sys.executable} cannot import Ray ({error}); {fix}")
    from . import connection

    try:
        operation = importlib.import_module(f".{request['operation']}", __package__)
        ray.cloudpickle.register_pickle_by_value(sys.modules[__package__])
        connection.connect(request["address"])
        wire.send("result", operation.run(request))
    except KeyboardInterrupt:
        wire.send("error", "interrupted")
    except Exception as error:
        wire.send("error", connection.error_message(error))
