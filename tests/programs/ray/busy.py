"""Runs short tasks in an actor on each node, and a task that waits. Prints their pids."""

import json
import os
import select
import sys
import time

import ray


def spin():
    end = time.process_time() + 0.04
    while time.process_time() < end:
        sum(range(1000))


def dig():
    spin()


def knead():
    spin()


@ray.remote(num_cpus=0, resources={"head": 1})
class Miner:
    def shift(self):
        dig()
        return os.getpid()


@ray.remote(num_cpus=0, resources={"other": 1})
class Baker:
    def loaf(self):
        knead()
        return os.getpid()


@ray.remote(num_cpus=0, resources={"other": 1})
def keep_watch():
    time.sleep(3600)


ray.init("auto", log_to_driver=False)
miner, baker, watch = (
    Miner.remote(),
    Baker.options(name="<b>night</b>").remote(),
    keep_watch.remote(),
)
pids = ray.get([miner.shift.remote(), baker.loaf.remote()])
job = ray.get_runtime_context().get_job_id()
print(json.dumps({"miner": pids[0], "baker": pids[1], "job": job}), flush=True)
while not select.select([sys.stdin], [], [], 0.1)[0]:
    ray.get([miner.shift.remote(), baker.loaf.remote()])
