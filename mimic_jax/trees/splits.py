"""Score one node's splits by how well linear models fit its two children."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.trees.blocks import spread_rows
from mimic_jax.trees.edit import midpoint
from mimic_jax.trees.linear import inverse_or_zero, solve_ridge
from mimic_jax.trees.segments import order_by_value, sort_floats

SplitScore = Callable[[Array, Array, Array, Array], tuple[Array, Array]]
"""(x [rows, features], y [rows, outputs], weights [rows], min_rows) -> (gain, threshold).

Each result has one entry a feature. The gain is the fall in the weighted sum of squared errors,
and minus infinity where no cut leaves `min_rows` rows of positive weight on each side.
"""

_QUANTILE_ROWS = 256
# A child's sums are differences of float32 sums, so scoring needs more ridge than fitting does.
_RIDGE = 1e-4


def first_best(gains: Array) -> Array:
    """The first entry within rounding of the largest, so near-ties break the same way."""
    best = gains.max(-1, keepdims=True)
    return (gains >= best - 1e-5 * jnp.abs(best)).argmax(-1)


def standardise(values: Array, weights: Array) -> tuple[Array, Array]:
    """Columns with weighted mean 0 and deviation 1 (or all 0), and their deviations."""
    live = weights[:, None] > 0
    share = weights[:, None] * inverse_or_zero(weights.sum())
    offsets = jnp.where(live, values - values[live.argmax()][None], 0)
    offsets = jnp.where(live, offsets - (share * offsets).sum(0, keepdims=True), 0)
    scale = jnp.sqrt((share * offsets**2).sum(0))
    return offsets * inverse_or_zero(scale)[None], scale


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
    inputs = jnp.concatenate([live[None].astype(x.dtype), standardise(regressors, weights)[0].T])
    n_inputs = len(inputs)
    standard, scale = standardise(y, weights)
    targets = (standard * scale[None]).T
    totals = _dot(inputs * weights[None], jnp.concatenate([inputs, targets]).T)
    # Children are fitted to what the parent leaves over, so their gain is no small difference.
    residuals = targets - _dot(solve_ridge(totals, _RIDGE).T, inputs)

    edges = _quantile_edges(x, live, bins)
    goes_left = (x.T[:, None] <= edges[..., None]) & live[None, None]
    products = _side_products(inputs, residuals, weights, goes_left)
    models = solve_ridge(products, _RIDGE)
    n_left = goes_left.sum(-1)
    allowed = jnp.minimum(n_left, live.sum() - n_left) >= jnp.maximum(min_rows, 1)
    gains = jnp.where(allowed, (models * products[:, n_inputs:]).sum((0, 1, 2)), -jnp.inf)

    cut, features = first_best(gains), jnp.arange(x.shape[1])
    gain, edge = gains[features, cut], edges[features, cut]
    above = jnp.where(live[:, None] & (x > edge[None]), x, jnp.inf).min(0)
    best = first_best(gain)
    fitted = jnp.einsum("iks,ir->skr", models[..., best, cut[best]], inputs, precision="highest")
    left_error, right_error = ((fitted - residuals[None]) ** 2).sum(1) * weights[None]
    exact = _cheapest_cut(x[:, best], left_error - right_error, live, min_rows)
    return gain, midpoint(edge, above).at[best].set(exact)


def _dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def _quantile_edges(x: Array, live: Array, bins: int) -> Array:
    """[features, bins - 1] values, below each feature's greatest wherever it varies."""
    rows, real = spread_rows(live, _QUANTILE_ROWS)
    ordered = sort_floats(jnp.where(real[None], x[rows].T, jnp.inf))
    edges = ordered[:, jnp.maximum(real.sum() * jnp.arange(1, bins) // bins - 1, 0)]
    top = jnp.where(live[:, None], x, -jnp.inf).max(0, keepdims=True)
    return jnp.minimum(edges, jnp.where(live[:, None] & (x < top), x, -jnp.inf).max(0)[:, None])


def _side_products(inputs: Array, residuals: Array, weights: Array, goes_left: Array) -> Array:
    """Sums of products [inputs, inputs + outputs, side, features, cuts], by one matmul."""
    columns = jnp.concatenate([inputs, residuals])
    first, second = np.triu_indices(len(inputs), m=len(columns))
    place = np.zeros((len(columns), len(columns)), int)
    place[first, second] = place[second, first] = np.arange(len(first))
    by_row = (inputs * weights[None])[first] * columns[second]
    left = jnp.einsum("mr,fcr->mfc", by_row, goes_left.astype(by_row.dtype), precision="highest")
    right = by_row.sum(1)[:, None, None] - left
    return jnp.stack([left, right], 1)[place[: len(inputs)]]


def _cheapest_cut(values: Array, cost_of_left: Array, live: Array, min_rows: Array) -> Array:
    order = order_by_value(~live, jnp.where(live, values, 0), 1)
    lower, upper = values[order], values[jnp.roll(order, -1)]
    n_left = jnp.arange(1, len(values) + 1)
    enough = jnp.minimum(n_left, live.sum() - n_left) >= jnp.maximum(min_rows, 1)
    cut = jnp.where(enough & (lower < upper), jnp.cumsum(cost_of_left[order]), jnp.inf).argmin()
    return midpoint(lower[cut], upper[cut])
