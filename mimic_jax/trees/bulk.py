"""Predict any number of rows. A CPU takes many a block at a time, while they stay in its cache."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.hardware import on_accelerator
from mimic_jax.trees.routing import check_rows, find_leaves, predict_at, predict_few, tested
from mimic_jax.trees.structure import Tree

_BLOCK_NUMBERS, _LEAST_BLOCK, _TILE, _ALIGNMENT = 2**20, 4096, 256, 64
_SIFTED_LEAVES, _SIFTED_FEATURES, _SPLITS_AT_ONCE = 256, 64, 8


def predict(tree: Tree, x: Array) -> Array:
    """Outputs [rows, outputs] for `x` [rows, features]."""
    check_rows(tree, x)
    size = max(_BLOCK_NUMBERS // x.shape[1] // _TILE * _TILE, _LEAST_BLOCK)
    if on_accelerator() or len(x) <= size:
        return predict_few(tree, x)
    # Under `jit`, even a result from constants alone is traced.
    traced = (jax.device_put(0), x, *tree)
    if any(isinstance(array, jax.core.Tracer) for array in traced):
        return _by_blocks(tree, x, size)
    return _by_host_blocks(tree, np.asarray(x), size)


@jax.jit
def _block(tree: Tree, x: Array) -> Array:
    return predict_at(tree, _leaves(tree, x), x)


@jax.jit
def _leaves(tree: Tree, x: Array) -> Array:
    if x.shape[1] > _SIFTED_FEATURES:
        return find_leaves(tree, x)
    routes = [functools.partial(_sift, slanted=slanted) for slanted in (False, True)]
    route = jnp.where(tree.n_leaves > _SIFTED_LEAVES, 2, tree.slant.any())
    return jax.lax.switch(route, [*routes, find_leaves], tree, x)


def _sift(tree: Tree, x: Array, slanted: bool) -> Array:
    """Put every row to every split, parents first. That needs no gathers, so it vectorises."""
    # Turning a tile at a time reads `x` once, and not once for each feature.
    tiles = x.reshape(-1, _TILE, x.shape[1]).swapaxes(1, 2).reshape(len(x) // _TILE, -1)
    spare = tree.capacity - 1  # The pool's last node is never split.
    nodes = jnp.flatnonzero(tree.is_inner, size=_SIFTED_LEAVES, fill_value=spare)
    fields = tree.feature, tree.slant, tree.second_feature, tree.threshold, *tree.children.T
    splits = [nodes, *(field[nodes] for field in fields)]

    def column(feature: Array) -> Array:
        return jax.lax.dynamic_slice_in_dim(tiles, feature.astype(jnp.uint32) * _TILE, _TILE, 1)

    def put(turn: Array, at: Array) -> Array:
        first = turn * _SPLITS_AT_ONCE
        some = (jax.lax.dynamic_slice_in_dim(field, first, _SPLITS_AT_ONCE) for field in splits)
        for node, feature, slant, second, threshold, left, right in zip(*some, strict=True):
            value = tested(column(feature), slant, column(second)) if slanted else column(feature)
            at = jnp.where(at == node, jnp.where(value <= threshold, left, right), at)
        return at

    turns = -(-(tree.n_leaves - 1) // _SPLITS_AT_ONCE)
    return jax.lax.fori_loop(0, turns, put, jnp.zeros((len(tiles), _TILE), jnp.int32)).ravel()


@functools.partial(jax.jit, static_argnames="size")
def _by_blocks(tree: Tree, x: Array, size: int) -> Array:
    def fill(block: Array, outputs: Array) -> Array:
        # Both slices slide back to fit, so the last block overlaps the one before.
        part = _block(tree, jax.lax.dynamic_slice_in_dim(x, block * size, size))
        return jax.lax.dynamic_update_slice_in_dim(outputs, part, block * size, 0)

    outputs = jnp.zeros_like(jax.eval_shape(predict_few, tree, x))
    return jax.lax.fori_loop(0, -(-len(x) // size), fill, outputs)


def _by_host_blocks(tree: Tree, x: np.ndarray, size: int) -> Array:
    """Filling XLA's fresh memory takes longer than predicting, as only NumPy asks for huge pages.

    So rows and outputs stay in NumPy's, which JAX shares without a copy where it is aligned.
    """
    aligned = min(range(_ALIGNMENT), key=lambda row: x[row:].ctypes.data % _ALIGNMENT)
    starts = sorted({0, *range(aligned, len(x) - size, size), len(x) - size})
    linear, like = tree.terms.shape[1] > 0, _block.eval_shape(tree, x[:size])
    blocks = (jax.device_put(x[start : start + size]) for start in starts)
    parts = [(_block if linear else _leaves)(tree, block) for block in blocks]
    memory = np.empty(len(x) * like.shape[1] * like.dtype.itemsize + _ALIGNMENT, np.uint8)
    memory = memory[-memory.ctypes.data % _ALIGNMENT :][: len(memory) - _ALIGNMENT]
    outputs = memory.view(like.dtype).reshape(len(x), -1)
    constants = np.asarray(tree.intercept, like.dtype)
    for start, part in zip(starts, parts, strict=True):
        if linear:
            outputs[start : start + size] = part
        else:
            constants.take(part, 0, outputs[start:][:size], "clip")
    return jax.device_put(outputs)
