"""Loads the probe as Python starts, and leaves no other trace of itself.

Any Python on the machine may import this, so it keeps to the syntax of all.
"""

import os
import sys


def _attach(directory):
    # type: (str) -> None
    """If this fails and calls are wanted, the recorder says that no program loaded the probe."""
    try:
        if sys.implementation.name == "cpython":
            path = os.path.join(directory, "_tracewell.so")  # noqa: PTH118
            spec = sys.modules["_frozen_importlib"].ModuleSpec("_tracewell", None, origin=path)
            probe = sys.modules["_imp"].create_dynamic(spec)
            probe.hide(directory)
            probe.start(os.environ["TRACEWELL_JOURNAL"])
    except Exception:
        pass


def _start():
    # type: () -> None
    directory = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != directory]
    sys.path_importer_cache.pop(directory, None)
    _kept = sys.modules.pop("sitecustomize")
    try:
        # The user's own. If there is none, `site` takes the error for this module's absence.
        __import__("sitecustomize")
    finally:
        _attach(directory)


_start()
