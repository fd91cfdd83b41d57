"""Calls its own functions, a library's, C functions and the garbage collector."""

import gc
import textwrap


def inner():
    return len(textwrap.dedent("  text"))


def middle():
    inner()


def outer():
    middle()


def descend(levels):
    if levels > 1:
        descend(levels - 1)


for _ in range(3):
    outer()
descend(50)
gc.collect()
