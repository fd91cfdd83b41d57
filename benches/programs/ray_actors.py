"""Keeps 16 actors on two nodes lightly busy, and times a command against them several times.

Arguments: how many times, and the command. It prints the seconds that each run took.
"""

import subprocess
import sys
import time

import ray


class Stepper:
    def step(self) -> None:
        end = time.process_time() + 0.005
        while time.process_time() < end:
            sum(range(100))


ray.init("auto", log_to_driver=False)
nodes = ["head", "other"] * 8
actors = [ray.remote(num_cpus=0, resources={node: 1})(Stepper).remote() for node in nodes]
for _ in range(int(sys.argv[1])):
    ray.get([actor.step.remote() for actor in actors])
    time.sleep(2)
    start = time.perf_counter()
    with subprocess.Popen(sys.argv[2:]) as command:
        due = start
        while command.poll() is None:
            if time.perf_counter() > due:
                due += 0.5
                for actor in actors:
                    actor.step.remote()
            time.sleep(0.01)
    if command.returncode != 0:
        sys.exit("error: the command failed")
    print(time.perf_counter() - start, flush=True)
