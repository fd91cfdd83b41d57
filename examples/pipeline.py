"""A small pipeline of threads: two download batches of readings, three analyse them, one stores.

`pipeline.json.gz` is a recording of this program. To make it again:

    pip install viztracer==1.1.1 && python3 examples/record.py

The comments that start with `!viztracer:` add the counters and instants.
"""

import hashlib
import json
import random
import statistics
import time
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Queue
from threading import Thread

BATCHES = 24
SENSORS = ("north", "east", "south")
READINGS = 600

Summary = dict[str, dict[str, float]]


def connect(rng: random.Random) -> None:
    time.sleep(rng.uniform(0.002, 0.006))


def receive(rng: random.Random) -> bytes:
    time.sleep(rng.uniform(0.015, 0.045))
    readings = {sensor: list(rng.randbytes(READINGS)) for sensor in SENSORS}
    return zlib.compress(json.dumps(readings).encode())


def back_off(rng: random.Random) -> None:
    time.sleep(0.04)
    connect(rng)


def download(batch: int) -> bytes:
    rng = random.Random(batch)
    connect(rng)
    if batch % 10 == 7:
        # !viztracer: log_instant("connection reset", args={"batch": batch}, scope="t")
        back_off(rng)
    return receive(rng)


def verify(payload: bytes) -> None:
    hashlib.pbkdf2_hmac("sha256", payload, b"pipeline", 6_000)


def decode(payload: bytes) -> dict[str, list[int]]:
    readings: dict[str, list[int]] = json.loads(zlib.decompress(payload))
    return readings


def fetch_calibration(sensor: str) -> float:
    time.sleep(0.001 * len(sensor))
    return 0.5


def describe(sensor: str, values: list[int]) -> dict[str, float]:
    gain = fetch_calibration(sensor)
    return {"mean": gain * statistics.fmean(values), "median": gain * statistics.median(values)}


def analyse(payload: bytes) -> Summary:
    verify(payload)
    return {sensor: describe(sensor, values) for sensor, values in decode(payload).items()}


def commit(rows: list[str]) -> None:
    time.sleep(0.007 * len(rows))
    # !viztracer: log_instant("committed", args={"rows": len(rows)}, scope="t")
    rows.clear()


def store(summaries: Queue[Future[Summary]]) -> None:
    rows = []
    for _ in range(BATCHES):
        rows.append(json.dumps(summaries.get().result()))
        # !viztracer: log_var("batches queued", summaries.qsize())
        # !viztracer: log_var("rows uncommitted", len(rows))
        if len(rows) == 6:
            commit(rows)
            # !viztracer: log_var("rows uncommitted", len(rows))


def main() -> None:
    summaries: Queue[Future[Summary]] = Queue()
    writer = Thread(target=store, args=(summaries,), name="store")
    with (
        ThreadPoolExecutor(2, thread_name_prefix="download") as downloaders,
        ThreadPoolExecutor(3, thread_name_prefix="analyse") as analysts,
    ):
        payloads = downloaders.map(download, range(BATCHES))
        writer.start()
        for payload in payloads:
            summaries.put(analysts.submit(analyse, payload))
            # !viztracer: log_var("batches queued", summaries.qsize())
        writer.join()


if __name__ == "__main__":
    main()
