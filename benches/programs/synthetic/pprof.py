"""A CPU profile like Go's, without its gzip. Every sample is another stack, as Go merges them."""

from pathlib import Path
from random import Random

from synthetic import names
from synthetic.stacks import FUNCTIONS, Tree
from synthetic.wire import integer, nested, text, varint
from synthetic.written import Written

_PERIOD_NS = 10_000_000


def write(path: Path, events: int, rng: Random) -> Written:
    strings = {"": 0}

    def string(field: int, value: str) -> bytes:
        return integer(field, strings.setdefault(value, len(strings)))

    tree = Tree.grow(rng, events, depth=11)
    cpu = string(1, "cpu") + string(2, "nanoseconds")
    labels = [nested(3, string(1, "handler"), string(2, n)) for n in names.identifiers(rng, 20, 2)]
    places = zip(names.identifiers(rng, FUNCTIONS, 3), names.files(rng, FUNCTIONS), strict=True)
    stacks = tree.spell([varint(function + 1) for function in range(FUNCTIONS)], leaf_first=True)
    rng.shuffle(stacks)

    with path.open("wb") as file:
        file.write(integer(9, 1_798_201_037_391_567_422))
        file.write(nested(1, string(1, "samples"), string(2, "count")) + nested(1, cpu))
        file.write(integer(10, 3600 * 10**9) + nested(11, cpu) + integer(12, _PERIOD_NS))
        for number, (name, stem) in enumerate(places, 1):
            line = nested(4, integer(1, number), integer(2, rng.randint(1, 900)))
            address = integer(3, 0x40_0000 + 0x100 * number)
            file.write(nested(4, integer(1, number), address, line, integer(2, 1)))
            full = f"{stem}.{names.camel(name)}"
            source = string(4, f"/src/server/internal/{stem}.go")
            file.write(nested(5, integer(1, number), string(2, full), string(3, full), source))
        for number, stack in enumerate(stacks):
            count = int(rng.paretovariate(1.5))
            label = b"" if number % 4 else rng.choice(labels)
            values = integer(2, count) + integer(2, count * _PERIOD_NS)
            file.write(nested(2, values, nested(1, stack), label))
        span = integer(2, 0x40_0000) + integer(3, 0x80_0000)
        file.write(nested(3, integer(1, 1), span, string(5, "/bin/server"), integer(7, 1)))
        file.writelines(text(6, value) for value in strings)
    shape = f"{tree.describe(range(events))}, in no order; a quarter with a label; not gzipped"
    return Written(shape, samples=events)
