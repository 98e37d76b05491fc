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

    def pivot(i: Array, matrix: Array, inverses: Array) -> tuple[Array, ...]:
        inverse = inverse_or_zero(jnp.where(matrix[i, i] > floor[i], matrix[i, i], 0))
        column = jnp.where(index[:, None] == i, 0, matrix[:, i])
        return matrix, inverses.at[i].set(inverse), column, matrix[i] * inverse[None]

    def eliminate(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        # With its pivot's row and column carried apart, the matrix is updated in place.
        matrix, inverses, column, row = carry
        matrix -= column[:, None] * row[None]
        return pivot(jnp.minimum(i, n_inputs - 1), matrix, inverses)

    start = products, *(jnp.zeros_like(like) for like in (floor, floor, products[0]))
    matrix, inverses, _, _ = jax.lax.fori_loop(0, n_inputs + 1, eliminate, start)
    solved = matrix[:, n_inputs:] * inverses[:, None]
    return solved.reshape(*solved.shape[:2], *batch)


def solve_ridge(products: Array, ridge: Array | float) -> Array:
    """As `sweep`, for products whose first input is the constant 1, which is not penalised."""
    inputs, columns = products.shape[:2]
    penalised = jnp.eye(inputs, columns, dtype=products.dtype).at[0, 0].set(0)
    penalty = jnp.expand_dims(penalised, range(2, products.ndim)) * products[:1, :1] * ridge
    return sweep(products + penalty, inputs)


def inverse_or_zero(values: Array) -> Array:
    return jnp.where(values > 0, 1 / jnp.where(values > 0, values, 1), 0)
