"""An actor that is recorded from its start, and is killed within its last task."""

import json
import os
import signal
import time

import ray

import tracewell


def prepare():
    pass


def fall():
    with tracewell.span("last words"):
        # Long enough for Ray to learn of this task.
        time.sleep(3)
        os.kill(os.getpid(), signal.SIGKILL)


@ray.remote(num_cpus=0, resources={"other": 1})
class Doomed:
    def step(self):
        prepare()
        return os.getpid(), os.environ["GREETING"]

    def last(self):
        fall()


base = {"env_vars": {"GREETING": "hello"}}
environment = tracewell.ray.runtime_env(base, calls=True, include=__file__, c_calls=False)
ray.init("auto", log_to_driver=False)
actor = Doomed.options(runtime_env=environment).remote()
# More than Ray lists unless it is asked to.
answers = ray.get([actor.step.remote() for _ in range(150)])
print(json.dumps(answers[0]), flush=True)
ray.wait([actor.last.remote()])
