"""speedscope's evented profiles."""

import math
from pathlib import Path
from random import Random

from synthetic import calls
from synthetic.speedscope import THREADS, write_profiles
from synthetic.stacks import FUNCTIONS
from synthetic.written import Written

_DEPTH = 17


def write(path: Path, events: int, rng: Random) -> Written:
    count = math.ceil(events / THREADS)
    write_profiles(path, (_profile(thread, count, rng) for thread in range(THREADS)), rng)
    shape = f"a slice is an open and a close; mean depth {_DEPTH}; {THREADS} threads"
    return Written(shape, slices=THREADS * count)


def _profile(thread: int, count: int, rng: Random) -> str:
    events = []
    stack: list[int] = []
    now_ns = 0
    for delay, function in calls.nest(rng, count, _DEPTH, FUNCTIONS):
        now_ns += delay
        if function == calls.RETURN:
            events.append(f'{{"type":"C","frame":{stack.pop()},"at":{now_ns / 1e6:.6f}}}')
        else:
            stack.append(function)
            events.append(f'{{"type":"O","frame":{function},"at":{now_ns / 1e6:.6f}}}')
    return (
        f'{{"type":"evented","name":"Thread {thread}","unit":"milliseconds","startValue":0,'
        f'"endValue":{now_ns / 1e6:.6f},"events":[{",".join(events)}]}}'
    )
