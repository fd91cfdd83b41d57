"""Starts the recorder, a separate process that records this one."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import warnings
from subprocess import PIPE

from . import _binary, _probe
from ._error import Error


class Recorder:
    """Records this process from its creation until `finish`."""

    def __init__(self, flags: list[str]) -> None:
        self.flags = flags
        self._replaced: dict[str, str | None] = {}
        self._relay: subprocess.Popen[bytes] | None = None
        command = [_binary.find(), "record", "--invited", f"--pid={os.getpid()}", *flags]
        self._process = _binary.start(command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        try:
            self._meet()
        except BaseException:
            self._stop()
            raise

    def finish(self) -> None:
        status = self._stop()
        if status != 0:
            message = (
                f"the recorder {_binary.describe_exit(status)}, so the recording may end early"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def disown(self) -> None:
        """For a forked child, which must leave the recorder to its parent."""
        for process in (self._process, self._relay):
            if process is not None:
                _binary.disown(process)

    def _meet(self) -> None:
        stdin, stdout, stderr = self._process.stdin, self._process.stdout, self._process.stderr
        assert stdin and stdout and stderr
        line = stdout.readline()
        if not line.startswith(b"{"):
            message = self._process.communicate()[1]
            raise _binary.failure(self._process.returncode, message)
        invitation = json.loads(line)

        # The recorder's later messages are for the user, above all if this process dies. So a
        # thread of this process cannot be relied on to forward them.
        self._relay = _binary.start(["cat"], stdin=stderr, stdout=2, env={})
        self._replaced = {name: os.environ.get(name) for name in invitation["env"]}
        os.environ.update(invitation["env"])
        try:
            _probe.join(invitation["probe"], invitation["path"])
        except (ImportError, OSError) as error:
            raise Error(f"cannot record this process: {error}") from error

        # Calls are recorded from here on, so nothing outside this package may run Python code.
        try:
            stdin.write(b"\n")
            ready = stdout.readline() == b"ready\n"
        except BrokenPipeError:
            ready = False
        if not ready:
            raise Error(
                f"the recorder {_binary.describe_exit(self._process.wait())} before it began"
            )

    def _stop(self) -> int:
        _probe.leave()
        for name, value in self._replaced.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        # Leaving the block closes the pipes and waits.
        with self._relay or contextlib.nullcontext(), self._process:
            self._process.terminate()
        return self._process.returncode
