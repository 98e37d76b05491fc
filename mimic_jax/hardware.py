"""Whether to take the routes that suit a CPU, or those that suit a GPU or TPU."""

import os
from collections.abc import Callable
from typing import Any

import jax

FORCE = "MIMIC_JAX_ACCELERATOR_PATH"
"""Set to 1 before anything is compiled, this takes the accelerator's routes on any device."""


def on_accelerator() -> bool:
    return os.environ.get(FORCE) == "1" or jax.default_backend() != "cpu"


def in_turns(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap`, lanes run one after another. JAX's `sequential_vmap` fails in `jacfwd`."""
    whole = jax.custom_batching.custom_vmap(function)

    @whole.def_vmap
    def each_lane(size: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        def one(lane: jax.Array) -> Any:
            return whole(*jax.tree.map(lambda a, b: a[lane] if b else a, list(arguments), batched))

        mapped = any(jax.tree.leaves(batched))
        outputs = jax.lax.map(one, jax.numpy.arange(size)) if mapped else function(*arguments)
        return outputs, jax.tree.map(lambda _: mapped, outputs)

    return whole
