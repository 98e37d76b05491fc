"""Postpruning: Algorithm 2 of Green and Sheppard, with an optional cost for each leaf."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.errors import MimicError
from mimic_jax.trees.edit import collapse
from mimic_jax.trees.routing import descend, find_leaves, predict_at
from mimic_jax.trees.rows import as_rows
from mimic_jax.trees.segments import group_sums
from mimic_jax.trees.structure import Tree

Loss = Callable[[Array, Array], Array]
"""(predictions [rows, outputs], targets [rows, outputs]) -> losses [rows]."""


def squared_error(predictions: Array, targets: Array) -> Array:
    squares = (predictions - targets) ** 2
    return jnp.matmul(squares, jnp.ones_like(squares[0]), precision="highest")


def prune(
    tree: Tree,
    x_val: ArrayLike,
    y_val: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    leaf_cost: ArrayLike = 0.0,
    loss: Loss = squared_error,
) -> Tree:
    """From the bottom up, make a leaf of each node whose own model beats the leaves below it.

    Models are compared by their weighted sum of `loss` on the validation rows, plus `leaf_cost` a
    leaf. A tie keeps the split, so without a cost a branch that no row reaches stays.
    """
    return _prune(tree, *as_rows(x_val, y_val, weights), leaf_cost, loss)


@functools.partial(jax.jit, static_argnames="loss")
def _prune(tree: Tree, x: Array, y: Array, weights: Array, leaf_cost: Array, loss: Loss) -> Tree:
    marks, _ = better_as_leaves(tree, node_errors(tree, x, y, weights, loss), leaf_cost)
    return collapse(tree, marks)


def node_errors(tree: Tree, x: Array, y: Array, weights: Array, loss: Loss) -> Array:
    """The loss of each node's own model, summed over the rows that pass through the node."""
    if tree.intercept.shape[1] != y.shape[1]:
        raise MimicError(f"The tree has {tree.intercept.shape[1]} outputs, but y has {y.shape[1]}.")
    last = tree.depth[find_leaves(tree, x)]

    def add_level(depth: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        nodes, errors = carry
        losses = weights * loss(predict_at(tree, nodes, x), y)
        losses = jnp.where((weights > 0) & (depth <= last), losses, 0)
        errors += group_sums(losses, nodes, tree.capacity)
        return descend(tree, nodes, x), errors

    start = (
        jnp.zeros(len(x), jnp.int32),
        jnp.zeros(tree.capacity, jnp.result_type(x, tree.slopes)),
    )
    errors = jax.lax.fori_loop(0, last.max() + 1, add_level, start)[1]
    return jnp.where(jnp.isnan(errors), jnp.inf, errors)


def better_as_leaves(tree: Tree, errors: Array, leaf_cost: ArrayLike) -> tuple[Array, Array]:
    """The nodes that Algorithm 2 turns into leaves, and how many leaves the tree is left with."""
    own = errors + leaf_cost

    def pass_up(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        _, best, leaves = carry
        below = best[tree.children].sum(1)
        ends = ~tree.is_inner | (own < below)
        return ends, jnp.where(ends, own, below), jnp.where(ends, 1, leaves[tree.children].sum(1))

    start = (~tree.is_inner, own, jnp.ones(tree.capacity, int))
    ends, _, leaves = jax.lax.fori_loop(0, tree.depth.max(), pass_up, start)
    return ends, leaves[0]
