"""The Flax network of the built-in teachers, and the policy that averages several of them."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.teachers.scaling import Units

# A TPU would round to bfloat16, which is coarser than the gaps between Q-values.
_Dense = functools.partial(nn.Dense, precision="highest")


class MLP(nn.Module):
    """ReLU layers of these sizes, then a linear one that starts at zero."""

    sizes: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for size in self.sizes[:-1]:
            x = nn.relu(_Dense(size, kernel_init=nn.initializers.lecun_uniform())(x))
        return _Dense(self.sizes[-1], kernel_init=nn.initializers.zeros)(x)


class Network(NamedTuple):
    """Weights with the units they were learned in. Several stack along a leading axis."""

    weights: Any
    units: Units


def new_weights(key: Array, n_inputs: int, hidden: tuple[int, ...], n_outputs: int) -> Any:
    return MLP((*hidden, n_outputs)).init(key, jnp.zeros((1, n_inputs)))["params"]


def layer_sizes(weights: Any) -> tuple[int, ...]:
    return tuple(weights[f"Dense_{i}"]["bias"].shape[-1] for i in range(len(weights)))


def forward(weights: Any, inputs: Array) -> Any:
    return MLP(layer_sizes(weights)).apply({"params": weights}, inputs)


def stacked(network: Network, copies: int) -> Network:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (copies, *leaf.shape)), network)


def mean_output(networks: Network, observations: Array, steps: Array | None = None) -> Array:
    """The mean over stacked networks, from raw observations to true units. Fits `Policy.apply`."""

    def output(network: Network) -> Array:
        weights, units = network
        return units.value * forward(weights, units.standardise(observations))

    return jax.lax.map(output, networks).mean(0)
