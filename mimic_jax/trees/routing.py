"""Send rows down a tree and evaluate node models."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.errors import MimicError
from mimic_jax.trees.structure import Tree

UNCHECKED: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
"""Indexing without the checks for negative and stray indices, which double its cost."""
_WRITTEN_OUT_TERMS = 32


def descend(tree: Tree, nodes: Array, x: Array) -> Array:
    """One step down for each row of `x`, from its node. Rows at a leaf stay; NaN goes right."""
    chex.assert_equal_shape_prefix([nodes, x], 1)
    first, second = (_pick(x, take(each, nodes)) for each in (tree.feature, tree.second_feature))
    value = tested(first, take(tree.slant, nodes), second)
    return take(tree.children.ravel(), 2 * nodes + ~(value <= take(tree.threshold, nodes)))


@jax.jit
def find_leaves(tree: Tree, x: Array, start: Array | None = None) -> Array:
    """The leaf that each row of `x` [rows, features] reaches from the root, or from `start`."""
    check_rows(tree, x)
    nodes = jnp.zeros(len(x), jnp.int32) if start is None else start
    return jax.lax.fori_loop(0, tree.depth.max(), lambda _, at: descend(tree, at, x), nodes)


def predict_at(tree: Tree, nodes: Array, x: Array) -> Array:
    """Each row's outputs under the model of its given node."""
    if not tree.terms.shape[1]:
        return take(tree.intercept, nodes)
    offsets = term_values(tree, nodes, x) - take(tree.centre, nodes)
    return linear(tree.intercept, tree.slopes, nodes, offsets)


def term_values(tree: Tree, nodes: Array, x: Array) -> Array:
    """[rows, terms]: the features that each row's node reads."""
    return _pick(x, take(tree.terms, nodes))


def linear(intercepts: Array, slopes: Array, nodes: Array, values: Array) -> Array:
    """For each row, its node's `intercepts` plus its node's `slopes` times its own `values`."""
    start, n_terms = take(intercepts, nodes), values.shape[1]
    if n_terms > _WRITTEN_OUT_TERMS:
        return start + (take(slopes, nodes) * values[:, None, :]).sum(-1)
    # Written out, this is one fused loop, and no row gets a copy of its node's slopes.
    return sum((take(slopes[..., i], nodes) * values[:, i, None] for i in range(n_terms)), start)


@jax.jit
def predict_few(tree: Tree, x: Array) -> Array:
    """Outputs [rows, outputs] for `x` [rows, features], all at once."""
    return predict_at(tree, find_leaves(tree, x), x)


def predict_stacked(trees: Tree, x: Array, steps: Array | None = None) -> Array:
    """The outputs of stacked trees side by side. Fits `Policy.apply`; trees ignore `steps`."""
    return jax.vmap(predict_few, in_axes=(0, None), out_axes=1)(trees, x).reshape(len(x), -1)


def tested(first: Array, slant: Array, second: Array) -> Array:
    """What a split compares with its threshold."""
    return jnp.where(slant == 0, first, first + slant * second)


def check_rows(tree: Tree, x: Array) -> None:
    if x.ndim != 2 or x.shape[1] != tree.low.shape[1]:
        raise MimicError(f"The tree takes rows of {tree.low.shape[1]} features, not {x.shape}.")


def _pick(x: Array, columns: Array) -> Array:
    """Each row's values in its own `columns` [rows, ...]."""
    rows = jax.lax.broadcasted_iota(jnp.uint32, columns.shape, 0)
    if x.size >= 2**31:
        return x[rows, columns]
    return take(x.ravel(), rows * x.shape[1] + columns.astype(jnp.uint32))


def take(array: Array, index: Array) -> Array:
    """`array[index]`, for indices that are known to be in range and not negative."""
    return array.at[index.astype(jnp.uint32)].get(**UNCHECKED)
