"""What is said to `tracewell`: a line of JSON each, from which Ray's token is taken out."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import threading
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Ray prints to standard output, so the lines go to a copy of it that Ray does not know.
_OUTPUT = 100
_lock = threading.Lock()


class RefusedError(Exception):
    """Its text is all that the user needs."""


def open_output() -> None:
    os.dup2(1, _OUTPUT, inheritable=False)
    os.dup2(2, 1)


@functools.cache
def _tokens() -> list[str]:
    tokens = [os.environ.get("RAY_AUTH_TOKEN", "")]
    for path in (os.environ.get("RAY_AUTH_TOKEN_PATH", ""), "~/.ray/auth_token"):
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            tokens.append(Path(path).expanduser().read_text())
    return [token.strip() for token in tokens if token.strip()]


def _hidden(value: object) -> object:
    if isinstance(value, str):
        return functools.reduce(lambda text, token: text.replace(token, "***"), _tokens(), value)
    if isinstance(value, dict):
        return {key: _hidden(item) for key, item in value.items()}
    return [_hidden(item) for item in value] if isinstance(value, (list, tuple)) else value


def send(kind: str, value: object) -> None:
    """`kind` is `warning` or `item`, any number of times; and last `result` or `error`."""
    line = json.dumps({kind: _hidden(value)}, ensure_ascii=False) + "\n"
    with _lock, open(_OUTPUT, "wb", closefd=False) as output:
        output.write(line.encode(errors="replace"))


def warn(text: str) -> None:
    send("warning", text)
