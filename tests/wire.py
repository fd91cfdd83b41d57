"""Protobuf's wire format, with no schema."""

from typing import NamedTuple


class Field(NamedTuple):
    number: int
    value: int | bytes
    end: int


def fields(message):
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 == 0:
            value, at = _varint(message, at)
        else:
            size, at = _varint(message, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
            value, at = message[at : at + size], at + size
        yield Field(tag >> 3, value, at)


def every(message, number):
    return [field.value for field in fields(message) if field.number == number]


def one(message, number, default=0):
    return next(iter(every(message, number)), default)


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at
