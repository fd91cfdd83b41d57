"""Turns any arguments into JSON, and never fails.

`json.dumps` refuses cycles and some keys, and is partly written in Python, so a recording of
calls would show it inside every span. Calls made from this package are hidden.
"""

from __future__ import annotations

from _json import encode_basestring_ascii as quote

# Deeper containers are left out.
MAX_LEVELS = 8
NOT_FINITE = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def encode(arguments: dict[str, object]) -> str:
    """Returns one JSON object, or nothing if there are no arguments."""
    return _value(arguments, ()) if arguments else ""


def _value(value: object, within: tuple[int, ...]) -> str:
    try:
        if isinstance(value, str):
            return quote(value)
        if value is None:
            return "null"
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, int):
            return int.__repr__(value)
        if isinstance(value, float):
            text = float.__repr__(value)
            return NOT_FINITE.get(text, text)
        if isinstance(value, (dict, list, tuple)):
            return _container(value, within)
        return _other(value, within)
    except Exception:
        return quote(f"<{type(value).__name__}>")


def _container(
    value: dict[object, object] | list[object] | tuple[object, ...], within: tuple[int, ...]
) -> str:
    if len(within) > MAX_LEVELS or id(value) in within:
        return '"..."'
    within = (*within, id(value))
    if isinstance(value, dict):
        members = [f"{quote(str(key))}:{_value(item, within)}" for key, item in value.items()]
        return "{" + ",".join(members) + "}"
    return "[" + ",".join([_value(item, within) for item in value]) + "]"


def _other(value: object, within: tuple[int, ...]) -> str:
    shape = getattr(value, "shape", None)
    if not isinstance(shape, tuple):
        return quote(str(value))
    if shape == () and type(value).__module__ == "numpy":
        number = value.item()  # type: ignore[attr-defined]
        return _value(number, within) if isinstance(number, (int, float)) else quote(str(number))
    # Printing an array would wait for its device, and change the timing that is being recorded.
    return quote(f"{type(value).__name__}{list(shape)} {getattr(value, 'dtype', '')}".rstrip())
