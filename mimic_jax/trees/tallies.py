"""Loops over single rows, for a CPU.

XLA compiles a loop whose body touches only a few numbers into one native loop, which takes about
2 ns a row: a twentieth of a sort. A body that reads an array's old value after updating it would
copy the array at each turn, and one under `vmap` would scatter, so lanes take turns.
"""

import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.hardware import in_turns


@in_turns
def running_sum(values: Array) -> Array:
    return jax.lax.scan(
        lambda total, value: (total + value,) * 2, jnp.zeros((), values.dtype), values
    )[1]


def count_up(group: Array, n_groups: int) -> tuple[Array, Array]:
    """Each group's number of rows, and for each row how many of its group come before it."""

    def count(counts: Array, own: Array) -> tuple[Array, Array]:
        more = jax.lax.dynamic_index_in_dim(counts, own) + 1
        counts = jax.lax.dynamic_update_slice_in_dim(counts, more, own, 0)
        return counts, jax.lax.dynamic_index_in_dim(counts, own)[0] - 1

    each_lane = in_turns(lambda rows: jax.lax.scan(count, jnp.zeros(n_groups, jnp.int32), rows))
    return each_lane(group.astype(jnp.uint32))
