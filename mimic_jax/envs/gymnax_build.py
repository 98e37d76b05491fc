"""From a gymnax id or object to a GymnaxEnv. This alone imports gymnax, which is slow to load."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mimic_jax.envs.gymnax_env import GymnaxEnv
from mimic_jax.envs.host import DEFAULT_MAX_STEPS
from mimic_jax.envs.layout import describe, layout_of
from mimic_jax.errors import MimicError, did_you_mean, summary
from mimic_jax.lazy import deferring

# gymnax needs these only to draw, and they are five sixths of its time to load.
with deferring("seaborn", "matplotlib.pyplot"):
    import gymnax
    from gymnax.environments import spaces as gymnax_spaces
    from gymnax.environments.classic_control.continuous_mountain_car import ContinuousMountainCar
    from gymnax.environments.environment import Environment


def registered_ids() -> list[str]:
    return gymnax.registered_envs


def from_id(name: str, params: Any, kwargs: Mapping[str, Any], max_steps: int | None) -> GymnaxEnv:
    fields: list[str] = []
    try:
        fields = _field_names(_registered(name, _ByValue({})).default_params)
    except TypeError:
        pass  # The constructor needs arguments, so all of them go to it.
    except Exception as error:
        raise MimicError(f"Cannot build {name}: {summary(error)}.") from error
    arguments = {key: value for key, value in kwargs.items() if key not in fields}
    try:
        inner = _registered(name, _ByValue(arguments))
    except Exception as error:
        hints = "".join(did_you_mean(key, fields) for key in arguments)
        raise MimicError(f"Cannot build {name}: {summary(error)}.{hints}") from error
    changes = {key: value for key, value in kwargs.items() if key in fields}
    customised = bool(kwargs or max_steps) or params is not None
    return from_object(inner, params, changes, max_steps, name, customised)


def from_object(
    inner: Any,
    params: Any,
    changes: Mapping[str, Any],
    max_steps: int | None,
    name: str | None = None,
    customised: bool = True,
) -> GymnaxEnv:
    name = name or getattr(inner, "name", type(inner).__name__)
    if type(inner) is ContinuousMountainCar:
        inner = _MOUNTAIN_CAR
    params = _changed(name, inner.default_params if params is None else params, changes)
    own_limit = getattr(params, "max_steps_in_episode", 0) or 0
    if max_steps and own_limit and max_steps > own_limit:
        params = _changed(name, params, {"max_steps_in_episode": max_steps})
    # 1 is what params inherit when they set no limit; an environment that means it ends itself.
    limit = max_steps or (int(own_limit) if 1 < own_limit < 2**31 - 1 else DEFAULT_MAX_STEPS)
    try:
        try:
            return _traced(inner, params, name, limit, customised)
        except (TypeError, jax.errors.JAXIndexError):
            # Params that hold text, functions or shapes cannot be traced.
            return _traced(
                _WithConstantParams(inner, _ByValue(params)), (), name, limit, customised
            )
    except Exception as error:
        raise MimicError(f"Cannot run {name}: {summary(error)}.") from error


def _traced(inner: Any, params: Any, name: str, max_steps: int, customised: bool) -> GymnaxEnv:
    """The adapter, once tracing a reset and a step has shown that it can be compiled."""
    key = jax.eval_shape(jax.random.key, 0)
    given, _ = jax.eval_shape(inner.reset, key, params)
    seen = _as_gymnasium(inner.observation_space(params), given)
    taken = _as_gymnasium(inner.action_space(params), None)
    spaces, action_shape = describe(seen, taken), taken.shape or ()
    own_step = getattr(type(inner), "step", None) is not Environment.step
    env = GymnaxEnv(
        params, inner, name, spaces, max_steps, customised, layout_of(seen), action_shape, own_step
    )
    action = np.int32(0) if spaces.discrete else np.zeros(spaces.n_actions)
    jax.eval_shape(GymnaxEnv.step, env, key, jax.eval_shape(GymnaxEnv.reset, env, key), action)
    return env


def _as_gymnasium(space: Any, given: Any) -> gymnasium.Space[Any]:
    """Where a Box's declared shape is not that of the `given` observation, the latter wins."""
    if isinstance(space, gymnax_spaces.Discrete):
        return gymnasium.spaces.Discrete(int(space.n))
    if isinstance(space, gymnax_spaces.Box):
        shape = np.ravel(space.shape).astype(int).tolist() if given is None else given.shape
        low, high = _bound(space.low, shape, -np.inf), _bound(space.high, shape, np.inf)
        return gymnasium.spaces.Box(low, high, tuple(shape))
    if isinstance(space, gymnax_spaces.Dict) and given is not None:
        parts = {key: _as_gymnasium(part, given[key]) for key, part in space.spaces.items()}
        return gymnasium.spaces.Dict(parts)
    if isinstance(space, gymnax_spaces.Tuple) and given is not None:
        return gymnasium.spaces.Tuple(map(_as_gymnasium, space.spaces, given))
    raise MimicError(
        f"the space {space} is not supported. Use gymnax's Box or Discrete, or for observations "
        "a Dict or Tuple of them"
    )


