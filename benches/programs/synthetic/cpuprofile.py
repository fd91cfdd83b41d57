"""A `.cpuprofile` as Node writes it."""

import json
from collections import Counter
from pathlib import Path
from random import Random

from synthetic import names
from synthetic.stacks import FUNCTIONS, SAMPLES_PER_NODE, Tree
from synthetic.written import Written

_START_US = 214_572_794_143
_ROOT = {"functionName": "(root)", "scriptId": "0", "url": "", "lineNumber": -1, "columnNumber": -1}


def write(path: Path, events: int, rng: Random) -> Written:
    tree = Tree.grow(rng, events // SAMPLES_PER_NODE, depth=44)
    samples = tree.sample(rng, events)
    hits = Counter(samples)
    scripts: dict[str, int] = {}
    places = zip(names.identifiers(rng, FUNCTIONS, 3), names.files(rng, FUNCTIONS), strict=True)
    frames = [
        {
            "functionName": names.camel(name),
            "scriptId": str(scripts.setdefault(stem, len(scripts) + 1)),
            "url": f"file:///srv/app/node_modules/compiler/build/{stem}.js",
            "lineNumber": rng.randrange(900),
            "columnNumber": rng.randrange(40),
        }
        for name, stem in places
    ]
    # V8's root has id 1, so the tree's nodes are numbered from 2.
    nodes = [{"id": 1, "callFrame": _ROOT, "hitCount": 0, "children": [2]}]
    for node, children in enumerate(tree.children()):
        frame = frames[tree.functions[node]]
        nodes.append({"id": node + 2, "callFrame": frame, "hitCount": hits[node]})
        if children:
            nodes[-1]["children"] = [child + 2 for child in children]
    deltas = rng.choices(range(900, 1300), k=events)
    profile = {
        "nodes": nodes,
        "startTime": _START_US,
        "endTime": _START_US + sum(deltas) + 1000,
        "samples": [node + 2 for node in samples],
        "timeDeltas": deltas,
    }
    path.write_text(json.dumps(profile, separators=(",", ":")))
    return Written(f"{tree.describe(samples)}; {len(nodes):,} nodes", samples=events)
