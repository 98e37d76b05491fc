"""Drop the terms of linear models that do not earn their place."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.trees.linear import inverse_or_zero, sweep

# Keeps the inverse sound in float32, and lets either of two collinear terms stand in for the other.
_DAMPING = 1e-4
_NEVER = -10.0
SPARE_TERMS = 200
"""Added to a tree's terms when its loss is shared among them, or a small tree would keep few."""


class Sparsity(NamedTuple):
    price: float | Array = 0.0
    """A term stays if it lowers the loss by this many times the tree's loss per term."""
    max_terms: int | Array = 2**30
    """The most terms in one output of one leaf."""


def eliminate(
    coefficients: Array, active: Array, hessians: Array, price: Array, max_terms: ArrayLike
) -> tuple[Array, Array]:
    """Backward elimination on a quadratic loss, for many models at once.

    `coefficients` and `active` are [inputs, ...] with the intercept first, which stays, and
    `hessians` [inputs, inputs, ...]. Each step drops the term whose loss the others best make up
    for, as in Hassibi and Stork's Optimal Brain Surgeon.
    """
    n_inputs = len(coefficients)
    identity = jnp.expand_dims(jnp.eye(n_inputs, dtype=hessians.dtype), range(2, hessians.ndim))
    hessians = jnp.where(active[:, None] & active[None], hessians * (1 + _DAMPING * identity), 0)
    inverse = sweep(jnp.concatenate([hessians, identity + 0 * hessians], 1), n_inputs)
    diagonal = jnp.arange(n_inputs)
    index = jnp.expand_dims(diagonal, range(1, active.ndim))

    def drop_one(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        values, active, inverse = carry
        stiffness = inverse_or_zero(inverse[diagonal, diagonal])
        droppable = active & (index > 0)
        worth = jnp.where(droppable, values**2 * stiffness / 2, jnp.inf)
        due = (worth.min(0) < price) | (droppable.sum(0) > max_terms)
        least = worth.argmin(0)[None]
        dropped = (index == least) & due[None]
        column = jnp.take_along_axis(inverse, least[None], 1)[:, 0]
        pull = column * (stiffness * dropped).sum(0)[None]
        active &= ~dropped
        values = jnp.where(active, values - pull * (values * dropped).sum(0)[None], 0)
        return values, active, inverse - pull[:, None] * column[None]

    return jax.lax.fori_loop(1, n_inputs, drop_one, (coefficients, active, inverse))[:2]


def fewest_scores(coefficients: Array, mass: Array, least: Array) -> tuple[Array, Array]:
    """The same choices from fewer numbers, and which of those numbers are left to fit.

    Only differences between scores matter, so a leaf's commonest action scores 0, and one whose
    rows weigh at most `least` is never taken. `coefficients` is [inputs, actions, nodes], and
    `mass` [actions, nodes].
    """
    commonest = (jnp.arange(len(mass))[:, None] == mass.argmax(0)[None])[None]
    relative = coefficients - (coefficients * commonest).sum(1, keepdims=True)
    never = (mass[None] <= least) & ~commonest
    constant = jnp.zeros_like(coefficients).at[0].set(_NEVER)
    free = jnp.broadcast_to(~(commonest | never), coefficients.shape)
    return jnp.where(never, constant, relative), free
