"""Evaluate trees in float32 NumPy, as JAX does on a CPU. Imports no JAX.

Observations are [rows, features]. They are rounded to float32, and subnormal numbers count as 0.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mimic_jax.spaces import DISCRETE_HEADS, Head, Spaces
from mimic_jax.trees.structure import Tree

SMALLEST = float(np.finfo(np.float32).tiny)
LARGEST = float(np.finfo(np.float32).max)


@np.errstate(over="ignore")
def as_float32(values: ArrayLike) -> np.ndarray:
    """The numbers as a tree sees them."""
    rounded = np.asarray(values, np.float32)
    return np.where(np.abs(rounded) < SMALLEST, np.float32(0), rounded)


def without_subnormals(tree: Tree) -> Tree:
    fields = ("slant", "threshold", "centre", "slopes", "intercept")
    return tree._replace(**{name: as_float32(getattr(tree, name)) for name in fields})


@np.errstate(over="ignore", invalid="ignore")
def find_leaves(tree: Tree, observations: ArrayLike) -> np.ndarray:
    """The leaf of one tree that each row reaches. NaN goes right."""
    x, slants, thresholds = map(as_float32, (observations, tree.slant, tree.threshold))
    rows, nodes = np.arange(len(x)), np.zeros(len(x), np.int32)
    for _ in range(tree.depth.max()):
        slant, value = slants[nodes], x[rows, tree.feature[nodes]]
        value = np.where(slant == 0, value, value + slant * x[rows, tree.second_feature[nodes]])
        nodes = tree.children[nodes, np.where(as_float32(value) <= thresholds[nodes], 0, 1)]
    return nodes


@np.errstate(over="ignore", invalid="ignore")
def predict_at(tree: Tree, nodes: np.ndarray, observations: ArrayLike) -> np.ndarray:
    """Each row's outputs under the model of its given node."""
    x = as_float32(observations)
    offsets = np.take_along_axis(x, tree.terms[nodes], axis=1) - tree.centre[nodes]
    products = as_float32(tree.slopes[nodes]) * offsets[:, None, :]
    return as_float32(tree.intercept[nodes] + products.sum(-1))


def outputs(trees: Tree, observations: ArrayLike) -> np.ndarray:
    """The outputs of stacked trees side by side, [rows, actions]."""
    each = (Tree(*fields) for fields in zip(*trees, strict=True))
    return np.hstack([predict_at(t, find_leaves(t, observations), observations) for t in each])


def apply_head(values: np.ndarray, head: Head, spaces: Spaces) -> np.ndarray:
    """The actions for outputs [..., actions]. Outputs that are not finite give -1 or NaN."""
    return head_function(head, spaces)(values)


def head_function(head: Head, spaces: Spaces) -> Callable[[np.ndarray], np.ndarray]:
    if head in DISCRETE_HEADS:
        return _highest
    bounds = as_float32(spaces.action_low), as_float32(spaces.action_high)
    return functools.partial(_bounded, head == "tanh", *bounds)


def _highest(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values).all(-1), values.argmax(-1), -1)


def _bounded(squash: bool, low: np.ndarray, high: np.ndarray, values: np.ndarray) -> np.ndarray:
    actions = (high + low) / 2 + (high - low) / 2 * np.tanh(values) if squash else values
    return np.where(np.isfinite(values), np.minimum(np.maximum(actions, low), high), np.nan)


def act(trees: Tree, head: Head, spaces: Spaces, observations: ArrayLike) -> np.ndarray:
    """A student's action for each row: -1 or NaN where the row is not finite."""
    x = as_float32(observations)
    values = np.where(np.isfinite(x).all(1, keepdims=True), outputs(trees, x), np.nan)
    return apply_head(values, head, spaces)
