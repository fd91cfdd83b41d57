"""Keeps two threads busy, for a sampler to look at."""

import threading
import time

DEADLINE = time.monotonic() + 20


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def recurse():
    while time.monotonic() < DEADLINE:
        fib(15)


def add_up():
    while time.monotonic() < DEADLINE:
        sum(range(10_000))


threading.Thread(target=add_up).start()
recurse()