def _bound(declared: Any, shape: Any, absent: float) -> np.ndarray:
    bound = np.asarray(declared, np.float32)
    if bound.size == np.prod(shape):
        return bound.reshape(shape)
    try:
        return np.broadcast_to(bound, shape)
    except ValueError:
        return np.full(shape, absent, np.float32)


def _field_names(params: Any) -> list[str]:
    return [f.name for f in dataclasses.fields(params)] if dataclasses.is_dataclass(params) else []


def _changed(name: str, params: Any, changes: Mapping[str, Any]) -> Any:
    fields, checked = _field_names(params), {}
    for key, value in changes.items():
        if key not in fields:
            raise MimicError(f"{name} has no parameter {key!r}.{did_you_mean(key, fields)}")
        present = getattr(params, key)
        if isinstance(present, int | float | jax.Array) and np.asarray(value).dtype.kind in "OSU":
            raise MimicError(f"The parameter {key} of {name} must be a number, not {value!r}.")
        if isinstance(present, jax.Array):
            value = jnp.asarray(value)
        elif isinstance(present, float) and isinstance(value, int):
            value = float(value)
        checked[key] = value
    return dataclasses.replace(params, **checked) if checked else params


class _ByValue:
    """Makes a pytree a cache key or a static argument, arrays and all."""

    def __init__(self, value: Any) -> None:
        leaves, self._structure = jax.tree.flatten(value)
        self._leaves = [
            (x.shape, x.dtype, np.asarray(x).tobytes()) if hasattr(x, "dtype") else (type(x), x)
            for x in leaves
        ]
        self.value = value

    def __hash__(self) -> int:
        return len(self._leaves)

    def __eq__(self, other: Any) -> bool:
        return (self._structure, self._leaves) == (other._structure, other._leaves)


@functools.cache
def _registered(name: str, arguments: _ByValue) -> Any:
    """One object an id, as compiled functions are looked up by the environment's identity."""
    return gymnax.make(name, **arguments.value)[0]


@dataclasses.dataclass(frozen=True)
class _WithConstantParams:
    """Compiles the params in. gymnax's own `jit` is off, as it would trace them again."""

    inner: Any
    params: _ByValue

    def reset(self, key: jax.Array, _: Any) -> Any:
        with jax.disable_jit():
            return self.inner.reset(key, self.params.value)

    def step(self, key: jax.Array, state: Any, action: jax.Array, _: Any) -> Any:
        with jax.disable_jit():
            return self.inner.step(key, state, action, self.params.value)

    def observation_space(self, _: Any) -> Any:
        return self.inner.observation_space(self.params.value)

    def action_space(self, _: Any) -> Any:
        return self.inner.action_space(self.params.value)


class _MountainCarWithWall(ContinuousMountainCar):
    """Gymnasium stops the car at the left wall; gymnax lets it keep its velocity."""

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> Any:
        _, state, *outcome = super().step_env(key, state, action, params)
        stopped = (state.position <= params.min_position) & (state.velocity < 0)
        state = state.replace(velocity=jnp.where(stopped, 0, state.velocity))
        return self.get_obs(state), state, *outcome


_MOUNTAIN_CAR = _MountainCarWithWall()
