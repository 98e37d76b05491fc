"""Policies, and the ways of playing built on them: random, epsilon-greedy and mixed."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.errors import MimicError
from mimic_jax.spaces import DISCRETE_HEADS, Head, Spaces


def static_field() -> Any:
    return dataclasses.field(metadata={"static": True})


class Player(Protocol):
    """A pytree that rollouts can drive."""

    def choose(self, keys: Array, observations: Array, steps: Array, clock: Array) -> Array:
        """An action for each row. `steps` counts from the episode's start, `clock` never resets.

        A player that cannot choose gives -1, or NaN where actions are continuous.
        """


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Policy:
    """A deterministic agent. Teachers and students are both policies."""

    params: Any
    apply: Callable[[Any, Array, Array], Array] = static_field()
    """(params, raw observations [rows, features], steps [rows]) -> outputs [rows, actions].

    It is compared by equality when compiling, so use a module-level function or a frozen
    dataclass and keep the weights in `params`.
    """
    head: Head = static_field()
    spaces: Spaces = static_field()

    def outputs(self, observations: ArrayLike, steps: ArrayLike = 0) -> Array:
        """Q-values, logits or actions before squashing, for observations [..., features]."""
        rows = jnp.asarray(observations, float)
        if rows.shape[-1:] != (self.spaces.n_features,):
            raise MimicError(
                f"The policy takes {self.spaces.n_features} features, "
                f"but the observations have shape {rows.shape}."
            )
        batch = rows.shape[:-1]
        flat_steps = jnp.broadcast_to(jnp.asarray(steps, jnp.int32), batch).ravel()
        with jax.default_matmul_precision("highest"):
            outputs = self.apply(self.params, rows.reshape(-1, rows.shape[-1]), flat_steps)
        return outputs.reshape(*batch, outputs.shape[-1])

    def act(self, observations: ArrayLike, steps: ArrayLike = 0) -> Array:
        return to_actions(self.outputs(observations, steps), self.head, self.spaces)

    def choose(self, keys: Array, observations: Array, steps: Array, clock: Array) -> Array:
        return self.act(observations, steps)


def to_actions(outputs: Array, head: Head, spaces: Spaces) -> Array:
    """Apply a head. Non-finite outputs give -1 or NaN, never an action that looks valid."""
    finite = jnp.isfinite(outputs)
    if head in DISCRETE_HEADS:
        return jnp.where(finite.all(-1), outputs.argmax(-1), -1).astype(jnp.int32)
    low, high = _action_bounds(spaces, outputs.shape)
    if head == "tanh":
        outputs = (high + low) / 2 + (high - low) / 2 * jnp.tanh(outputs)
    return jnp.where(finite, jnp.clip(outputs, low, high), jnp.nan)


_act = jax.jit(Policy.act)


def act_checked(policy: Policy, observations: ArrayLike) -> np.ndarray:
    """`policy.act` for a caller outside JAX, who gets an error in place of an invalid action."""
    rows = np.asarray(observations, np.float32)
    if not np.isfinite(rows).all():
        raise MimicError("An observation holds NaN or infinity.")
    return np.asarray(_act(policy, rows))


def check_fits(policy: Policy, spaces: Spaces, role: str = "policy") -> None:
    """Refuse a policy that was made for other observations or actions."""
    if policy.spaces.describe() != spaces.describe():
        raise MimicError(
            f"The {role} is for {policy.spaces.describe()}, "
            f"but the environment has {spaces.describe()}."
        )
    if (policy.head in DISCRETE_HEADS) != spaces.discrete:
        raise MimicError(f"The {role} gives {policy.head!r}, which {spaces.describe()} cannot use.")
    shape = jax.eval_shape(Policy.outputs, policy, jnp.zeros((2, spaces.n_features))).shape
    if shape != (2, spaces.n_actions):
        raise MimicError(
            f"The {role} gives {shape[-1]} outputs, but the environment has {spaces.describe()}."
        )


def action_scale(spaces: Spaces) -> Array:
    """Half of each continuous action's range, or 1 where it has no bounds."""
    pairs = zip(spaces.action_low, spaces.action_high, strict=True)
    halves = [(high - low) / 2 for low, high in pairs]
    return jnp.array([half if 0 < half < math.inf else 1.0 for half in halves])


def random_actions(keys: Array, spaces: Spaces) -> Array:
    """Uniform within the bounds; where a bound is absent, within 2 of the other or of 1 of 0."""
    if spaces.discrete:
        return jax.vmap(lambda key: jax.random.randint(key, (), 0, spaces.n_actions, "int32"))(keys)
    unit = jax.vmap(lambda key: jax.random.uniform(key, (spaces.n_actions,)))(keys)
    low, high = _action_bounds(spaces, unit.shape)
    low = jnp.where(jnp.isfinite(low), low, jnp.where(jnp.isfinite(high), high - 2, -1))
    return low + unit * jnp.where(jnp.isfinite(high), high - low, 2)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class RandomPlay:
    spaces: Spaces = static_field()

    def choose(self, keys: Array, observations: Array, steps: Array, clock: Array) -> Array:
        return random_actions(keys, self.spaces)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EpsilonGreedy:
    """Acts at random with a chance that falls linearly from `start` to `end` over `duration`."""

    policy: Policy
    start: ArrayLike
    end: ArrayLike
    duration: ArrayLike

    def choose(self, keys: Array, observations: Array, steps: Array, clock: Array) -> Array:
        coin_keys, action_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        elapsed = jnp.minimum(clock / jnp.maximum(self.duration, 1), 1)
        epsilon = (1 - elapsed) * self.start + elapsed * self.end
        return _where_rows(
            jax.vmap(jax.random.uniform)(coin_keys) < epsilon,
            random_actions(action_keys, self.policy.spaces),
            self.policy.act(observations, steps),
        )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Mixture:
    """DAgger's driver: the teacher takes each step with chance `beta`, else the student.

    `noise` is the chance of a random discrete action, or the deviation of Gaussian noise on a
    continuous one as a share of half its range.
    """

    teacher: Policy
    student: Policy
    beta: ArrayLike
    noise: ArrayLike = 0.0

    def choose(self, keys: Array, observations: Array, steps: Array, clock: Array) -> Array:
        spaces = self.teacher.spaces
        draws = jax.vmap(lambda key: jax.random.uniform(key, (spaces.n_actions + 2,)))(keys)
        actions = self.student.act(observations, steps)
        taught = draws[:, 0] < self.beta
        actions = jax.lax.cond(
            taught.any(),
            lambda: _where_rows(taught, self.teacher.act(observations, steps), actions),
            lambda: actions,
        )
        if spaces.discrete:
            random = draws[:, 2:].argmax(-1).astype(jnp.int32)
            return jnp.where(draws[:, 1] < self.noise, random, actions)
        normal = jax.scipy.special.ndtri(jnp.clip(draws[:, 2:], 1e-6, 1 - 1e-6))
        return to_actions(
            actions + normal * action_scale(spaces)[None] * self.noise, "clip", spaces
        )


def _action_bounds(spaces: Spaces, shape: tuple[int, ...]) -> tuple[Array, Array]:
    low, high = jnp.array(spaces.action_low), jnp.array(spaces.action_high)
    return jnp.broadcast_to(low, shape), jnp.broadcast_to(high, shape)


def _where_rows(condition: Array, chosen: Array, other: Array) -> Array:
    return jax.vmap(jnp.where)(condition, chosen, other)
