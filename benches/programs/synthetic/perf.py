"""The text of `perf script` for a recording with call graphs."""

from pathlib import Path
from random import Random

from synthetic import names
from synthetic.stacks import FUNCTIONS, SAMPLES_PER_NODE, Tree
from synthetic.written import Written

_THREADS = 8
_MODULES = (
    ("/usr/local/bin/server", 0x55D0_C0A0_0000),
    ("/usr/lib/x86_64-linux-gnu/libc.so.6", 0x7F3A_1C20_0000),
    ("[kernel.kallsyms]", 0xFFFF_FFFF_A4C0_0000),
)


def write(path: Path, events: int, rng: Random) -> Written:
    tree = Tree.grow(rng, events // SAMPLES_PER_NODE, depth=8)
    symbols = [
        (name, 0x400 * number + _MODULES[number % 3][1], _MODULES[number % 3][0])
        for number, name in enumerate(names.identifiers(rng, FUNCTIONS, 3))
    ]

    def frame(function: int) -> str:
        name, address, module = symbols[function]
        offset = rng.getrandbits(9)
        return f"\t{address + offset:16x} {name}+{offset:#x} ({module})\n"

    callers = tree.spell([frame(function) for function in range(FUNCTIONS)], leaf_first=True)
    samples = tree.sample(rng, events)
    now_us = 36_556_170_992
    with path.open("w") as file:
        for node in samples:
            now_us += 1 + rng.getrandbits(8)
            thread = int(_THREADS * rng.random())
            parent = tree.parents[node]
            # A caller is always at its call, but the leaf is caught anywhere in its function.
            file.write(
                f"server 83220/{83220 + thread} [{thread:03}] {now_us / 1e6:.6f}: "
                f"{2_000_000 + rng.getrandbits(19):10} cycles: \n"
                f"{frame(tree.functions[node])}{'' if parent is None else callers[parent]}\n"
            )
    shape = f"{tree.describe(samples)}; {_THREADS} threads; the leaf's address varies"
    return Written(shape, samples=events)
