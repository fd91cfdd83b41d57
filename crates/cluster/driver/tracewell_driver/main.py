"""Takes one request on standard input. Its `operation` names the module whose `run` answers it."""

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
        cure = "run `pip install 'ray[default]'`, in the cluster's version"
        return wire.send("error", f"{sys.executable} cannot import Ray ({error}); {cure}")
    from . import connection

    try:
        operation = importlib.import_module(f".{request['operation']}", __package__)
        ray.cloudpickle.register_pickle_by_value(sys.modules[__package__])
        connection.connect(request["address"])
        wire.send("result", operation.run(request))
    except KeyboardInterrupt:
        wire.send("error", "interrupted")
    except Exception as error:
        wire.send("error", connection.explain(error))
