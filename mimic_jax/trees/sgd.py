"""Fit every leaf's linear model by minibatch stochastic gradient descent.

A step on squared error is an affine map of the weights. So an epoch is the composition of its
minibatches' maps and E epochs are its E-th power, which takes log E products in place of E passes
over the rows. A map is held as [inputs, inputs + outputs, ...], meaning w -> w + D w + b for the
columns [D, b]; leaving the identity out keeps the digits of small steps.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.errors import MimicError
from mimic_jax.hardware import on_accelerator
from mimic_jax.trees.blocks import group_rows
from mimic_jax.trees.leaves import design_of
from mimic_jax.trees.linear import inverse_or_zero
from mimic_jax.trees.routing import find_leaves, linear, term_values
from mimic_jax.trees.rows import as_rows
from mimic_jax.trees.segments import (
    group_counts,
    group_sums,
    order_by_group,
    owners_of,
    running_count,
    scan_groups,
)
from mimic_jax.trees.structure import Tree

MAX_TERMS = 64
"""Composing maps takes time cubic in a leaf's terms."""

_MINIBATCHES_AT_ONCE, _FEW_TERMS = 128, 4
# A fit has diverged when its error is this many times those of its start and of predicting 0.
_DIVERGED = 10


class SGDInfo(NamedTuple):
    """One entry a node."""

    error: Array
    """The weighted mean squared error of the model returned; 0 where there are no rows."""
    diverged: Array
    """These leaves kept the model they had."""


def sgd_leaves(
    tree: Tree,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    learning_rate: ArrayLike = 0.05,
    epochs: ArrayLike = 100,
    minibatch_size: int = 32,
    standardise: bool = True,
) -> tuple[Tree, SGDInfo]:
    """Train each leaf on its rows, from its present model. A leaf with none keeps its model.

    Every epoch takes a leaf's rows in the order given, so shuffle them first. A step follows the
    gradient of half the minibatch's weighted mean squared error.

    With `standardise`, features are scaled within each leaf and a step is shortened where it could
    overshoot, so no fit diverges. Without, steps are taken in raw units, as in the LMUT paper.
    """
    if minibatch_size < 1:
        raise MimicError(f"minibatch_size must be at least 1, not {minibatch_size}.")
    rows = as_rows(x, y, weights)
    return _sgd_leaves(tree, *rows, learning_rate, epochs, minibatch_size, standardise)


@functools.partial(jax.jit, static_argnums=(6, 7))
def _sgd_leaves(
    tree: Tree,
    x: Array,
    y: Array,
    weights: Array,
    rate: Array,
    epochs: Array,
    size: int,
    scale: bool,
) -> tuple[Tree, SGDInfo]:
    leaf = find_leaves(tree, x)
    values = term_values(tree, leaf, x)
    return sgd_groups(tree, values, y, weights, leaf, rate, epochs, size, scale)


def sgd_groups(
    tree: Tree,
    values: Array,
    y: Array,
    weights: Array,
    leaf: Array,
    learning_rate: ArrayLike,
    epochs: ArrayLike,
    minibatch_size: int,
    standardise: bool,
) -> tuple[Tree, SGDInfo]:
    """As `sgd_leaves`, for rows whose leaves, and the `values` of their terms, are known."""
    if (n_terms := tree.terms.shape[1]) > MAX_TERMS:
        raise MimicError(f"SGD fits leaves of at most {MAX_TERMS} terms, not {n_terms}.")
    if tree.intercept.shape[1] != y.shape[1]:
        raise MimicError(f"The tree has {tree.intercept.shape[1]} outputs, but y has {y.shape[1]}.")
    # Learning a change from 0 on the residuals takes the same steps, and loses fewer digits.
    residuals = y - linear(tree.intercept, tree.slopes, leaf, values - tree.centre[leaf])
    centre, unit = jnp.zeros_like(tree.centre), jnp.ones_like(tree.centre)
    if standardise:
        blocks = group_rows(leaf, weights, tree.capacity, tree.max_leaves)
        design = design_of(values[blocks.rows], blocks)
        centre, unit = design.centre, inverse_or_zero(design.scale)
        values = (values - centre[leaf]) * unit[leaf]

    group = jnp.where(weights > 0, leaf, tree.capacity)
    rows = jnp.concatenate([weights[:, None], values, residuals], 1)
    change = _train(rows, group, tree, learning_rate, epochs, minibatch_size, standardise)
    at_centre = linear(tree.intercept, tree.slopes, jnp.arange(tree.capacity), centre - tree.centre)
    trained = tree._replace(
        centre=centre,
        slopes=tree.slopes + change[..., 1:] * unit[:, None],
        intercept=at_centre + change[..., 0],
    )

    remaining = residuals - linear(change[..., 0], change[..., 1:], leaf, values)
    before, after, of_zero = (
        mean_squares(errors, weights, leaf, tree.capacity) for errors in (residuals, remaining, y)
    )
    diverged = ~(after <= _DIVERGED * jnp.maximum(before, of_zero))
    keep = diverged | jnp.ones(tree.capacity, bool).at[group].set(False, mode="drop")
    models = {
        name: jax.vmap(jnp.where)(keep, getattr(tree, name), getattr(trained, name))
        for name in ("centre", "slopes", "intercept")
    }
    return tree._replace(**models), SGDInfo(jnp.where(diverged, before, after), diverged)


