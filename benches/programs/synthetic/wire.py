"""Encodes protobuf fields. A message is its fields, joined."""

import struct

_SHORT = [bytes([n]) if n < 0x80 else bytes([n & 0x7F | 0x80, n >> 7]) for n in range(1 << 14)]
_CONTINUED = [bytes([n & 0x7F | 0x80, n >> 7 | 0x80]) for n in range(1 << 14)]


def varint(value: int) -> bytes:
    """Takes 14 bits at a time from tables. The value may not be negative."""
    encoded = b""
    while value > 0x3FFF:
        encoded += _CONTINUED[value & 0x3FFF]
        value >>= 14
    return encoded + _SHORT[value]


def integer(field: int, value: int) -> bytes:
    return _SHORT[field << 3] + varint(value)


def fixed64(field: int, value: int) -> bytes:
    return _SHORT[field << 3 | 1] + struct.pack("<Q", value)


def double(field: int, value: float) -> bytes:
    return _SHORT[field << 3 | 1] + struct.pack("<d", value)


def nested(field: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return _SHORT[field << 3 | 2] + varint(len(body)) + body


def text(field: int, value: str) -> bytes:
    return nested(field, value.encode())
