"""Row numbers kept node by node, so that a split costs only as much as its node has rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.trees.blocks import marked_rows, spread_ranks
from mimic_jax.trees.routing import take
from mimic_jax.trees.segments import running_count

# Under vmap, and on an accelerator, each turn of a loop is dear.
_LEAST_CHUNK, _MOST_CHUNKS = 1024, 128


class Partition(NamedTuple):
    order: Array  # [rows + a chunk]; a node's rows stand together, in their own order
    spare: Array  # [rows + a chunk]; where a node's rows are sorted into sides
    places: Array  # [a chunk]: 0, 1, 2 and so on
    start: Array  # [nodes]
    n_rows: Array  # [nodes]
    weight: Array  # [nodes]

    def sample(self, node: Array, size: int) -> tuple[Array, Array]:
        """Up to `size` of the node's rows, evenly spaced, and which places are real."""
        ranks, real = spread_ranks(self.n_rows[node], size)
        return self.order[self.start[node] + ranks], real

    def fold(self, node: Array, add: Callable[[Any, Array, Array], Any], start: Any) -> Any:
        """Pass `add` what it gave last, a chunk of the node's rows, and which places are real."""
        size, count = len(self.places), self.n_rows[node]

        def add_chunk(chunk: Array, so_far: Any) -> Any:
            rows = jax.lax.dynamic_slice_in_dim(self.order, self.start[node] + chunk * size, size)
            return add(so_far, rows, chunk * size + self.places < count)

        return jax.lax.fori_loop(0, -(-count // size), add_chunk, start)


def whole(weights: Array, n_nodes: int) -> Partition:
    """All rows of positive weight, in node 0."""
    chunk = max(min(len(weights), _LEAST_CHUNK), len(weights) // _MOST_CHUNKS)
    order, count = marked_rows(weights > 0, len(weights) + chunk)
    nothing = jnp.zeros(n_nodes, jnp.int32)
    weight = jnp.zeros(n_nodes, weights.dtype).at[0].set(weights.sum())
    places = jnp.arange(chunk, dtype=jnp.int32)
    return Partition(
        order, jnp.zeros_like(order), places, nothing, nothing.at[0].set(count), weight
    )


def divide(
    parts: Partition, node: Array, children: Array, goes_left: Callable[[Array], Array], w: Array
) -> Partition:
    """Share the node's rows, of weights `w`, between two children. The test takes row numbers."""
    start, count, size = parts.start[node], parts.n_rows[node], len(parts.places)
    place, chunks = parts.places, -(-count // size)

    def sort_chunk(carry: tuple[Array, ...], rows: Array, real: Array) -> tuple[Array, ...]:
        spare, done, n_left, totals = carry
        rank, left = done + place, goes_left(rows) & real
        lefts = n_left + running_count(left)
        # The left side fills from the front, and the right from the back.
        spare = spare.at[jnp.where(left, lefts - 1, len(spare) - 1 - rank + lefts)].set(rows)
        sides = jnp.stack([left, ~left & real])
        return (
            spare,
            done + size,
            lefts[-1],
            totals + jnp.where(sides, take(w, rows)[None], 0).sum(1),
        )

    carry = parts.spare, jnp.int32(0), jnp.int32(0), jnp.zeros(2, w.dtype)
    spare, _, n_left, totals = parts.fold(node, sort_chunk, carry)

    def bring_back(chunk: Array, order: Array) -> Array:
        rank = chunk * size + place
        rows = spare[jnp.where(rank < n_left, rank, len(spare) - 1 - rank + n_left)]
        return order.at[jnp.where(rank < count, start + rank, len(order))].set(rows, mode="drop")

    return Partition(
        jax.lax.fori_loop(jnp.int32(0), chunks, bring_back, parts.order),
        spare,
        parts.places,
        parts.start.at[children].set(jnp.stack([start, start + n_left])),
        parts.n_rows.at[children].set(jnp.stack([n_left, count - n_left])),
        parts.weight.at[children].set(totals),
    )
