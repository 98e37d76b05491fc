"""Fit leaf models by ridge regression, and record what each node has seen."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.trees.blocks import Blocks, group_rows
from mimic_jax.trees.linear import RIDGE, inverse_or_zero, solve_ridge
from mimic_jax.trees.routing import find_leaves
from mimic_jax.trees.rows import as_rows
from mimic_jax.trees.structure import Tree


class Design(NamedTuple):
    """Each leaf's rows as regression inputs: a 1, then its terms standardised within the leaf."""

    blocks: Blocks
    inputs: Array  # [blocks, rows, 1 + terms]
    centre: Array  # [nodes, terms]
    scale: Array  # [nodes, terms]; 0 for a feature that is constant in the leaf


def leaf_blocks(tree: Tree, x: Array, weights: Array) -> Blocks:
    return group_rows(find_leaves(tree, x), weights, tree.capacity, tree.max_leaves)


def leaf_design(tree: Tree, x: Array, blocks: Blocks) -> Design:
    if tree.terms.shape[1] == x.shape[1]:
        # Copying whole rows is far quicker than picking single values from all over `x`.
        values = jax.vmap(lambda rows, terms: rows[:, terms])(
            x[blocks.rows], tree.terms[blocks.group]
        )
    else:
        values = x[blocks.rows[..., None], tree.terms[blocks.group][:, None]]
    return design_of(values, blocks)


def design_of(values: Array, blocks: Blocks) -> Design:
    """From the `values` [blocks, rows, terms] of each leaf's terms."""
    offsets, centre = blocks.centred(values)
    scale = jnp.sqrt(blocks.mean(offsets**2))
    standard = offsets * inverse_or_zero(scale)[blocks.group][:, None]
    ones = jnp.ones((*standard.shape[:2], 1), standard.dtype)
    inputs = jnp.where(blocks.weights[..., None] > 0, jnp.concatenate([ones, standard], -1), 0)
    return Design(blocks, inputs, centre, scale)


def with_models(tree: Tree, design: Design, coefficients: Array) -> Tree:
    """Store `coefficients` [nodes, 1 + terms, outputs] in the leaves that have rows."""
    fitted = (design.blocks.counts > 0)[:, None]
    slopes = (coefficients[:, 1:] * inverse_or_zero(design.scale)[..., None]).swapaxes(1, 2)
    return tree._replace(
        centre=jnp.where(fitted, design.centre, tree.centre),
        slopes=jnp.where(fitted[..., None], slopes, tree.slopes),
        intercept=jnp.where(fitted, coefficients[:, 0], tree.intercept),
    )


def ridge_leaves(
    tree: Tree,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    ridge: ArrayLike = RIDGE,
) -> Tree:
    """Refit every leaf to its rows by weighted least squares. A leaf with none keeps its model.

    `ridge` penalises the squared slopes of standardised features, per unit of row weight.
    """
    return _ridge_leaves(tree, *as_rows(x, y, weights), ridge)


@jax.jit
def _ridge_leaves(tree: Tree, x: Array, y: Array, weights: Array, ridge: Array) -> Tree:
    return fit_blocks(tree, x, y, leaf_blocks(tree, x, weights), ridge)


def fit_blocks(tree: Tree, x: Array, y: Array, blocks: Blocks, ridge: Array) -> Tree:
    design = leaf_design(tree, x, blocks)
    targets, mean = blocks.centred(y[blocks.rows])
    products = jnp.einsum(
        "bri,brj->bij",
        design.inputs * blocks.weights[..., None],
        jnp.concatenate([design.inputs, targets], -1),
        precision="highest",
    )
    solved = solve_ridge(jnp.moveaxis(blocks.total(products), 0, -1), ridge)
    return with_models(tree, design, jnp.moveaxis(solved, -1, 0).at[:, 0].add(mean))


def record_rows(tree: Tree, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Tree:
    """Set every node's visits, target variance and feature ranges from these rows."""
    return _record_rows(tree, *as_rows(x, y, weights))


@jax.jit
def _record_rows(tree: Tree, x: Array, y: Array, weights: Array) -> Tree:
    return record_blocks(tree, x, y, leaf_blocks(tree, x, weights))


def record_blocks(tree: Tree, x: Array, y: Array, blocks: Blocks) -> Tree:
    offsets, mean = blocks.centred(y[blocks.rows])
    at_leaves = _Seen(
        blocks.counts,
        blocks.total(blocks.weights.sum(1))[:, None],
        mean,
        blocks.mean(offsets**2),
        *blocks.extremes(x[blocks.rows]),
    )

    def pass_up(_: Array, seen: _Seen) -> _Seen:
        left, right = (_Seen(*(field[side] for field in seen)) for side in tree.children.T)
        at_inner = functools.partial(jax.vmap(jnp.where), tree.is_inner)
        return jax.tree.map(at_inner, _pooled(left, right), seen)

    seen = jax.lax.fori_loop(0, tree.depth.max(), pass_up, at_leaves)
    visited = seen.visits[:, None] > 0
    return tree._replace(
        visits=seen.visits,
        variance=seen.variance.sum(-1),
        low=jnp.where(visited, seen.low, 0),
        high=jnp.where(visited, seen.high, 0),
    )


class _Seen(NamedTuple):
    visits: Array
    weight: Array
    mean: Array
    variance: Array
    low: Array
    high: Array


def _pooled(left: _Seen, right: _Seen) -> _Seen:
    weight = left.weight + right.weight
    share, gap = right.weight * inverse_or_zero(weight), right.mean - left.mean
    return _Seen(
        left.visits + right.visits,
        weight,
        left.mean + share * gap,
        (1 - share) * (left.variance + share * gap**2) + share * right.variance,
        jnp.minimum(left.low, right.low),
        jnp.maximum(left.high, right.high),
    )
