"""Prints its pid. Then, for each line `FUNCTION [TIMES]`, calls that and prints the last result."""

import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path

from json_lines import say


def first():
    pass


def second():
    pass


def third():
    pass


def slow():
    time.sleep(0.3)


def in_thread():
    thread = threading.Thread(target=second)
    thread.start()
    thread.join()


def in_child():
    child = os.fork()
    if child == 0:
        second()
        os._exit(0)
    return os.waitpid(child, 0)[1]


def park_thread():
    def parked():
        started.set()
        threading.Event().wait()

    started = threading.Event()
    threading.Thread(target=parked, daemon=True).start()
    started.wait()


def footprint():
    resident = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "resident": resident * resource.getpagesize(),
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
    }


def take_over_descriptors():
    """Closes all but the standard three as a daemon does, and uses their numbers for `own`."""
    highest = max(int(path.name) for path in Path("/proc/self/fd").iterdir())
    os.closerange(3, highest + 1)
    own = os.open("own", os.O_RDWR | os.O_CREAT)
    for number in range(own + 1, highest + 1):
        os.dup2(own, number)
    return highest


def leave_directory():
    os.chdir("/")


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))


def leave():
    sys.exit(7)


def repeat(function, times=1):
    for _ in range(int(times)):
        result = function()
    return result


def main():
    # Python ignores this signal, of which other programs die.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    say(os.getpid())
    for line in sys.stdin:
        name, *times = line.split()
        say(repeat(globals()[name], *times))


main()
