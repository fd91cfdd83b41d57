"""Call trees, and samples of them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import AnyStr, Self

FUNCTIONS = 5000
# Where samples repeat stacks, the tree has a node for this many of them.
SAMPLES_PER_NODE = 10

_GROWTH = 5


@dataclass(frozen=True)
class Tree:
    """Columns of nodes, parents first. Siblings differ in function, so each node is a new stack."""

    parents: list[int | None]
    functions: list[int]
    depths: list[int]

    @classmethod
    def grow(cls, rng: Random, nodes: int, depth: int) -> Self:
        """A tree with one root and a narrow trunk, which is widest at about `depth`."""
        tree = cls([None], [0], [1])
        first_callee = rng.choices(range(FUNCTIONS), k=FUNCTIONS)
        bell = [math.exp(-(((level - depth) / (depth / 2)) ** 2)) for level in range(2 * depth)]
        above = range(1)
        while left := nodes - above.stop:
            level = tree.depths[-1] + 1
            share = bell[level] / sum(bell[level:]) if level < len(bell) else 1
            width = min(math.ceil(left * share), _GROWTH * len(above))
            for parent, children in itertools.groupby(sorted(rng.choices(above, k=width))):
                first = first_callee[tree.functions[parent]]
                for callee, _ in enumerate(children, first):
                    tree.parents.append(parent)
                    tree.functions.append(callee % FUNCTIONS)
            tree.depths.extend([level] * width)
            above = range(above.stop, above.stop + width)
        return tree

    def sample(self, rng: Random, count: int) -> list[int]:
        """Nodes drawn by Zipf's law: a few are hot, and most are rare."""
        nodes = rng.sample(range(len(self.parents)), len(self.parents))
        weights = [1 / rank for rank in range(1, len(nodes) + 1)]
        return rng.choices(nodes, weights, k=count)

    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents):
            if parent is not None:
                children[parent].append(node)
        return children

    def spell(self, frames: Sequence[AnyStr], *, leaf_first: bool) -> list[AnyStr]:
        """Each node's stack, as its functions' `frames` joined."""
        stacks: list[AnyStr] = []
        for parent, function in zip(self.parents, self.functions, strict=True):
            frame = frames[function]
            if parent is None:
                stacks.append(frame)
            else:
                stacks.append(frame + stacks[parent] if leaf_first else stacks[parent] + frame)
        return stacks

    def walk(self, frames: Sequence[str]) -> Iterator[str]:
        """The stacks of `spell`, root first, but sorted by function and never all in memory."""
        children = self.children()
        pending = [(0, "")]
        while pending:
            node, above = pending.pop()
            stack = above + frames[self.functions[node]]
            yield stack
            for child in sorted(children[node], key=self.functions.__getitem__, reverse=True):
                pending.append((child, stack))

    def describe(self, samples: Sequence[int]) -> str:
        depth = sum(map(self.depths.__getitem__, samples)) / len(samples)
        return f"{len(set(samples)):,} distinct stacks, mean depth {depth:.0f}"
