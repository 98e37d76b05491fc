"""Predict any number of rows. A CPU takes many a block at a time, while they stay in its cache."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.hardware import on_accelerator
from mimic_jax.trees.routing import check_rows, find_leaves, predict_at, predict_few, tested
from mimic_jax.trees.structure import Tree

_BLOCK_NUMBERS, _LEAST_BLOCK = 2**19, 4096
_SIFTED_LEAVES, _SIFTED_FEATURES, _SPLITS_AT_ONCE = 256, 64, 8


def predict(tree: Tree, x: Array) -> Array:
    """Outputs [rows, outputs] for `x` [rows, features]."""
    check_rows(tree, x)
    size = max(_BLOCK_NUMBERS // x.shape[1], _LEAST_BLOCK)
    if on_accelerator() or len(x) <= size:
        return predict_few(tree, x)
    if not isinstance(x, np.ndarray):
        return _by_blocks(tree, x, size)
    # Copying all rows to fresh memory would take longer than predicting them.
    blocks = [_block(tree, x[start : start + size]) for start in range(0, len(x) - size, size)]
    return _joined(blocks, _block(tree, x[-size:]), len(x))


@jax.jit
def _block(tree: Tree, x: Array) -> Array:
    if x.shape[1] > _SIFTED_FEATURES:
        return predict_few(tree, x)
    leaves = jax.lax.cond(tree.n_leaves <= _SIFTED_LEAVES, _sift, find_leaves, tree, x)
    return predict_at(tree, leaves, x)


def _sift(tree: Tree, x: Array) -> Array:
    """Put every row to every split, parents first. That needs no gathers, so it vectorises."""
    columns, spare = x.T, tree.capacity - 1  # The pool's last node is never split.
    splits = jnp.flatnonzero(tree.is_inner, size=_SIFTED_LEAVES, fill_value=spare)

    def put(turn: Array, at: Array) -> Array:
        for number in range(_SPLITS_AT_ONCE):
            node = splits[turn * _SPLITS_AT_ONCE + number]
            first, second = columns[tree.feature[node]], columns[tree.second_feature[node]]
            goes_left = tested(first, tree.slant[node], second) <= tree.threshold[node]
            left, right = tree.children[node]
            at = jnp.where(at == node, jnp.where(goes_left, left, right), at)
        return at

    turns = -(-(tree.n_leaves - 1) // _SPLITS_AT_ONCE)
    return jax.lax.fori_loop(0, turns, put, jnp.zeros(len(x), jnp.int32))


@functools.partial(jax.jit, static_argnames="size")
def _by_blocks(tree: Tree, x: Array, size: int) -> Array:
    def fill(block: Array, outputs: Array) -> Array:
        # Both slices slide back to fit, so the last block overlaps the one before.
        part = _block(tree, jax.lax.dynamic_slice_in_dim(x, block * size, size))
        return jax.lax.dynamic_update_slice_in_dim(outputs, part, block * size, 0)

    outputs = jnp.zeros_like(jax.eval_shape(predict_few, tree, x))
    return jax.lax.fori_loop(0, -(-len(x) // size), fill, outputs)


@functools.partial(jax.jit, static_argnames="n_rows")
def _joined(blocks: list[Array], last: Array, n_rows: int) -> Array:
    return jnp.concatenate([*blocks, last[len(last) * (len(blocks) + 1) - n_rows :]])
