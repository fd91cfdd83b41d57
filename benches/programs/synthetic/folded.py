"""Folded stacks with py-spy's frames. Every line is another stack, as folding leaves them."""

from pathlib import Path
from random import Random

from synthetic import names
from synthetic.stacks import FUNCTIONS, Tree
from synthetic.written import Written


def write(path: Path, events: int, rng: Random) -> Written:
    tree = Tree.grow(rng, events, depth=17)
    places = zip(names.identifiers(rng, FUNCTIONS, 3), names.files(rng, FUNCTIONS), strict=True)
    frames = [f"{name} ({file[:5]}.py:{rng.randint(1, 900)});" for name, file in places]
    with path.open("w") as file:
        for stack in tree.walk(frames):
            file.write(f"{stack[:-1]} {int(rng.paretovariate(1.5))}\n")
    length = sum(map(len, frames)) / FUNCTIONS - 1
    shape = f"{tree.describe(range(events))}, sorted; frames of {length:.0f} characters"
    return Written(shape, samples=events)
