"""Grow a tree best first: always split the leaf that has most to gain."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.errors import MimicError
from mimic_jax.hardware import in_turns, on_accelerator
from mimic_jax.trees import histograms
from mimic_jax.trees.binned import binned_variance
from mimic_jax.trees.edit import empty
from mimic_jax.trees.examine import (
    MAX_FEATURES,
    NEWTON_STEPS,
    Cut,
    Examiner,
    Limits,
    Recipe,
    Samples,
)
from mimic_jax.trees.leaves import fit_blocks, leaf_blocks, record_blocks
from mimic_jax.trees.linear import RIDGE
from mimic_jax.trees.links import IDENTITY, Link
from mimic_jax.trees.newton import newton_blocks
from mimic_jax.trees.partition import Partition, divide, whole
from mimic_jax.trees.rows import as_rows
from mimic_jax.trees.sparse import Sparsity
from mimic_jax.trees.splits import SplitScore, first_best, linear_fit
from mimic_jax.trees.structure import MAX_DEPTH, Tree

MAX_LEAVES = 4096


class _Growth(NamedTuple):
    tree: Tree
    parts: Partition
    n_scored: Array
    cuts: Cut  # [nodes]: each leaf's best split
    memory: Any


def fit(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    max_leaves: Any = 16,
    leaves: Literal["linear", "constant"] = "linear",
    min_rows: ArrayLike | None = None,
    max_err: ArrayLike = 0.0,
    ridge: ArrayLike = RIDGE,
    link: Link | None = None,
    sparsity: Sparsity | None = None,
    oblique: bool = False,
    split_features: Sequence[int] | None = None,
    leaf_features: Sequence[int] | None = None,
    split_score: SplitScore | None = None,
    split_rows: int | None = None,
    capacity: int | None = None,
) -> Tree:
    """Fit a tree to `x` [rows, features] and `y` [rows] or [rows, outputs].

    Args:
        weights: One a row. A row of weight 0 is padding.
        max_leaves: Growth also stops when no split gains anything.
        min_rows: The fewest rows in a leaf. By default 1 in constant leaves, and 3 for each
            coefficient of an output in linear ones.
        max_err: Prepruning: a leaf whose mean squared error is below this is not split.
        ridge: The penalty on squared standardised slopes, per unit of row weight.
        link: Fit `link.mean(outputs)` to `y`, in place of the outputs themselves.
        sparsity: Which terms the leaves drop. By default none.
        oblique: Let a split test two features, where that gains a tenth more.
        split_features, leaf_features: The columns that splits and leaves may use. By default all.
        split_score: By default `linear_fit` or `binned_variance`, to suit the leaves. On a CPU,
            plain constant leaves use histograms of all rows, unless this or `split_rows` is given.
        split_rows: A node's split and, if it is split, its model come from at most this many of
            its rows, evenly spaced: by default 4,096, and twice that for constant leaves. Leaves
            are fitted to all of theirs.
        capacity: The most leaves that the arrays can hold. Given this, `max_leaves` may be
            traced, and changing it does not recompile.
    """
    if leaves not in ("linear", "constant"):
        raise MimicError(f"leaves must be 'linear' or 'constant', not {leaves!r}.")
    xs, ys, ws = as_rows(x, y, weights)
    terms = () if leaves == "constant" else _columns("leaf_features", leaf_features, xs)
    recipe = Recipe(
        _capacity(max_leaves, capacity),
        split_score or (linear_fit if terms else binned_variance),
        link,
        min(split_rows or (4096 if terms else 8192), len(xs)),
        _columns("split_features", split_features, xs),
        terms,
        oblique,
    )
    plain = not (terms or link or oblique or split_score or split_rows or on_accelerator())
    if plain and histograms.can_hold(
        len(xs), len(recipe.split_features), ys.shape[1], recipe.capacity
    ):
        recipe = recipe._replace(score=None)
    if min_rows is None:
        min_rows = 3 * (1 + min(len(terms), MAX_FEATURES)) if terms else 1
    tree = _grow(xs, ys, ws, Limits(max_leaves, min_rows, max_err, ridge), recipe)
    return _refit(tree, xs, ys, ws, ridge, link, 2, sparsity)


def refit(
    tree: Tree,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    ridge: ArrayLike = RIDGE,
    link: Link | None = None,
    sparsity: Sparsity | None = None,
    steps: ArrayLike = NEWTON_STEPS,
) -> Tree:
    """Keep the splits, fit the leaves to these rows as `fit` does, and record what they saw.

    With a link or sparsity, each leaf takes `steps` Newton steps from its present model.
    """
    return _refit(tree, *as_rows(x, y, weights), ridge, link, steps, sparsity)


def _capacity(max_leaves: Any, capacity: int | None) -> int:
    if isinstance(max_leaves, jax.core.Tracer):
        if capacity is None:
            raise MimicError("A traced max_leaves needs a static capacity to size the arrays.")
        return capacity
    limit = MAX_LEAVES if capacity is None else min(capacity, MAX_LEAVES)
    if not 1 <= max_leaves <= limit:
        raise MimicError(f"max_leaves must be from 1 to {limit}, not {max_leaves}.")
    return capacity or int(max_leaves)


def _columns(name: str, chosen: Sequence[int] | None, x: Array) -> tuple[int, ...]:
    every = range(x.shape[1])
    if chosen is not None and not (len(chosen) and set(chosen) <= set(every)):
        raise MimicError(f"{name} must hold columns from 0 to {every[-1]}, not {chosen}.")
    return tuple(every if chosen is None else sorted(map(int, set(chosen))))


@functools.partial(jax.jit, static_argnames="link")
def _refit(
    tree: Tree,
    x: Array,
    y: Array,
    weights: Array,
    ridge: Array,
    link: Link | None,
    steps: Array,
    sparsity: Sparsity | None,
) -> Tree:
    blocks = leaf_blocks(tree, x, weights)
    if link is None:
        tree = fit_blocks(tree, x, y, blocks, ridge)
    if link or sparsity:
        tree = newton_blocks(tree, x, y, blocks, link or IDENTITY, ridge, steps, sparsity)
    return record_blocks(tree, x, y, blocks)


@functools.partial(jax.jit, static_argnames="recipe")
def _grow(x: Array, y: Array, weights: Array, limits: Limits, recipe: Recipe) -> Tree:
    grow = functools.partial(_grow_one, recipe=recipe)
    # On a CPU, trees grown in step would only wait for each other, and copy more.
    return (grow if on_accelerator() else in_turns(grow))(x, y, weights, limits)


def _grow_one(x: Array, y: Array, weights: Array, limits: Limits, recipe: Recipe) -> Tree:
    examiner: Examiner = (
        Samples(x, y, weights, limits, recipe)
        if recipe.score
        else histograms.Histograms(x, y, weights, limits, recipe.split_features)
    )

    def score_next(growth: _Growth) -> _Growth:
        tree, parts, node, cuts, memory = growth
        model, cut, memory = examiner.examine(memory, parts, node)
        cut = cut._replace(gain=jnp.where(tree.depth[node] < MAX_DEPTH, cut.gain, 0))
        cuts = Cut(*(old.at[node].set(new) for old, new in zip(cuts, cut, strict=True)))
        models = {name: getattr(tree, name).at[node].set(new) for name, new in model.items()}
        return _Growth(tree._replace(**models), parts, node + 1, cuts, memory)

    def is_due(growth: _Growth) -> Array:
        has_room = growth.tree.n_leaves < jnp.minimum(limits.max_leaves, recipe.capacity)
        return (growth.n_scored == growth.tree.n_nodes) & (growth.cuts.gain.max() > 0) & has_room

    def advance(growth: _Growth) -> _Growth:
        if recipe.capacity == 1:
            return score_next(growth)
        # At most one turn. XLA would copy the rows' order into and out of a cond.
        split = functools.partial(_split_best, examiner=examiner, weights=weights)
        return jax.lax.while_loop(is_due, split, score_next(growth))

    tree = empty(recipe.capacity, x.shape[1], y.shape[1], recipe.n_terms, x.dtype)
    no_cuts = Cut(tree.threshold, tree.feature, tree.threshold, tree.second_feature, tree.slant)
    parts = whole(weights, tree.capacity)
    start = _Growth(tree, parts, jnp.int32(0), no_cuts, examiner.start(tree.capacity))
    return jax.lax.while_loop(lambda g: g.n_scored < g.tree.n_nodes, advance, start).tree


def _split_best(growth: _Growth, examiner: Examiner, weights: Array) -> _Growth:
    """Unlike `edit.split`, this touches three nodes, and leaves the children without models."""
    tree, parts, n_scored, cuts, memory = growth
    node = first_best(cuts.gain).astype(jnp.int32)
    cut = Cut(*(field[node] for field in cuts))
    children = tree.n_nodes + jnp.arange(2, dtype=jnp.int32)
    tree = tree._replace(
        n_nodes=tree.n_nodes + 2,
        parent=tree.parent.at[children].set(node),
        children=tree.children.at[node].set(children),
        depth=tree.depth.at[children].set(tree.depth[node] + 1),
        **{name: getattr(tree, name).at[node].set(getattr(cut, name)) for name in Cut._fields[1:]},
    )
    parts = divide(parts, node, children, examiner.goes_left(cut), weights)
    memory = examiner.after_split(memory, parts, node, children)
    return _Growth(tree, parts, n_scored, cuts._replace(gain=cuts.gain.at[node].set(0)), memory)
