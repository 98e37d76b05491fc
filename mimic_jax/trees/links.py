"""Links: leaves whose outputs are squashed before they are compared with the targets.

Each link's loss is convex in the outputs, and its gradient is simply `mean(outputs) - targets`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import entr


class Link(NamedTuple):
    """Functions of outputs and targets, which lie along `axis`: by default the last."""

    loss: Callable[..., Array]
    """Summed over outputs, and 0 for a perfect fit."""
    mean: Callable[..., Array]
    curvature: Callable[..., Array]
    """The diagonal of the Hessian, kept above 0 so that a saturated leaf can recover."""


def _each_alone(
    loss: Callable[[Array, Array], Array],
    mean: Callable[[Array], Array],
    curvature: Callable[[Array], Array],
) -> Link:
    """The link that treats every output by itself."""
    return Link(
        lambda outputs, targets, axis=-1: loss(outputs, targets).sum(axis),
        lambda outputs, axis=-1: mean(outputs),
        lambda outputs, axis=-1: curvature(outputs),
    )


def _softmax_loss(outputs: Array, targets: Array, axis: int = -1) -> Array:
    return jax.nn.logsumexp(outputs, axis) - (outputs * targets + entr(targets)).sum(axis)


def _softmax_curvature(outputs: Array, axis: int = -1) -> Array:
    chance = jax.nn.softmax(outputs, axis)
    return chance * (1 - chance) + 1e-4


def _tanh_loss(outputs: Array, targets: Array) -> Array:
    upper = (1 + _clipped(targets)) / 2
    least = entr(upper) + entr(1 - upper)
    return jnp.logaddexp(outputs, -outputs) - outputs * targets - least


def _clip_loss(outputs: Array, targets: Array) -> Array:
    error = _clipped(outputs) - targets
    return error * (error / 2 + outputs - _clipped(outputs))


def _clip_curvature(outputs: Array) -> Array:
    return jnp.where(jnp.abs(outputs) <= 1, 1, 0.05).astype(outputs.dtype)


def _clipped(outputs: Array) -> Array:
    return jnp.clip(outputs, -1, 1)


IDENTITY = _each_alone(lambda z, y: (z - y) ** 2 / 2, lambda z: z, jnp.ones_like)
"""Least squares."""

SOFTMAX = Link(_softmax_loss, jax.nn.softmax, _softmax_curvature)
"""Targets are probabilities."""

TANH = _each_alone(_tanh_loss, jnp.tanh, lambda z: 1.01 - jnp.tanh(z) ** 2)
"""Targets lie in [-1, 1]."""

CLIP = _each_alone(_clip_loss, _clipped, _clip_curvature)
"""Targets lie in [-1, 1]; overshooting a target that is on a bound costs nothing."""
