"""Names of functions, files and kernels, as long as real ones."""

from random import Random

_WORDS = (
    *("read", "write", "parse", "encode", "flush", "update", "visit", "resolve", "build", "merge"),
    *("node", "buffer", "token", "layer", "batch", "queue", "index", "scope", "tensor", "stream"),
    *("task", "cache", "graph", "block", "shape", "state", "value", "table", "event", "request"),
)


def identifiers(rng: Random, count: int, words: int) -> list[str]:
    """Distinct names in snake case, sorted. A word and its underscore average six characters."""
    picked = rng.sample(range(len(_WORDS) ** words), count)
    places = [len(_WORDS) ** place for place in range(words)]
    return sorted("_".join(_WORDS[n // place % len(_WORDS)] for place in places) for n in picked)


def camel(identifier: str) -> str:
    return identifier.title().replace("_", "")


def files(rng: Random, functions: int) -> list[str]:
    """The stem of a source file for each function. A file holds about 20 of them."""
    return rng.choices(identifiers(rng, functions // 20, 2), k=functions)


def methods(rng: Random, count: int) -> list[str]:
    """Distinct names like `TaskQueue::FlushEventBuffer`."""
    pairs = zip(files(rng, count), identifiers(rng, count, 3), strict=True)
    return [f"{camel(owner)}::{camel(method)}" for owner, method in pairs]
