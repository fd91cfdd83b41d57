"""Shares the one recording that a process can be in among all the blocks that ask for one."""

from __future__ import annotations

import os
import threading
import warnings

from . import _probe
from ._recorder import Recorder

_lock = threading.RLock()
_recorder: Recorder | None = None
_blocks = 0


def enter(flags: list[str]) -> tuple[str, Recorder | None]:
    """Starts or joins a recording. Returns its path, and a token for `leave`."""
    global _recorder, _blocks
    with _lock:
        if _recorder is None and _probe.joined is not None and _probe.joined.has_ended():
            _probe.leave()
        if _probe.joined is None:
            _recorder, _blocks = Recorder(flags), 0
        elif flags and (_recorder is None or flags != _recorder.flags):
            warnings.warn(
                f"already recording to {_probe.joined.path}, so this block goes there "
                f"and these are ignored: {' '.join(flags)}",
                RuntimeWarning,
                stacklevel=4,
            )
        assert _probe.joined is not None
        _blocks += 1
        return _probe.joined.path, _recorder


def leave(recorder: Recorder | None) -> None:
    """Ends the recording if this process started it, and no other block is still in it."""
    global _recorder, _blocks
    with _lock:
        if recorder is not None and recorder is _recorder:
            _blocks -= 1
            if _blocks == 0:
                _recorder = None
                recorder.finish()


def _after_fork() -> None:
    global _lock, _recorder
    _lock = threading.RLock()
    if _recorder is not None:
        _recorder.disown()
        _recorder = None


os.register_at_fork(after_in_child=_after_fork)
