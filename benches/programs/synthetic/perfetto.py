"""Perfetto track events as Chrome writes them: a sequence for each thread, in turns."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from synthetic import calls, names
from synthetic.wire import fixed64, integer, nested, text
from synthetic.written import Written

_THREADS = 8
_DEPTH = 4
_NAMES = 500
_PACKETS_PER_TURN = 128
# One slice in so many has each of these.
_ANNOTATED, _FLOW, _COUNTER = 4, 10, 20

_PID = 16009
_PROCESS_UUID = 17_523_990_984_218_430_255
_START_NS = 197_363_423_000_000
_EPOCH_NS = 1_798_201_037_391_567_422
_REALTIME, _MONOTONIC, _BOOTTIME, _INCREMENTAL = 1, 3, 6, 64
_CLEARS_STATE, _NEEDS_STATE = integer(13, 1), integer(13, 2)
_BEGIN, _END, _VALUE = integer(9, 1), integer(9, 2), integer(9, 4)
_CATEGORIES = ("toplevel", "cc", "input", "gpu", "loading")
_KEYS = ("sequence_id", "priority")


def write(path: Path, events: int, rng: Random) -> Written:
    count = math.ceil(events / _THREADS)
    functions = names.methods(rng, _NAMES)
    written: Counter[str] = Counter()
    sequences = [_sequence(thread, count, functions, written, rng) for thread in range(_THREADS)]
    clocks = ((_BOOTTIME, _START_NS), (_MONOTONIC, _START_NS), (_REALTIME, _EPOCH_NS))
    process = nested(3, integer(1, _PID), text(6, "Browser"))
    with path.open("wb") as file:
        file.write(nested(1, nested(6, *(_clock(*clock) for clock in clocks)), integer(10, 1)))
        file.write(nested(1, nested(60, integer(1, _PROCESS_UUID), process), integer(10, 1)))
        while turns := b"".join(
            packet for each in sequences for packet in itertools.islice(each, _PACKETS_PER_TURN)
        ):
            file.write(turns)
    shape = (
        f"a slice is a begin and an end; mean depth {_DEPTH}; {_THREADS} sequences with interned "
        f"names and an incremental clock; one slice in {_ANNOTATED} has two debug annotations"
    )
    return Written(
        shape, slices=_THREADS * count, counters=written["counters"], flows=written["flows"]
    )


def _sequence(
    thread: int, count: int, functions: list[str], written: Counter[str], rng: Random
) -> Iterator[bytes]:
    trusted = integer(3, 10180) + integer(10, thread + 2) + integer(79, _PID)
    track, counter_track = _PROCESS_UUID + 1 + thread, _PROCESS_UUID + 1 + _THREADS + thread
    yield from (nested(1, packet, trusted) for packet in _preamble(thread, track, counter_track))

    def packet(delay: int, event: bytes, interned: bytes = b"") -> bytes:
        return nested(1, integer(8, delay), _NEEDS_STATE, event, interned, trusted)

    end = nested(11, _END)
    priority = nested(4, integer(1, 2), text(6, "Normal"))
    begins: dict[int, bytes] = {}
    number = flow = 0
    for delay, function in calls.nest(rng, count, _DEPTH, _NAMES):
        if function == calls.RETURN:
            yield packet(delay, end)
            continue
        interned = b""
        if function not in begins:
            category = integer(3, function % len(_CATEGORIES) + 1)
            begins[function] = _BEGIN + category + integer(10, function + 1)
            interned = nested(12, _interned(2, function + 1, functions[function]))
        event = begins[function]
        number += 1
        if number % _ANNOTATED == 0:
            event += nested(4, integer(1, 1), integer(3, number)) + priority
        if number % _FLOW == 0:
            flow = rng.getrandbits(64)
            event += fixed64(47, flow)
        elif flow and number % _FLOW == _FLOW // 2:
            event += fixed64(48, flow)
            written["flows"] += 1
        yield packet(delay, nested(11, event), interned)
        if number % _COUNTER == 0:
            value = integer(30, rng.getrandbits(24))
            yield packet(100, nested(11, _VALUE, integer(11, counter_track), value))
            written["counters"] += 1


def _preamble(thread: int, track: int, counter_track: int) -> Iterator[bytes]:
    at_start = integer(8, 0)
    defaults = nested(59, integer(58, _INCREMENTAL), nested(11, integer(11, track)))
    incremental = _clock(_INCREMENTAL, _START_NS, integer(3, 1), integer(4, 1))
    yield (
        at_start + _CLEARS_STATE + defaults + nested(6, _clock(_MONOTONIC, _START_NS), incremental)
    )

    parent = integer(5, _PROCESS_UUID)
    owner = nested(4, integer(1, _PID), integer(2, _PID + thread), text(5, f"Worker {thread}"))
    yield at_start + _NEEDS_STATE + nested(60, integer(1, track), parent, owner)
    counter = text(2, f"Queue {thread}") + nested(8)
    yield at_start + _NEEDS_STATE + nested(60, integer(1, counter_track), parent, counter)

    categories = (_interned(1, iid, name) for iid, name in enumerate(_CATEGORIES, 1))
    keys = (_interned(3, iid, name) for iid, name in enumerate(_KEYS, 1))
    yield at_start + _NEEDS_STATE + nested(12, *categories, *keys)


def _clock(clock: int, now_ns: int, *more: bytes) -> bytes:
    return nested(1, integer(1, clock), integer(2, now_ns), *more)


def _interned(table: int, iid: int, name: str) -> bytes:
    return nested(table, integer(1, iid), text(2, name))
