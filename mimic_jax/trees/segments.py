"""Sort rows into groups and accumulate within each, for all groups at once."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.hardware import on_accelerator
from mimic_jax.trees import tallies


def group_sums(values: Array, group: Array, n_groups: int) -> Array:
    """Each group's sum of `values` [rows, ...]. Rows of the group `n_groups` are left out."""
    if not on_accelerator():
        return jax.ops.segment_sum(values, group, n_groups)
    # There, scattered additions come in no fixed order, and queue up where groups are few.
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    finite = jnp.isfinite(flat)
    # A matmul would spread one group's infinity to all the others, so those are counted apart.
    columns = jnp.concatenate([jnp.where(finite, flat, 0), ~finite], 1)
    sums, spoilt = jnp.split(_one_hot_sums(columns, group, n_groups), 2, 1)
    if jnp.issubdtype(values.dtype, jnp.floating):
        sums = jnp.where(spoilt > 0, jnp.nan, sums)
    return sums.reshape(n_groups, *values.shape[1:])


def group_counts(group: Array, n_groups: int) -> Array:
    return group_sums(jnp.ones(len(group), jnp.int32), group, n_groups)


def running_count(marked: Array) -> Array:
    """`cumsum` of a mask or of whole numbers."""
    marked = marked.astype(jnp.int32)
    return jnp.cumsum(marked, dtype=jnp.int32) if on_accelerator() else tallies.running_sum(marked)


def search(ordered: Array, values: Array) -> Array:
    """How many of `ordered` are at most each value."""
    # An accelerator waits for its host at each turn of a loop.
    method = "scan_unrolled" if on_accelerator() else "scan"
    return jnp.searchsorted(ordered, values, side="right", method=method)


def owners_of(ends: Array, size: int) -> Array:
    """The group of each of `size` places, given where groups end. The last has the rest."""
    return running_count(group_counts(jnp.minimum(ends[:-1], size), size))


def order_by_group(group: Array, n_groups: int) -> Array:
    """Row numbers by group, and in their own order within one. Groups run from 0 to `n_groups`."""
    if on_accelerator():
        return jnp.argsort(group).astype(jnp.int32)
    counts, earlier = tallies.count_up(group, n_groups + 1)
    places = (running_count(counts) - counts)[group] + earlier
    return jnp.zeros(len(group), jnp.int32).at[places].set(jnp.arange(len(group), dtype=jnp.int32))


def order_by_value(group: Array, values: Array, n_groups: int) -> Array:
    """Row numbers by group, then by value, then in their own order."""
    place, values = jnp.arange(len(group), dtype=jnp.int32), _as_ordered_integers(values)
    row_bits = len(group).bit_length()
    if on_accelerator() or row_bits + 8 * values.dtype.itemsize + n_groups.bit_length() > 63:
        return jax.lax.sort((group, values, place), num_keys=2)[2]
    with jax.enable_x64(True):
        keys = (((group.astype("int64") << 32) + values) << row_bits) + place
        return (jnp.sort(keys, stable=False) & (2**row_bits - 1)).astype("int32")


def scan_groups(combine: Callable[[Array, Array], Array], values: Array, offset: Array) -> Array:
    """Running `combine(earlier, later)` along the last axis, starting afresh where `offset` is 0.

    `offset` counts the earlier entries of each entry's group. One group's rounding never reaches
    another, as it would if a group's sums were differences of one long cumulative sum.
    """
    longest = offset.max()

    def double(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        reach, values = carry
        earlier = jnp.roll(values, reach, -1)
        within = jnp.broadcast_to(offset >= reach, values.shape)
        return 2 * reach, jnp.where(within, combine(earlier, values), values)

    return jax.lax.while_loop(lambda c: c[0] <= longest, double, (jnp.int32(1), values))[1]


def sort_floats(values: Array) -> Array:
    """Along the last axis. XLA sorts integers four times as fast."""
    ordered = jnp.sort(_as_ordered_integers(values), stable=False)
    return jnp.sign(ordered) * jax.lax.bitcast_convert_type(jnp.abs(ordered), values.dtype)


def _one_hot_sums(columns: Array, group: Array, n_groups: int) -> Array:
    """A group's number is taken as two digits, so no array of rows x groups is ever made."""
    base = max(math.isqrt(n_groups // max(columns.shape[1], 1)), 1)
    high = jax.nn.one_hot(group // base, -(-n_groups // base), dtype=columns.dtype)
    low = jax.nn.one_hot(group % base, base, dtype=columns.dtype)
    sums = jnp.einsum("rh,rlc->hlc", high, low[..., None] * columns[:, None], precision="highest")
    return sums.reshape(high.shape[1] * base, columns.shape[1])[:n_groups]


def _as_ordered_integers(values: Array) -> Array:
    """Integers in the same order as the floats, with both zeros equal."""
    integer = jnp.dtype(f"int{8 * values.dtype.itemsize}")
    size = jax.lax.bitcast_convert_type(jnp.abs(values), integer)
    return jnp.where(values == 0, 0, jnp.where(values < 0, -size, size))
