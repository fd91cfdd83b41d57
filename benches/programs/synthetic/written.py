"""What a generator says about the file it wrote."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Written:
    # For the report: whatever besides the counts decides how hard the file is to read.
    shape: str
    slices: int = 0
    samples: int = 0
    counters: int = 0
    flows: int = 0
