"""Fit leaves through a link, by damped Newton steps taken in all leaves at once."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.trees.blocks import Blocks
from mimic_jax.trees.leaves import leaf_design, with_models
from mimic_jax.trees.linear import sweep
from mimic_jax.trees.links import SOFTMAX, Link
from mimic_jax.trees.sparse import SPARE_TERMS, Sparsity, eliminate, fewest_scores
from mimic_jax.trees.structure import Tree

STEP_SIZES = (0.0, 1.0, 0.5, 0.1)
"""Each leaf takes the one that lowers its loss most. Two competing classes need exactly 0.5."""
_MOST_NUMBERS = 2**24


def newton_blocks(
    tree: Tree,
    x: Array,
    y: Array,
    blocks: Blocks,
    link: Link,
    ridge: Array,
    steps: ArrayLike,
    sparsity: Sparsity | None = None,
) -> Tree:
    """Improve each leaf's present model. A leaf with no rows keeps it.

    With a `sparsity` that asks for anything, terms are then dropped and the rest fitted as long
    again. Inside, coefficients are [inputs, outputs, nodes].
    """
    design = leaf_design(tree, x, blocks)
    # XLA is four times as fast with rows on the last axis: [blocks, inputs or outputs, rows].
    inputs, targets = design.inputs.mT, y[blocks.rows].mT
    weights, n_inputs, n_outputs = blocks.weights, inputs.shape[1], targets.shape[1]
    outputs_at_once = n_outputs if n_outputs * inputs.size <= _MOST_NUMBERS else None
    row_losses, mean, curvature = (functools.partial(function, axis=1) for function in link)
    is_slope = (jnp.arange(n_inputs) > 0)[:, None, None]
    penalty = ridge * blocks.total(weights.sum(1))[None, None] * is_slope
    identity = jnp.eye(n_inputs, dtype=x.dtype)[..., None, None]

    def outputs_of(coefficients: Array) -> Array:
        by_block = jnp.moveaxis(coefficients, -1, 0)[blocks.group]
        return functools.reduce(
            jnp.add, (inputs[:, i, None] * by_block[:, i, :, None] for i in range(n_inputs))
        )

    def per_leaf(columns: Array) -> Array:
        sums = jnp.einsum("bjr,bir->bji", columns, inputs, precision="highest")
        return blocks.total(sums).T

    def step(coefficients: Array, active: Array) -> tuple[Array, Array, Array]:
        """Better coefficients, with the Hessians before the step and the tree's loss after it."""
        outputs = outputs_of(coefficients)
        gradient = per_leaf((mean(outputs) - targets) * weights[:, None])
        gradient += penalty * coefficients
        bends = curvature(outputs).swapaxes(0, 1) * weights[None]
        hessians = jax.lax.map(
            lambda rows: per_leaf(inputs * rows[:, None]), bends, batch_size=outputs_at_once
        )
        hessians = jnp.moveaxis(hessians, 0, 2) + penalty[None] * identity
        system = jnp.concatenate([hessians * active[None], gradient[:, None]], 1) * active[:, None]
        direction = -sweep(system, n_inputs)[:, 0]
        change = outputs_of(direction)

        def loss_after(size: Array) -> Array:
            losses = row_losses(outputs + size * change, targets) * weights
            shrinkage = penalty * (coefficients + size * direction) ** 2 / 2
            by_block = jnp.matmul(losses, jnp.ones_like(losses[0]), precision="highest")
            return blocks.total(by_block) + shrinkage.sum((0, 1))

        sizes = jnp.array(STEP_SIZES, x.dtype)
        losses = jnp.nan_to_num(jax.lax.map(loss_after, sizes), nan=jnp.inf)
        size = sizes[losses.argmin(0)][None, None]
        return (
            coefficients + jnp.where(size > 0, size * direction, 0),
            hessians,
            losses.min(0).sum(),
        )

    def thin(coefficients: Array, active: Array, hessians: Array, loss: Array) -> tuple[Array, ...]:
        assert sparsity is not None
        varies = jnp.concatenate([blocks.counts[None] > 0, design.scale.T > 0])[:, None]
        n_terms = varies[1:].sum() * (n_outputs - (link is SOFTMAX))
        # A perfect fit must still put a price on slopes that are only rounding.
        spread = (weights[..., None] * blocks.centred(targets.mT)[0] ** 2).sum()
        price = sparsity.price * (loss + 1e-6 * spread + 1e-30) / (n_terms + SPARE_TERMS)
        if link is SOFTMAX:
            mass = blocks.total((weights[:, None] * targets).sum(2)).T
            coefficients, active = fewest_scores(coefficients, mass, price)
        active &= varies
        thinned, kept = eliminate(coefficients, active, hessians, price, sparsity.max_terms)
        return jnp.where(active, thinned, coefficients), kept

    def advance(number: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        coefficients, hessians, loss = step(*carry)
        carry = coefficients, carry[1]
        if sparsity is None:
            return carry
        due = thinning & (number + 1 == steps)
        return jax.lax.cond(
            due, lambda: thin(coefficients, carry[1], hessians, loss), lambda: carry
        )

    thinning = sparsity is not None and (sparsity.price > 0) | (sparsity.max_terms < n_inputs - 1)
    shift = (tree.slopes * (design.centre - tree.centre)[:, None]).sum(-1)
    start = jnp.concatenate(
        [(tree.intercept + shift).T[None], tree.slopes.T * design.scale.T[:, None]]
    )
    carry = (start, jnp.ones(start.shape, bool))
    fitted, _ = jax.lax.fori_loop(0, jnp.where(thinning, 2, 1) * steps, advance, carry)
    return with_models(tree, design, jnp.moveaxis(fitted, -1, 0))
