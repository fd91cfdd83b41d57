"""Eight threads make calls at once: thread N makes 1,000 times N. Prints their ids."""

import sys
import threading

from json_lines import say


def step():
    pass


def work(steps):
    barrier.wait()
    for _ in range(steps):
        step()


sys.setswitchinterval(1e-5)
barrier = threading.Barrier(8)
threads = [threading.Thread(target=work, args=[1000 * n], name=f"wörker {n}") for n in range(1, 9)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
say({thread.name: thread.native_id for thread in threads})
