"""Helpers with which these programs talk to a test, in lines of JSON."""

import json
import os


def say(value):
    os.write(1, json.dumps(value).encode() + b"\n")


def wait_for_end_of_input():
    while os.read(0, 4096):
        pass


def allow_attaching():
    """With Yama's ptrace_scope at 1, only an ancestor could attach otherwise."""
    import ctypes

    set_ptracer, anyone = 0x59616D61, ctypes.c_ulong(-1)
    ctypes.CDLL(None).prctl(set_ptracer, anyone, 0, 0, 0)
