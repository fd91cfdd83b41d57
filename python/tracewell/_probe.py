"""Loads the probe, and knows which recording this process writes to."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MODULE = "_tracewell"


class Journal:
    """This process's connection to one recording. A span's token is valid only within it."""

    __slots__ = ("path", "probe")

    def __init__(self, probe: Any, path: str) -> None:
        self.probe = probe
        self.path = path

    def has_ended(self) -> bool:
        """A worker may outlive the recording that it was started in."""
        return bool(self.probe.has_ended())


joined: Journal | None = None


def join(library: str, path: str) -> None:
    """Makes the probe in `library` write to the journal at `path`."""
    global joined
    probe = sys.modules.get(MODULE) or _load(library)
    probe.hide(__file__.rpartition(os.sep)[0] + os.sep)
    probe.attach(path)
    joined = Journal(probe, path)


def leave() -> None:
    global joined
    left, joined = joined, None
    if left is not None:
        left.probe.detach()


def join_inherited() -> None:
    """Joins the recording that this process was started under, if there is one."""
    library, path = os.environ.get("TRACEWELL_PROBE"), os.environ.get("TRACEWELL_JOURNAL")
    if library and path:
        try:
            join(library, path)
        except (ImportError, OSError):
            # The variables outlive their recording, and travel to hosts that cannot see it.
            return


def _load(library: str) -> Any:
    from importlib.machinery import ExtensionFileLoader, ModuleSpec

    loader = ExtensionFileLoader(MODULE, library)
    probe = loader.create_module(ModuleSpec(MODULE, loader, origin=library))
    loader.exec_module(probe)
    sys.modules[MODULE] = probe
    return probe
