"""Play in any environment. Results are NumPy arrays, checked to be finite.

For use under `jit` or `vmap`, call `rollout.compiled` directly.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from mimic_jax.envs import Env, GymnaxEnv
from mimic_jax.errors import MimicError
from mimic_jax.hardware import on_accelerator
from mimic_jax.journal import Record, recalled
from mimic_jax.policy import Player, Policy
from mimic_jax.rollout import compiled, hosted
from mimic_jax.rollout.records import Episodes, Transitions, invalid_actions

__all__ = ["Episodes", "Transitions", "collect", "compiled", "concatenate", "play", "play_each"]


def collect(key: Array, env: Env, player: Player, streams: int, steps: int) -> Transitions:
    """`streams` independent runs of `steps` consecutive transitions, each from a reset."""
    if streams < 1 or steps < 1:
        raise MimicError(f"Streams and steps must be at least 1, not {streams} and {steps}.")
    return _journalled(Transitions, _collect, key, env, player, streams, steps)


def _collect(key: Array, env: Env, player: Player, streams: int, steps: int) -> Transitions:
    if isinstance(env, GymnaxEnv):
        transitions = jax.device_get(compiled.collect(key, env, player, streams, steps))
    else:
        transitions = hosted.collect(key, env, player, streams, steps)
    if (invalid := invalid_actions(transitions.actions)).any():
        # A bad observation makes a bad action and the reverse: blame whichever came first.
        stream, step = np.argwhere(invalid)[0]
        _check_finite(env, "observation", transitions.observations[stream, : step + 1])
        raise MimicError(hosted.NON_FINITE_OUTPUT)
    _check_finite(env, "observation", transitions.observations)
    _check_finite(env, "reward", transitions.rewards)
    return transitions


def play(key: Array, env: Env, player: Player, episodes: int, first: int = 0) -> Episodes:
    """Whole episodes, numbered from `first`. One key and number always mean one start state."""
    if episodes < 1:
        raise MimicError(f"The number of episodes must be at least 1, not {episodes}.")
    return _journalled(Episodes, _play, key, env, player, episodes, first)


def _play(key: Array, env: Env, player: Player, episodes: int, first: int) -> Episodes:
    if not isinstance(env, GymnaxEnv):
        return hosted.play(key, env, player, np.arange(first, first + episodes))
    # A fixed width compiles once, whatever the number of episodes.
    width = _width()
    blocks = [
        compiled.play(key, env, player, np.arange(start, start + width, dtype=np.int32))
        for start in range(first, first + episodes, width)
    ]
    return _joined(env, blocks, episodes)


def play_each(
    key: Array, env: Env, population: Policy, members: int, episodes: int, first: int = 0
) -> Episodes:
    """The same episodes for each member of a population; every field is [members, episodes].

    A population is a Policy whose `apply` is given each row's member, in place of its step.
    """
    return _journalled(Episodes, _play_each, key, env, population, members, episodes, first)


def _play_each(
    key: Array, env: Env, population: Policy, members: int, episodes: int, first: int
) -> Episodes:
    numbers = np.arange(first, first + episodes, dtype=np.int32)
    if isinstance(env, GymnaxEnv):
        parts = [compiled.play_each(key, env, population, members, numbers, _width())]
        played = _joined(env, parts, members * episodes)
    else:
        who = np.arange(members).repeat(episodes)
        played = hosted.play(key, env, population, np.tile(numbers, members), who)
    return Episodes(*(field.reshape(members, episodes) for field in played))


def _journalled(
    kind: type[Record], play: Callable[..., Record], key: Array, env: Env, *more: Any
) -> Record:
    return recalled(kind, lambda: play(key, env, *more), key, *more)


def _width() -> int:
    return 2048 if on_accelerator() else 128


def _joined(env: Env, parts: list[tuple[Episodes, Array]], count: int) -> Episodes:
    played, invalid = jax.tree.map(lambda *fields: np.concatenate(fields)[:count], *parts)
    if invalid.any():
        raise MimicError(
            f"{hosted.NON_FINITE_OUTPUT} Either it or an observation from {env.name} is at fault."
        )
    _check_finite(env, "reward", played.returns)
    return played._replace(returns=played.returns.astype(np.float64))


def concatenate(*parts: Episodes) -> Episodes:
    return Episodes(*map(np.concatenate, zip(*parts, strict=True)))


def _check_finite(env: Env, what: str, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise MimicError(f"{env.name} gave a non-finite {what} (NaN or infinity).")
