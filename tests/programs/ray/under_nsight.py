"""Marks an NVTX range in a worker that Ray starts under `nsys`, and prints the report's path."""

import json

import ray


@ray.remote(num_cpus=0, runtime_env={"nsight": "default"})
def annotated():
    import nvtx

    with nvtx.annotate("in a worker"):
        pass


session = ray.init("auto", log_to_driver=False).address_info["session_dir"]
ray.get(annotated.remote())
print(json.dumps(f"{session}/logs/nsight"))
