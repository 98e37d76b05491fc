"""Score one node's splits by how well linear models fit its two children."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.hardware import on_accelerator
from mimic_jax.trees.blocks import spread_rows
from mimic_jax.trees.edit import midpoint
from mimic_jax.trees.linear import inverse_or_zero, solve_ridge
from mimic_jax.trees.segments import order_by_value, sort_floats
from mimic_jax.trees.variance import variance_gains

SplitScore = Callable[[Array, Array, Array, Array], tuple[Array, Array]]
"""(x [rows, features], y [rows, outputs], weights [rows], min_rows) -> (gain, threshold).

Each result has one entry a feature. The gain is the fall in the weighted sum of squared errors,
and minus infinity where no cut leaves `min_rows` rows of positive weight on each side.
"""

_QUANTILE_ROWS, _CHUNK = 256, 512
# A child's sums are differences of float32 sums, so scoring needs more ridge than fitting does.
_RIDGE = 1e-4


def first_best(gains: Array) -> Array:
    """The first entry within rounding of the largest, so near-ties break the same way."""
    best = gains.max(-1, keepdims=True)
    return (gains >= best - 1e-5 * jnp.abs(best)).argmax(-1)


def allowed_gains(left: Array, right: Array, min_rows: Array) -> Array:
    """For constant leaves, from sums [2 + outputs, ...] of rows, weights and weighted targets."""
    allowed = jnp.minimum(left[0], right[0]) >= jnp.maximum(min_rows, 1)
    return jnp.where(allowed, variance_gains(left[1:], right[1:]), -jnp.inf)


def weighted_mean(columns: Array, weights: Array) -> Array:
    """Of `columns` [columns, rows]. XLA sums far more slowly than it multiplies by a vector."""
    # With the ones, even a single column is a matrix.
    sums = _dot(jnp.concatenate([columns, jnp.ones_like(weights)[None]]), weights)
    return sums[:-1] * inverse_or_zero(sums[-1:])


def centred(columns: Array, weights: Array) -> Array:
    """`columns` [columns, rows] less their weighted means; exactly 0 where one is constant."""
    live = weights[None] > 0
    offsets = jnp.where(live, columns - columns[:, live.argmax(), None], 0)
    return jnp.where(live, offsets - weighted_mean(offsets, weights)[:, None], 0)


def standardise(columns: Array, weights: Array) -> tuple[Array, Array]:
    """`columns` with weighted mean 0 and deviation 1 (or all 0), and their deviations."""
    offsets = centred(columns, weights)
    scale = jnp.sqrt(weighted_mean(offsets**2, weights))
    return offsets * inverse_or_zero(scale)[:, None], scale


def linear_fit(
    x: Array,
    y: Array,
    weights: Array,
    min_rows: Array,
    bins: int = 16,
    regressors: Array | None = None,
) -> tuple[Array, Array]:
    """A `SplitScore`: try each feature's quantiles, then place the best cut exactly.

    The children's models read `regressors`, by default `x` itself.
    """
    live, regressors = weights > 0, x if regressors is None else regressors
    inputs = jnp.concatenate([live[None].astype(x.dtype), standardise(regressors.T, weights)[0]])
    targets = centred(y.T, weights)
    totals = _dot(inputs * weights[None], jnp.concatenate([inputs, targets]).T)
    # Children are fitted to what the parent leaves over, so their gain is no small difference.
    residuals = targets - _dot(solve_ridge(totals, _RIDGE).T, inputs)

    edges = quantile_edges(x, live, np.arange(1, bins), bins)
    n_left, products = _side_products(x, edges, live, weights, inputs, residuals)
    models = solve_ridge(products, _RIDGE)
    allowed = jnp.minimum(n_left, live.sum() - n_left) >= jnp.maximum(min_rows, 1)
    gains = jnp.where(allowed, (models * products[:, len(inputs) :]).sum((0, 1, 2)), -jnp.inf)

    cut, features = first_best(gains), jnp.arange(x.shape[1])
    gain, edge = gains[features, cut], edges[features, cut]
    above = jnp.where(live[:, None] & (x > edge[None]), x, jnp.inf).min(0)
    best = first_best(gain)
    chosen = models[..., best, cut[best]].T.reshape(-1, len(inputs))
    left, right = _dot(chosen, inputs).reshape(2, *residuals.shape)
    cost_of_left = ((left - residuals) ** 2 - (right - residuals) ** 2).sum(0) * weights
    exact = _cheapest_cut(x[:, best], cost_of_left, live, min_rows)
    return gain, midpoint(edge, above).at[best].set(exact)


def _dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def quantile_edges(x: Array, live: Array, parts: np.ndarray, whole: int) -> Array:
    """[features, parts] quantiles, below each feature's greatest wherever it varies."""
    rows, real = spread_rows(live, _QUANTILE_ROWS)
    ordered = sort_floats(jnp.where(real[None], x[rows].T, jnp.inf))
    edges = ordered[:, jnp.maximum(real.sum() * parts // whole - 1, 0)]
    top = jnp.where(live[:, None], x, -jnp.inf).max(0, keepdims=True)
    return jnp.minimum(edges, jnp.where(live[:, None] & (x < top), x, -jnp.inf).max(0)[:, None])


def _side_products(
    x: Array, edges: Array, live: Array, weights: Array, inputs: Array, residuals: Array
) -> tuple[Array, Array]:
    """Rows on the left [features, cuts], and sums of products [inputs, columns, side, ...]."""
    columns = jnp.concatenate([inputs, residuals])
    first, second = np.triu_indices(len(inputs), m=len(columns))
    place = np.zeros((len(columns), len(columns)), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    # The first input is 1 in every live row, so one more product, unweighted, counts them.
    weighted = jnp.concatenate([inputs * weights[None], inputs[:1]])
    first, second = np.append(first, len(inputs)), np.append(second, 0)
    # One more cut, with every row on its left, gives the totals.
    edges = jnp.pad(edges, ((0, 0), (0, 1)), constant_values=jnp.inf)
    sums = left_sums(x, edges, live, (weighted, columns), lambda a: a[0][first] * a[1][second])
    left, totals = sums[..., :-1], sums[..., -1:]
    return left[-1], jnp.stack([left, totals - left], 1)[place[: len(inputs)]]


def left_sums(
    x: Array,
    edges: Array,
    live: Array,
    by_row: Any,
    addends_of: Callable[[Any], Array] = jnp.asarray,
) -> Array:
    """[addends, features, cuts], summed by matmul over the rows at or below each edge.

    `addends_of` is given `by_row` [..., rows] a chunk at a time, up to the last `live` row.
    """
    size = len(x) if on_accelerator() else min(_CHUNK, len(x))
    extra = -len(x) % size
    x = jnp.pad(x, ((0, extra), (0, 0)))
    by_row = jax.tree.map(lambda rows: jnp.pad(rows, ((0, 0), (0, extra))), by_row)

    def sums_in(chunk: Array | int) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(x, chunk * size, size)
        part = jax.tree.map(
            lambda a: jax.lax.dynamic_slice_in_dim(a, chunk * size, size, 1), by_row
        )
        left = (rows[..., None] <= edges[None]).astype(x.dtype).reshape(size, -1)
        return _dot(addends_of(part), left).reshape(-1, *edges.shape)

    if size == len(x):
        return sums_in(0)
    chunks = jnp.where(live, jnp.arange(len(live)), 0).max() // size + 1
    nothing = jnp.zeros_like(jax.eval_shape(sums_in, 0))
    return jax.lax.fori_loop(0, chunks, lambda chunk, sums: sums + sums_in(chunk), nothing)


def _cheapest_cut(values: Array, cost_of_left: Array, live: Array, min_rows: Array) -> Array:
    order = order_by_value(~live, jnp.where(live, values, 0), 1)
    lower, upper = values[order], values[jnp.roll(order, -1)]
    n_left = jnp.arange(1, len(values) + 1)
    enough = jnp.minimum(n_left, live.sum() - n_left) >= jnp.maximum(min_rows, 1)
    cut = jnp.where(enough & (lower < upper), jnp.cumsum(cost_of_left[order]), jnp.inf).argmin()
    return midpoint(lower[cut], upper[cut])
