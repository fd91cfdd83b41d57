"""Trains a small network on the CPU under JAX's profiler, with one fault or with its fix.

usage: faults_jax.py FAULT faulty|fixed DIRECTORY
"""

import sys
import time
from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 8
WIDTH = 512


def loss(weights: list[Any], rows: Any) -> Any:
    for matrix in weights:
        rows = jnp.tanh(rows @ matrix)
    return jnp.mean(rows**2)


def update(weights: list[Any], rows: Any) -> list[Any]:
    return [a - 0.01 * b for a, b in zip(weights, jax.grad(loss)(weights, rows), strict=True)]


def tokenise(rows: int, seconds: float) -> Any:
    time.sleep(seconds)
    return np.ones((rows, WIDTH), np.float32)


def main() -> None:
    fault, state, directory = sys.argv[1:]
    faulty = state == "faulty"
    jitted = jax.jit(update)
    weights = jitted([jnp.eye(WIDTH)] * 3, tokenise(WIDTH, 0))
    jax.block_until_ready(weights)
    with jax.profiler.trace(directory):
        for step in range(STEPS):
            mark = jax.profiler.StepTraceAnnotation
            with nullcontext() if fault == "unmarked-input" else mark("train", step_num=step):
                count = WIDTH + (step + 1 if faulty and fault == "shapes" else 0)
                rows = tokenise(count, 0.1 if faulty and fault.endswith("input") else 0)
                weights = jax.block_until_ready(jitted(weights, rows))


if __name__ == "__main__":
    main()
