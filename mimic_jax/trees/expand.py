"""Grow a tree by one level: split every eligible leaf at once, as LMUT does."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.trees.blocks import packed_rows
from mimic_jax.trees.edit import split
from mimic_jax.trees.routing import find_leaves, predict_at
from mimic_jax.trees.rows import as_rows
from mimic_jax.trees.segments import group_sums, running_count
from mimic_jax.trees.sgd import mean_squares
from mimic_jax.trees.structure import MAX_DEPTH, Tree
from mimic_jax.trees.variance import Splits, score_groups

GroupScore = Callable[[Array, Array, Array, Array, int, ArrayLike], Splits]
"""(x, y, weights, each row's group, the number of groups, min_rows) -> each group's best split."""

_PACKS = 8


def split_leaves(
    tree: Tree,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    min_split_rows: ArrayLike = 2,
    min_rows: ArrayLike = 1,
    max_err: ArrayLike = 0.0,
) -> tuple[Tree, Array]:
    """Split each leaf that has `min_split_rows` rows, leaving `min_rows` on each side.

    Prepruning spares a leaf whose model's mean squared error is below `max_err`. Children start
    with their parent's model. Also returns whether the tree was too full for some splits, in which
    case those with the greatest gains were made.
    """
    return _split_leaves(tree, *as_rows(x, y, weights), min_split_rows, min_rows, max_err)


@jax.jit
def _split_leaves(
    tree: Tree,
    x: Array,
    y: Array,
    weights: Array,
    min_split_rows: Array,
    min_rows: Array,
    max_err: Array,
) -> tuple[Tree, Array]:
    leaf = find_leaves(tree, x)
    error = mean_squares(y - predict_at(tree, leaf, x), weights, leaf, tree.capacity)
    wanted = eligible(tree, weights, leaf, error, min_split_rows, max_err)
    splits = score_wanted(x, y, weights, leaf, wanted, min_rows)
    return split_best(tree, splits, tree.max_leaves - tree.n_leaves)


def eligible(
    tree: Tree,
    weights: Array,
    leaf: Array,
    error: Array,
    min_split_rows: ArrayLike,
    max_err: ArrayLike,
) -> Array:
    """The leaves with enough rows and enough error to be split."""
    counts = group_sums((weights > 0).astype(jnp.int32), leaf, tree.capacity)
    return (counts >= min_split_rows) & (error >= max_err) & (tree.depth < MAX_DEPTH)


def score_wanted(
    x: Array,
    y: Array,
    weights: Array,
    leaf: Array,
    wanted: Array,
    min_rows: ArrayLike,
    score: GroupScore = score_groups,
) -> Splits:
    """The best splits of the `wanted` leaves.

    Usually few rows are in leaves that are ready to split. So those leaves are packed, as many at
    a time as fit, into arrays a fraction of the size, and the other rows are never sorted.
    """
    live, n_nodes = weights > 0, len(wanted)
    counts = jnp.where(wanted, group_sums(live.astype(jnp.int32), leaf, n_nodes), 0)
    pack_rows = -(-len(x) // _PACKS)

    def score_leaves(leaves: Array, size: int, found: Splits) -> Splits:
        rows, packed = packed_rows(leaves[leaf] & live, weights, size)
        new = score(x[rows], y[rows], packed, leaf[rows], n_nodes, min_rows)
        return Splits(*(jnp.where(leaves, *pair) for pair in zip(new, found, strict=True)))

    def score_pack(carry: tuple[Array, Splits]) -> tuple[Array, Splits]:
        waiting, found = carry
        pack = (waiting > 0) & (running_count(waiting) <= pack_rows)
        return jnp.where(pack, 0, waiting), score_leaves(pack, pack_rows, found)

    zeros = jnp.zeros(n_nodes, x.dtype)
    none = Splits(zeros - jnp.inf, zeros.astype(jnp.int32), zeros)
    too_big = counts.max() > pack_rows
    found = jax.lax.cond(too_big, lambda: score_leaves(wanted, len(x), none), lambda: none)
    # Not a branch of that cond: vmap runs both, and a leaf that fits no pack would wait for ever.
    waiting = jnp.where(too_big, 0, counts)
    return jax.lax.while_loop(lambda carry: carry[0].any(), score_pack, (waiting, found))[1]


def split_best(tree: Tree, splits: Splits, room: ArrayLike) -> tuple[Tree, Array]:
    """Make the splits that gain anything, or the best `room` of them; and whether some lost out."""
    wanted = splits.gain > 0
    full = wanted.sum() > room
    wanted = jax.lax.cond(
        full, lambda: jnp.argsort(jnp.argsort(-splits.gain)) < room, lambda: wanted
    )
    return split(tree, wanted, splits.feature, splits.threshold)[0], full
