"""A new user's first steps with a fresh installation: record a program, explain it and view it."""

import json
import os
import signal
import sys
from functools import partial

from conftest import Tracewell
from recorder import Recorder, wait_until
from web import fetch

PROGRAM = """\
import time

def crunch():
    start = time.process_time()
    while time.process_time() - start < 0.5:
        sum(range(20_000))

crunch()
"""


def take_first_steps(binary, directory):
    """`directory` is outside the checkout, and nothing of the checkout is on the PATH."""
    (directory / "slow.py").write_text(PROGRAM)
    with Recorder(binary, partial(Tracewell, binary), directory, directory / "cache") as user:
        user.env.pop("TRACEWELL", None)
        user.env["PATH"] = os.defpath
        user.record(["--calls"], [sys.executable, "slow.py"])
        assert "crunch" in user.command("explain", "run.tw").succeed().stdout

        server = user.command("view", "--no-open", "run.tw")
        url = server.process.stdout.readline().decode().strip()
        assert "<title>" in fetch(url)
        wait_until(lambda: json.loads(fetch(f"{url}api/status"))["state"] == "ready")
        trace = json.loads(fetch(f"{url}api/trace"))
        assert trace["complete"] and trace["slices"] > 0 and trace["samples"] > 0
        server.process.send_signal(signal.SIGINT)
        assert "error" not in server.finish().stderr
