"""One thread's calls, nested."""

from collections.abc import Iterator
from random import Random

RETURN = -1


def nest(rng: Random, count: int, depth: int, functions: int) -> Iterator[tuple[int, int]]:
    """The nanoseconds since the last event, and the function that is entered or else `RETURN`.

    The stack is drawn towards `depth`, and is empty after `count` calls. Low numbers are hot.
    """
    random = rng.random
    level = 0
    while count or level:
        delay = 200 + int(40_000 * random() ** 2)
        if count and random() * 2 * depth >= level:
            count -= 1
            level += 1
            yield delay, int(functions * random() ** 3)
        else:
            level -= 1
            yield delay, RETURN
