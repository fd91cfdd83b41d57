"""speedscope's sampled profiles, as py-spy writes them."""

import math
from pathlib import Path
from random import Random

from synthetic.speedscope import THREADS, write_profiles
from synthetic.stacks import FUNCTIONS, SAMPLES_PER_NODE, Tree
from synthetic.written import Written


def write(path: Path, events: int, rng: Random) -> Written:
    count = math.ceil(events / THREADS)
    tree = Tree.grow(rng, events // SAMPLES_PER_NODE, depth=17)
    spelled = tree.spell([f"{function}," for function in range(FUNCTIONS)], leaf_first=False)
    stacks = [f"[{stack[:-1]}]" for stack in spelled]
    samples = tree.sample(rng, THREADS * count)
    profiles = (
        f'{{"type":"sampled","name":"Thread {5365 + thread} \\"worker\\"","unit":"seconds",'
        f'"startValue":0.0,"endValue":{count / 100},'
        f'"samples":[{",".join(stacks[node] for node in samples[thread::THREADS])}],'
        f'"weights":[{",".join(["0.01"] * count)}]}}'
        for thread in range(THREADS)
    )
    write_profiles(path, profiles, rng)
    return Written(f"{tree.describe(samples)}; {THREADS} threads", samples=len(samples))
