"""Rows laid out leaf by leaf in equal blocks, so that per-leaf sums become batched matmuls."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.trees.linear import inverse_or_zero
from mimic_jax.trees.segments import (
    group_counts,
    group_sums,
    order_by_group,
    owners_of,
    running_count,
    search,
)

BLOCK_ROWS = 64


class Blocks(NamedTuple):
    group: Array  # [blocks]; the one group whose rows a block holds
    rows: Array  # [blocks, BLOCK_ROWS]; spare places repeat the group's last row
    weights: Array  # [blocks, BLOCK_ROWS]; 0 in spare places
    counts: Array  # [groups]; rows of positive weight

    def total(self, per_block: Array) -> Array:
        return group_sums(per_block, self.group, len(self.counts))

    def mean(self, values: Array) -> Array:
        """Each group's weighted mean of `values` [blocks, BLOCK_ROWS, columns]."""
        sums = self.total(jnp.einsum("br,brc->bc", self.weights, values, precision="highest"))
        return sums * inverse_or_zero(self.total(self.weights.sum(1)))[:, None]

    def extremes(self, values: Array) -> tuple[Array, Array]:
        """Each group's least and greatest value by column; infinite for an empty group."""
        live = self.weights[:, :1] > 0
        low = jnp.where(live, values.min(1), jnp.inf)
        high = jnp.where(live, values.max(1), -jnp.inf)
        return (
            jax.ops.segment_min(low, self.group, len(self.counts)),
            jax.ops.segment_max(high, self.group, len(self.counts)),
        )

    def centred(self, values: Array) -> tuple[Array, Array]:
        """`values` less their group's mean, and the means. A constant column gives exact zeros."""
        n_blocks = len(self.group)
        first = jax.ops.segment_min(jnp.arange(n_blocks), self.group, len(self.counts))
        anchor = jnp.where(self.counts[:, None] > 0, values[jnp.minimum(first, n_blocks - 1), 0], 0)
        mean = anchor + self.mean(values - anchor[self.group][:, None])
        return values - mean[self.group][:, None], mean


def group_rows(group: Array, weights: Array, n_groups: int, most_used: int) -> Blocks:
    """Block the rows of positive weight, in order. At most `most_used` groups may have any."""
    n_rows = len(group)
    group = jnp.where(weights > 0, group, n_groups)
    order = order_by_group(group, n_groups)
    counts = group_counts(group, n_groups)
    blocks_of = -(-counts // BLOCK_ROWS)
    block_ends, row_ends = running_count(blocks_of), running_count(counts)
    block = jnp.arange(n_rows // BLOCK_ROWS + most_used)
    owner = owners_of(block_ends, len(block))
    first = (row_ends - counts)[owner] + (block - (block_ends - blocks_of)[owner]) * BLOCK_ROWS
    place = first[:, None] + jnp.arange(BLOCK_ROWS)[None]
    end = row_ends[owner][:, None]
    rows = order[jnp.clip(place, 0, jnp.maximum(end - 1, 0))]
    return Blocks(owner, rows, jnp.where(place < end, weights[rows], 0), counts)


def spread_rows(member: Array, size: int) -> tuple[Array, Array]:
    """Up to `size` of the rows marked in `member`, evenly spaced, and which places are real.

    The choice depends only on the order of the marked rows, so padding cannot change it.
    """
    seen = running_count(member)
    ranks, real = spread_ranks(seen[-1], size)
    return search(seen, ranks), real


def spread_ranks(count: Array, size: int) -> tuple[Array, Array]:
    """Up to `size` numbers below `count`, evenly spaced, and which places are real."""
    place = jnp.arange(size, dtype=jnp.int32)
    stride, rest = jnp.divmod(jnp.maximum(count, size), size)
    ranks = place * stride + (place * (rest / size)).astype(jnp.int32)
    return jnp.minimum(ranks, count - 1), place < count


def packed_rows(member: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """The rows marked in `member`, in `size` places, and their weights: 0 in the spare places."""
    rows, count = marked_rows(member, size)
    return rows, jnp.where(jnp.arange(size) < count, weights[rows], 0)


def marked_rows(member: Array, size: int) -> tuple[Array, Array]:
    """As `flatnonzero`, which takes a second cumulative sum; and how many rows are marked."""
    seen, rows = running_count(member), jnp.arange(len(member), dtype=jnp.int32)
    places = jnp.where(member, seen - 1, size)
    return jnp.zeros(size, jnp.int32).at[places].set(rows, mode="drop"), seen[-1]


def one_block(weights: Array) -> Blocks:
    """All rows as one group. The first must have weight, and the rest must be finite."""
    rows = jnp.arange(len(weights))[None]
    return Blocks(jnp.zeros(1, jnp.int32), rows, weights[None], (weights > 0).sum()[None])
