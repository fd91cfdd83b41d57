"""Actors on the second node and on a new third. When asked, it ends one, and kills that node."""

import json
import os
import subprocess
import sys
import time

import psutil
import ray


def is_recorded(pid):
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    return any(f"--pid={pid}" in command for command in commands)


@ray.remote(num_cpus=0)
class Visitor:
    def pid(self):
        return os.getpid()

    def leave(self):
        os._exit(0)


third = subprocess.Popen(
    [
        *("ray", "start", "--block", "--address=127.0.0.1:6379", "--node-ip-address=127.0.0.3"),
        *("--num-cpus=0", "--object-store-memory=80000000", '--resources={"third": 1}'),
        *("--dashboard-agent-listen-port=0", "--min-worker-port=21000", "--max-worker-port=21999"),
    ],
    env=os.environ | {"LD_PRELOAD": sys.argv[1]},
    stdout=subprocess.DEVNULL,
    stderr=subprocess.DEVNULL,
)
ray.init("auto", log_to_driver=False)
near, far = (Visitor.options(resources={name: 1}).remote() for name in ("other", "third"))
pids = ray.get([near.pid.remote(), far.pid.remote()])
print(json.dumps(pids), flush=True)

sys.stdin.readline()
print(json.dumps("waiting"), flush=True)
while not all(map(is_recorded, pids)):
    time.sleep(0.1)
time.sleep(0.5)
near.leave.remote()
for process in [*psutil.Process(third.pid).children(recursive=True), third]:
    process.kill()
third.wait()
sys.stdin.read()
