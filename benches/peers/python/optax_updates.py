"""optax's steps, compiled, with the parameters and state donated."""

from functools import cache
from time import perf_counter
from typing import Any

import jax
import numpy as np
import optax
from worker import serve

# JAX leaves these unannotated, so strict mypy would refuse to call them.
config: Any = jax.config
block_until_ready: Any = jax.block_until_ready


@cache
def compiled(rule: str, rate: float) -> tuple[Any, Any]:
    optimizer = optax.adam(rate) if rule == "Adam" else optax.sgd(rate, momentum=0.9)

    def step(x: Any, state: Any, gradient: Any) -> tuple[Any, Any]:
        updates, state = optimizer.update(gradient, state, x)
        return optax.apply_updates(x, updates), state

    return optimizer.init, jax.jit(step, donate_argnums=(0, 1))


def lap(rule: str, size: int, steps: int, rate: float, asynchronous: bool) -> object:
    # JAX reads this once, as its backend starts, so each choice needs its own worker.
    config.update("jax_cpu_enable_async_dispatch", asynchronous)
    init, step = compiled(rule, rate)
    x = jax.numpy.zeros(size, dtype="float32")
    gradient = 0.5 + (jax.numpy.arange(size) % 256).astype("float32") / 256
    x, state = block_until_ready(step(x, init(x), gradient))
    start = perf_counter()
    for _ in range(steps):
        x, state = step(x, state, gradient)
    block_until_ready((x, state))
    seconds = (perf_counter() - start) / steps
    return {"seconds": seconds, "result": float(np.asarray(x).mean(dtype=np.float64))}


if __name__ == "__main__":
    serve(lap)
