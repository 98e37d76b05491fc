"""Small linear algebra on sums of products, batched along the last axis."""

import math

import jax
import jax.numpy as jnp
from jax import Array

RIDGE = 1e-6
"""The default penalty on squared standardised slopes, per unit of row weight."""


def sweep(products: Array, n_inputs: int) -> Array:
    """Regress the later columns of `products` [inputs, inputs + outputs, ...] on the inputs.

    Gives the coefficients [inputs, outputs, ...] by Gauss-Jordan elimination. An input that
    earlier ones already explain to within rounding gets the coefficient 0, so constant,
    duplicated and collinear features are harmless.
    """
    batch, index = products.shape[2:], jnp.arange(n_inputs)
    # One long last axis vectorises three times better than several short ones.
    products = products.reshape(*products.shape[:2], math.prod(batch))
    floor = 100 * jnp.finfo(products.dtype).eps * products[index, index]
    is_row = index[:, None, None]

    def eliminate(i: Array, matrix: Array) -> Array:
        pivot = matrix[i, i]
        usable = pivot > floor[i]
        row = matrix[i] * jnp.where(usable, 1 / jnp.where(usable, pivot, 1), 0)[None]
        return jnp.where(is_row == i, row[None], matrix - matrix[:, i][:, None] * row[None])

    solved = jax.lax.fori_loop(0, n_inputs, eliminate, products)[:, n_inputs:]
    return solved.reshape(*solved.shape[:2], *batch)


def solve_ridge(products: Array, ridge: Array | float) -> Array:
    """As `sweep`, for products whose first input is the constant 1, which is not penalised."""
    inputs, columns = products.shape[:2]
    penalised = jnp.eye(inputs, columns, dtype=products.dtype).at[0, 0].set(0)
    penalty = jnp.expand_dims(penalised, range(2, products.ndim)) * products[:1, :1] * ridge
    return sweep(products + penalty, inputs)


def inverse_or_zero(values: Array) -> Array:
    return jnp.where(values > 0, 1 / jnp.where(values > 0, values, 1), 0)
