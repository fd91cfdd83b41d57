"""Records three threads of nested calls with VizTracer, into the file that the argument names."""

import sys
import threading
import time

from viztracer import VizTracer
from viztracer.vizcounter import VizCounter

WORKERS = 3


def descend(levels):
    if levels > 1:
        descend(levels - 1)
    else:
        time.sleep(0.002)


def work(number, tracer, barrier):
    # All are alive at once, so no two get the same thread id.
    barrier.wait()
    descend(10 * (number + 1))
    tracer.log_instant("finished", args={"worker": number}, scope="t")


with VizTracer(output_file=sys.argv[1], verbose=0) as tracer:
    progress = VizCounter(tracer, "progress")
    barrier = threading.Barrier(WORKERS)
    workers = [
        threading.Thread(target=work, args=(number, tracer, barrier), name=f"wörker {number}")
        for number in range(WORKERS)
    ]
    for worker in workers:
        worker.start()
    for joined, worker in enumerate(workers, start=1):
        worker.join()
        progress.share = joined / 4
