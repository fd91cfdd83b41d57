"""Times a matrix product in JAX, under JAX's profiler or, with `--tracewell`, under ours."""

import sys

import jax
import jax.numpy as jnp

import tracewell


def multiply(size: int) -> None:
    x = jax.random.normal(jax.random.key(0), (size, size))
    for _ in range(5):
        jnp.tanh(x @ x).block_until_ready()


if __name__ == "__main__":
    ours = "--tracewell" in sys.argv
    with tracewell.record("matmul.tw", idle=True) if ours else jax.profiler.trace("jax-trace"):
        multiply(3000)