def mean_squares(errors: Array, weights: Array, group: Array, n_groups: int) -> Array:
    """Each group's weighted mean of `errors` [rows, outputs] squared; 0 for an empty group."""
    squares = jnp.where(weights > 0, weights * (errors**2).mean(-1), 0)
    total = group_sums(weights, group, n_groups)
    return group_sums(squares, group, n_groups) * inverse_or_zero(total)


def _train(
    rows: Array, group: Array, tree: Tree, rate: ArrayLike, epochs: ArrayLike, size: int, safe: bool
) -> Array:
    """Weights [nodes, outputs, 1 + terms] from `rows` of a weight, the terms and the targets.

    All leaves' minibatches stand in one line, and are taken a fixed number at a time until they
    run out, so the work follows the rows and leaves in use, not the capacity.
    """
    n_nodes, n_outputs, n_terms = tree.slopes.shape
    order = order_by_group(group, n_nodes)
    counts = group_counts(group, n_nodes)
    n_steps = -(-counts // size)
    step_ends, row_ends = running_count(n_steps), running_count(counts)
    lane = jnp.arange(_MINIBATCHES_AT_ONCE * (2 if n_terms <= _FEW_TERMS else 1), dtype=jnp.int32)
    owners = owners_of(step_ends, len(rows) // size + tree.max_leaves + len(lane))

    def take_steps(chunk: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        unfinished, learnt = carry
        step = chunk * len(lane) + lane
        node = owners[step]
        nth = jnp.where(step < step_ends[node], step - (step_ends - n_steps)[node], n_steps[node])
        place = ((row_ends - counts)[node] + nth * size)[None] + jnp.arange(size)[:, None]
        real = (place < row_ends[node][None])[None]
        minibatches = jnp.where(real, jnp.moveaxis(rows[order[place]], -1, 0), 0)
        maps = _step_maps(minibatches, n_terms, rate, safe)

        # The first leaf here may have begun in the chunk before.
        resumed = ((lane == 0) & (nth > 0))[None, None]
        maps = jnp.where(resumed, _compose(unfinished, maps), maps)
        maps = scan_groups(_compose, maps, jnp.minimum(nth, lane))
        finished = jnp.where(nth == n_steps[node] - 1, node, n_nodes)
        return maps[..., -1:], learnt.at[finished].set(_repeat(maps, epochs).T, mode="drop")

    start = (
        jnp.zeros((1 + n_terms, 1 + n_terms + n_outputs, 1), rows.dtype),
        jnp.zeros((n_nodes, n_outputs, 1 + n_terms), rows.dtype),
    )
    return jax.lax.fori_loop(0, -(-step_ends[-1] // len(lane)), take_steps, start)[1]


def _step_maps(minibatches: Array, n_terms: int, rate: ArrayLike, safe: bool) -> Array:
    """The map of each of `minibatches` [weight + terms + targets, rows, minibatches]."""
    weights, values, targets = jnp.split(minibatches, [1, 1 + n_terms])
    inputs = jnp.concatenate([jnp.ones_like(weights), values])
    weighted = inputs * weights * inverse_or_zero(weights.sum(1, keepdims=True))
    if safe:
        # The trace bounds the greatest curvature, so this rate cannot overshoot.
        rate = jnp.minimum(rate, inverse_or_zero((weighted * inputs).sum((0, 1))))[None, None]
    columns = jnp.concatenate([-inputs, targets])
    if on_accelerator():
        return (weighted[:, None] * columns[None]).sum(2) * rate

    def add_row(total: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
        return total + row[0][:, None] * row[1][None], None

    nothing = jnp.zeros((len(inputs), len(columns), inputs.shape[-1]), inputs.dtype)
    by_row = weighted.swapaxes(0, 1), columns.swapaxes(0, 1)
    return jax.lax.scan(add_row, nothing, by_row, unroll=4)[0] * rate


def _compose(first: Array, then: Array) -> Array:
    """`first` is a map, or weights [inputs, outputs, ...] for `then` to move."""
    # Written out, this fuses into one vectorised loop; XLA's batched matmul is ten times slower.
    moved = sum(then[:, i, None] * first[None, i] for i in range(len(first)))
    return first + then[:, -first.shape[1] :] + moved


def _repeat(maps: Array, times: ArrayLike) -> Array:
    """Where applying each map so many times takes the weights 0."""

    def square(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        left, power, weights = carry
        weights = jnp.where(left % 2 == 1, _compose(weights, power), weights)
        return left // 2, _compose(power, power), weights

    start = (jnp.asarray(times, jnp.int32), maps, jnp.zeros_like(maps[:, len(maps) :]))
    return jax.lax.while_loop(lambda carry: carry[0] > 0, square, start)[2]
