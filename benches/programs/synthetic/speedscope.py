"""What surrounds the profiles of a speedscope file, in py-spy's order: the frames come last."""

import json
from collections.abc import Iterable
from pathlib import Path
from random import Random

from synthetic import names
from synthetic.stacks import FUNCTIONS

THREADS = 8


def write_profiles(path: Path, profiles: Iterable[str], rng: Random) -> None:
    places = zip(names.identifiers(rng, FUNCTIONS, 3), names.files(rng, FUNCTIONS), strict=True)
    frames = [
        {"name": name, "file": f"/srv/app/{stem}.py", "line": rng.randint(1, 900), "col": None}
        for name, stem in places
    ]
    with path.open("w") as file:
        file.write('{"$schema":"https://www.speedscope.app/file-format-schema.json","profiles":[')
        file.write(",".join(profiles))
        file.write(f'],"shared":{json.dumps({"frames": frames}, separators=(",", ":"))},')
        file.write('"activeProfileIndex":null,"name":"synthetic profile"}\n')
