"""Makes calls in two threads, and counts those that have returned in a shared mapping.

After MOMENT steps it dies by the given CAUSE, or prints its pid for the test to kill it.
"""

import ctypes
import mmap
import os
import resource
import sys
import threading

from json_lines import say, wait_for_end_of_input

COUNTS, CAUSE, MOMENT = sys.argv[1], sys.argv[2], int(sys.argv[3])
STEPS_AFTER = 20_000


def leaf():
    return len(COUNTS)


def step():
    leaf()


def work(slot, steps):
    for _ in range(steps):
        step()
        finished[slot] += 1


def assist():
    started.set()
    work(1, MOMENT + STEPS_AFTER)
    threading.Event().wait()


def die():
    if CAUSE == "segfault":
        ctypes.string_at(0)
    elif CAUSE == "abort":
        os.abort()
    elif CAUSE == "exit":
        os._exit(9)
    say(os.getpid())


def main():
    threading.Thread(target=assist, name="assistant", daemon=True).start()
    started.wait()
    work(0, MOMENT)
    die()
    work(0, STEPS_AFTER)
    wait_for_end_of_input()
    work(0, STEPS_AFTER)


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.setswitchinterval(1e-4)
finished = memoryview(mmap.mmap(os.open(COUNTS, os.O_RDWR), 16)).cast("Q")
started = threading.Event()
main()
