"""Computes under a stack of about 25 frames. Prints its pid, and at the end its rounds per second.

Usage: keep_busy.py SECONDS
"""

import ctypes
import os
import sys
import time

DEPTH = 20
PR_SET_PTRACER = 0x59616D61


def step(value: int) -> int:
    return (value * 31 + 7) % 1009


def one_round() -> int:
    value = 0
    for _ in range(10_000):
        value = step(value)
    return value


def descend(depth: int) -> int:
    return descend(depth - 1) if depth else one_round()


def main() -> None:
    # Lets our parent's other children sample us under Yama. Without Yama it fails, harmlessly.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, os.getppid(), 0, 0, 0)
    print(os.getpid(), flush=True)
    seconds = float(sys.argv[1])
    rounds = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        descend(DEPTH)
        rounds += 1
    print(rounds / elapsed)


if __name__ == "__main__":
    main()
