"""Spans, marks and counters. They do nothing unless a recording is active."""

from __future__ import annotations

from . import _probe
from ._arguments import encode
from ._decorate import around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Optional, SupportsFloat

    from ._decorate import Function

    Begun = Optional[tuple[_probe.Journal, int]]


class span:
    """A named slice with arguments: around a `with` block, or each call of a decorated function.

    It may stay open across `await`, and overlap the spans of other tasks.
    """

    __slots__ = ("_arguments", "_name", "_open")

    def __init__(self, name: str, /, **arguments: object) -> None:
        if not isinstance(name, str):
            raise TypeError('a span needs a name, as in span("load")')
        self._name = name
        self._arguments = arguments
        self._open: tuple[Begun, ...] = ()

    def __enter__(self) -> None:
        if _probe.joined is not None:
            self._open += (self._begin(),)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        still_open = self._open
        if still_open:
            self._open = still_open[:-1]
            _end(still_open[-1])

    def __call__(self, function: Function) -> Function:
        return around(function, self._begin, _end)

    def _begin(self) -> Begun:
        journal = _probe.joined
        if journal is None:
            return None
        return journal, journal.probe.begin(self._name, encode(self._arguments))


def _end(begun: Begun) -> None:
    if begun is not None and begun[0] is _probe.joined:
        begun[0].probe.end(begun[1])


def mark(name: str, /, **arguments: object) -> None:
    """Adds an instant event on this thread."""
    journal = _probe.joined
    if journal is not None:
        journal.probe.mark(str(name), encode(arguments))


def counter(name: str, value: SupportsFloat) -> None:
    """Adds a value to the counter track of this name. Non-finite values are ignored."""
    journal = _probe.joined
    if journal is None:
        return
    try:
        number = float(value)
    except Exception:
        return
    if abs(number) < float("inf"):
        journal.probe.counter(str(name), number)
