"""Send rows down a tree and evaluate node models."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.errors import MimicError
from mimic_jax.trees.structure import Tree

_WRITTEN_OUT_TERMS = 32


def descend(tree: Tree, nodes: Array, x: Array) -> Array:
    """One step down for each row of `x`, from its node. Rows at a leaf stay; NaN goes right."""
    chex.assert_equal_shape_prefix([nodes, x], 1)

    def column(feature: Array) -> Array:
        rows, columns = jnp.arange(len(x), dtype=jnp.uint32), _take(feature, nodes)
        if x.size >= 2**31:
            return x[rows, columns]
        return _take(x.ravel(), rows * x.shape[1] + columns.astype(jnp.uint32))

    value = tested(column(tree.feature), _take(tree.slant, nodes), column(tree.second_feature))
    return _take(tree.children.ravel(), 2 * nodes + ~(value <= _take(tree.threshold, nodes)))


@jax.jit
def find_leaves(tree: Tree, x: Array, start: Array | None = None) -> Array:
    """The leaf that each row of `x` [rows, features] reaches from the root, or from `start`."""
    check_rows(tree, x)
    nodes = jnp.zeros(len(x), jnp.int32) if start is None else start
    return jax.lax.fori_loop(0, tree.depth.max(), lambda _, at: descend(tree, at, x), nodes)


def predict_at(tree: Tree, nodes: Array, x: Array) -> Array:
    """Each row's outputs under the model of its given node."""
    if not tree.terms.shape[1]:
        return tree.intercept[nodes]
    offsets = jnp.take_along_axis(x, tree.terms[nodes], axis=1, mode="clip") - tree.centre[nodes]
    return linear(tree.intercept[nodes], tree.slopes[nodes], offsets)


def linear(intercepts: Array, slopes: Array, values: Array) -> Array:
    """Each row's `intercepts` [rows, outputs] plus its `slopes` times its `values`."""
    if values.shape[1] > _WRITTEN_OUT_TERMS:
        return intercepts + (slopes * values[:, None, :]).sum(-1)
    # XLA sums along a short last axis five times slower than it adds the terms written out.
    return sum((slopes[..., i] * values[:, i, None] for i in range(values.shape[1])), intercepts)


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


def _take(array: Array, index: Array) -> Array:
    """Indexing without the checks for negative and stray indices, which double its cost."""
    return array.at[index.astype(jnp.uint32)].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
