"""Send rows down a tree and evaluate node models."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.errors import MimicError
from mimic_jax.hardware import on_accelerator
from mimic_jax.trees.structure import Tree

_CACHED_NUMBERS = 2**19
"""A CPU takes this many at a time through all levels, while they stay in its cache."""
_FEW_ROWS = 4096
_WRITTEN_OUT_TERMS = 32


def descend(tree: Tree, nodes: Array, x: Array, oblique: bool = True) -> Array:
    """One step down for each row of `x`, from its node. Rows at a leaf stay; NaN goes right."""
    chex.assert_equal_shape_prefix([nodes, x], 1)

    def column(feature: Array) -> Array:
        rows, columns = jnp.arange(len(x), dtype=jnp.uint32), _take(feature, nodes)
        if x.size >= 2**31:
            return x[rows, columns]
        return _take(x.ravel(), rows * x.shape[1] + columns.astype(jnp.uint32))

    value = column(tree.feature)
    if oblique:
        slant = _take(tree.slant, nodes)
        value = jnp.where(slant == 0, value, value + slant * column(tree.second_feature))
    return _take(tree.children.ravel(), 2 * nodes + ~(value <= _take(tree.threshold, nodes)))


@jax.jit
def find_leaves(tree: Tree, x: Array, start: Array | None = None) -> Array:
    """The leaf that each row of `x` [rows, features] reaches from the root, or from `start`."""
    if x.ndim != 2 or x.shape[1] != tree.low.shape[1]:
        raise MimicError(f"The tree takes rows of {tree.low.shape[1]} features, not {x.shape}.")
    nodes = jnp.zeros(len(x), jnp.int32) if start is None else start

    def walk(oblique: bool) -> Array:
        return jax.lax.fori_loop(
            0, tree.depth.max(), lambda _, at: descend(tree, at, x, oblique), nodes
        )

    if len(x) <= _FEW_ROWS:
        return walk(True)
    return jax.lax.cond(tree.slant.any(), *(functools.partial(walk, way) for way in (True, False)))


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


def predict(tree: Tree, x: Array) -> Array:
    """Outputs [rows, outputs] for `x` [rows, features]."""
    size = max(_CACHED_NUMBERS // tree.low.shape[1], _FEW_ROWS + 1)
    if on_accelerator() or np.ndim(x) != 2 or len(x) <= size:
        return _predict(tree, x)
    if not isinstance(x, np.ndarray) or isinstance(tree.n_nodes, jax.core.Tracer):
        return _predict_by_blocks(tree, x, size)
    # Copying all rows to fresh memory would take longer than predicting them.
    blocks = [_predict(tree, x[start : start + size]) for start in range(0, len(x) - size, size)]
    return _joined(blocks, _predict(tree, x[-size:]), len(x))


def predict_stacked(trees: Tree, x: Array, steps: Array | None = None) -> Array:
    """The outputs of stacked trees side by side. Fits `Policy.apply`; trees ignore `steps`."""
    return jax.vmap(predict, in_axes=(0, None), out_axes=1)(trees, x).reshape(len(x), -1)


@jax.jit
def _predict(tree: Tree, x: Array) -> Array:
    return predict_at(tree, find_leaves(tree, x), x)


@functools.partial(jax.jit, static_argnames="size")
def _predict_by_blocks(tree: Tree, x: Array, size: int) -> Array:
    def fill(block: Array, outputs: Array) -> Array:
        # Both slices slide back to fit, so the last block overlaps the one before.
        part = _predict(tree, jax.lax.dynamic_slice_in_dim(x, block * size, size))
        return jax.lax.dynamic_update_slice_in_dim(outputs, part, block * size, 0)

    one = jax.eval_shape(_predict, tree, jax.ShapeDtypeStruct((size, x.shape[1]), x.dtype))
    outputs = jnp.zeros((len(x), one.shape[1]), one.dtype)
    return jax.lax.fori_loop(0, -(-len(x) // size), fill, outputs)


@functools.partial(jax.jit, static_argnames="n_rows")
def _joined(blocks: list[Array], last: Array, n_rows: int) -> Array:
    return jnp.concatenate([*blocks, last[len(last) * (len(blocks) + 1) - n_rows :]])


def _take(array: Array, index: Array) -> Array:
    """Indexing without the checks for negative and stray indices, which double its cost."""
    return array.at[index.astype(jnp.uint32)].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
