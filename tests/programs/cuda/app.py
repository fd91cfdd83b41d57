"""Five steps of a copy and five kernels, and then a graph, a fault or a hang.

    app.py MODE            makes its own records
    app.py MODE FILE       replays those that a real GPU gave for the same program

In hang mode it prints a line, and then waits until its input ends.
"""

import json
import struct
import sys
import time
from pathlib import Path

import gpu

SAXPY, SCALE, SIZE = "_Z5saxpyPfi", "_Z5scaleIfEvPT_i", 1 << 26
KERNEL, DRIVER, RUNTIME = 10, 4, 5


def graph():
    gpu.plain("cudaStreamBeginCapture_v10000")
    gpu.plain("cudaMemsetAsync_v3020")
    gpu.launch(SAXPY, runs=False)
    gpu.launch(SCALE, runs=False)
    gpu.plain("cudaStreamEndCapture_v10000")
    gpu.plain("cudaGraphInstantiate_v12000")
    for _ in range(3):
        with gpu.call("cudaGraphLaunch_v10000") as correlation:
            gpu.memset_work(correlation, SIZE, 13, graph=2)
            for name in SAXPY, SCALE:
                gpu.kernel_work(correlation, name, 13, graph=2)
    gpu.wait("cudaStreamSynchronize_v3020")
    gpu.copy(SIZE, to_device=False)


def play(mode):
    gpu.allocate(SIZE)
    for _ in range(5):
        gpu.copy(SIZE, to_device=True)
        for name, stream in [(SAXPY, 7)] * 3 + [(SCALE, 13)] * 2:
            gpu.launch(name, stream=stream)
        gpu.wait()
    if mode == "graph":
        graph()
    elif mode == "fault":
        gpu.launch(SAXPY, ns=gpu.FOREVER)
        gpu.wait(status=gpu.ILLEGAL_ADDRESS, meanwhile=gpu.fault)
    elif mode == "hang":
        gpu.launch("_Z4spinx", ns=gpu.FOREVER)


def replay(path):
    """A call's record follows those of its work. Times are moved to now, and names patched in."""
    rows = map(json.loads, Path(path).read_text().splitlines()[1:])
    work, shift = [], 0
    for row in rows:
        record = bytearray.fromhex(row["hex"])
        if row["kind"] not in (DRIVER, RUNTIME):
            work.append((row, record))
            continue
        kernel = next(
            (activity["name"] for activity, _ in work if activity["kind"] == KERNEL), None
        )
        (status,) = struct.unpack_from("=I", record, len(record) - 4)
        options = {"kernel": kernel, "status": status, "correlation": row["correlationId"]}
        with gpu.call(row["name"], 0, SIZE, **options):
            shift = max(shift, time.time_ns() - row["start"])
            for activity, data in work:
                if activity["start"]:
                    struct.pack_into(
                        "=2Q", data, 16, activity["start"] + shift, activity["end"] + shift
                    )
                if activity["kind"] == KERNEL:
                    struct.pack_into("=Q", data, 104, gpu.address_of(activity["name"]))
                gpu.submit(data)
            work.clear()
            gpu.sleep_until(row["end"] + shift)


mode, *real = sys.argv[1:]
gpu.start()
replay(*real) if real else play(mode)
if mode == "hang":
    print("true", flush=True)
    sys.stdin.read()
sys.exit(mode == "fault")
