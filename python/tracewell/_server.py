"""A `tracewell view` process that cannot outlive this one."""

from __future__ import annotations

import atexit
import contextlib
import http.client
import json
import os
import tempfile
from subprocess import PIPE
from urllib.parse import urlsplit

from . import _binary

# Runs its arguments, beside a shell that kills their process group when standard input closes.
# Unlike `atexit` this survives SIGKILL, and unlike PR_SET_PDEATHSIG it is not tied to a thread.
WATCHDOG = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'

_running: set[Server] = set()


class Server:
    """A server process. The constructor returns once the trace is loaded."""

    def __init__(self, arguments: list[str]) -> None:
        command = ["/bin/sh", "-c", WATCHDOG, "sh", _binary.find(), "view", "--no-open", *arguments]
        # A pipe that nobody reads would fill up, and stall a live view.
        with tempfile.TemporaryFile() as stderr:
            self._process = _binary.start(command, stdin=PIPE, stdout=PIPE, stderr=stderr)
            _running.add(self)
            try:
                assert self._process.stdout
                self.url = self._process.stdout.readline().decode().strip()
                if not (self.url and _loads(self.url)):
                    status = self._process.wait()
                    stderr.seek(0)
                    raise _binary.failure(status, stderr.read())
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        _running.discard(self)
        # Leaving the block closes the pipes and waits.
        with self._process:
            self._process.terminate()

    def disown(self) -> None:
        """In a forked child: closes its copy of the pipes, and leaves the server to the parent."""
        _running.discard(self)
        _binary.disown(self._process)


def _loads(url: str) -> bool:
    """Waits for the load to end. A server whose load failed exits."""
    parts = urlsplit(url)
    state = "loading"
    # Unlike `urllib`, this ignores `http_proxy`, which must not learn the link's secret.
    with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as connection:
        while state == "loading":
            try:
                connection.request("GET", f"{parts.path}api/status?wait=10000")
                state = json.load(connection.getresponse())["state"]
            except (ConnectionError, http.client.HTTPException):
                return False
    return state == "ready"


def _close_all() -> None:
    for server in list(_running):
        server.close()


def _disown_all() -> None:
    for server in list(_running):
        server.disown()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown_all)
