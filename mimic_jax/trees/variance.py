"""Score every midpoint of every feature by the weighted variance of the two sides.

This is the criterion of Green and Sheppard, section III-B, for all leaves at once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.trees.edit import midpoint
from mimic_jax.trees.linear import inverse_or_zero
from mimic_jax.trees.routing import find_leaves
from mimic_jax.trees.rows import as_rows
from mimic_jax.trees.segments import (
    group_counts,
    group_sums,
    order_by_value,
    running_count,
    scan_groups,
)
from mimic_jax.trees.structure import Tree

_FEATURES_AT_ONCE = 32
# Gains within this many roundings of the best are ties, and the first of them wins.
_TIE = 64


class Splits(NamedTuple):
    """The best split of each node."""

    gain: Array
    """The fall in the weighted sum of squared errors; minus infinity where no cut is allowed."""
    feature: Array
    threshold: Array


def score_splits(
    tree: Tree,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    min_rows: ArrayLike = 1,
) -> Splits:
    """Each leaf's best split that leaves `min_rows` rows of positive weight on each side.

    Variances are summed over outputs. Ties go to the first feature, then the lowest threshold.
    """
    return _score_splits(tree, *as_rows(x, y, weights), min_rows)


@jax.jit
def _score_splits(tree: Tree, x: Array, y: Array, weights: Array, min_rows: Array) -> Splits:
    return score_groups(x, y, weights, find_leaves(tree, x), tree.capacity, min_rows)


def score_groups(
    x: Array, y: Array, weights: Array, group: Array, n_groups: int, min_rows: ArrayLike
) -> Splits:
    """As `score_splits`, for rows whose groups are known."""
    gains, thresholds = _best_cuts(x, y, weights, group, n_groups, min_rows)
    best = gains.max(0)
    feature = _ties(gains, best[None]).argmax(0).astype(jnp.int32)
    return Splits(best, feature, thresholds[feature, jnp.arange(n_groups)])


def weighted_variance(
    x: Array, y: Array, weights: Array, min_rows: ArrayLike
) -> tuple[Array, Array]:
    """A `SplitScore`: the gain and threshold of each feature's best cut of one node's rows."""
    gains, thresholds = _best_cuts(x, y, weights, jnp.zeros(len(x), jnp.int32), 1, min_rows)
    return gains[:, 0], thresholds[:, 0]


def _best_cuts(
    x: Array, y: Array, weights: Array, group: Array, n_groups: int, min_rows: ArrayLike
) -> tuple[Array, Array]:
    """Gains and thresholds [features, groups]."""
    live = weights > 0
    # Padding is one more group, which sorts last and which the segment reductions drop.
    group = jnp.where(live, group, n_groups)
    counts = group_counts(group, n_groups + 1)
    ends = running_count(counts)
    place = jnp.arange(len(x), dtype=jnp.int32)
    orders = _by_feature(lambda v: order_by_value(group, jnp.where(live, v, 0), n_groups), x.T)
    group_at = group[orders[0]]
    end = ends[group_at]
    offset = jnp.where(group_at < n_groups, place - end + counts[group_at], 0)
    enough = jnp.minimum(offset + 1, end - place - 1) >= jnp.maximum(min_rows, 1)
    addends = jnp.where(live[None], _centred_addends(y, weights, group, n_groups), 0)

    def best_cut(values: Array, order: Array) -> tuple[Array, Array]:
        # Each place stands for the cut just above its value.
        lower = values[order]
        upper = jnp.roll(lower, -1)
        left = scan_groups(jnp.add, addends[:, order], offset)
        gains = variance_gains(left, left[:, end - 1] - left)
        gains = jnp.where(enough & (lower < upper), gains, -jnp.inf)

        best = jax.ops.segment_max(gains, group_at, n_groups)
        tied = jnp.where(_ties(gains, best[group_at]), place, len(x))
        cut = jax.ops.segment_min(tied, group_at, n_groups)
        return best, jnp.where(best > -jnp.inf, midpoint(lower[cut], upper[cut]), 0)

    return _by_feature(best_cut, x.T, orders)


def variance_gains(left: Array, right: Array) -> Array:
    """From each side's sums [1 + outputs, ...] of weights, then of weighted targets."""
    gap = left[1:] * inverse_or_zero(left[:1]) - right[1:] * inverse_or_zero(right[:1])
    share = jnp.maximum(right[0], 0) * inverse_or_zero(left[0] + right[0])
    return left[0] * share * (gap**2).sum(0)


def _by_feature(function: Callable[..., Any], *columns: Array) -> Any:
    at_once = min(len(columns[0]), _FEATURES_AT_ONCE)
    return jax.lax.map(lambda each: function(*each), columns, batch_size=at_once)


def _centred_addends(y: Array, weights: Array, group: Array, n_groups: int) -> Array:
    """[1 + outputs, rows]: weights, then weighted targets less their group's mean."""
    # Taking a member's value off first makes constant targets exactly 0.
    offsets = y - jax.ops.segment_max(y, group, n_groups)[group]
    sums = group_sums(weights[:, None] * offsets, group, n_groups)
    mean = sums * inverse_or_zero(group_sums(weights, group, n_groups))[:, None]
    return jnp.concatenate([weights[None], weights[None] * (offsets - mean[group]).T])


def _ties(gains: Array, best: Array) -> Array:
    return gains >= best * (1 - _TIE * jnp.finfo(gains.dtype).eps)
