"""Row numbers kept node by node, so that a split costs only as much as its node has rows."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.trees.blocks import marked_rows, spread_ranks
from mimic_jax.trees.segments import running_count

# Under vmap, and on an accelerator, each turn of a loop is dear.
_LEAST_CHUNK, _MOST_CHUNKS = 1024, 128


class Partition(NamedTuple):
    order: Array  # [rows + a chunk]; a node's rows stand together, in their own order
    spare: Array  # [rows + a chunk]; where a node's rows are sorted into sides
    start: Array  # [nodes]
    n_rows: Array  # [nodes]
    weight: Array  # [nodes]

    def sample(self, node: Array, size: int) -> tuple[Array, Array]:
        """Up to `size` of the node's rows, evenly spaced, and which places are real."""
        ranks, real = spread_ranks(self.n_rows[node], size)
        return self.order[self.start[node] + ranks], real


def whole(weights: Array, n_nodes: int) -> Partition:
    """All rows of positive weight, in node 0."""
    order, count = marked_rows(weights > 0, len(weights) + _chunk(len(weights)))
    nothing = jnp.zeros(n_nodes, jnp.int32)
    weight = jnp.zeros(n_nodes, weights.dtype).at[0].set(weights.sum())
    return Partition(order, jnp.zeros_like(order), nothing, nothing.at[0].set(count), weight)


def divide(
    parts: Partition, node: Array, children: Array, goes_left: Callable[[Array], Array], w: Array
) -> Partition:
    """Share the node's rows, of weights `w`, between two children. The test takes row numbers."""
    start, count, size = parts.start[node], parts.n_rows[node], _chunk(len(w))
    place, chunks = jnp.arange(size, dtype=jnp.int32), -(-count // size)

    def sort_chunk(chunk: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        spare, n_left, totals = carry
        rank = chunk * size + place
        rows = jax.lax.dynamic_slice_in_dim(parts.order, start + rank[0], size)
        left = goes_left(rows) & (rank < count)
        lefts = n_left + running_count(left)
        # The left side fills from the front, and the right from the back.
        spare = spare.at[jnp.where(left, lefts - 1, len(spare) - 1 - rank + lefts)].set(rows)
        sides = jnp.stack([left, ~left & (rank < count)])
        return spare, lefts[-1], totals + jnp.where(sides, w[rows][None], 0).sum(1)

    carry = parts.spare, jnp.int32(0), jnp.zeros(2, w.dtype)
    spare, n_left, totals = jax.lax.fori_loop(jnp.int32(0), chunks, sort_chunk, carry)

    def bring_back(chunk: Array, order: Array) -> Array:
        rank = chunk * size + place
        rows = spare[jnp.where(rank < n_left, rank, len(spare) - 1 - rank + n_left)]
        return order.at[jnp.where(rank < count, start + rank, len(order))].set(rows, mode="drop")

    return Partition(
        jax.lax.fori_loop(jnp.int32(0), chunks, bring_back, parts.order),
        spare,
        parts.start.at[children].set(jnp.stack([start, start + n_left])),
        parts.n_rows.at[children].set(jnp.stack([n_left, count - n_left])),
        parts.weight.at[children].set(totals),
    )


def _chunk(n_rows: int) -> int:
    return max(min(n_rows, _LEAST_CHUNK), n_rows // _MOST_CHUNKS)
