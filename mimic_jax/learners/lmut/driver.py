"""LMUT from start to finish: gather transitions, grow the trees, prune them."""

from typing import NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.config.lmut import LMUTConfig
from mimic_jax.envs import Env
from mimic_jax.errors import MimicError
from mimic_jax.learners.lmut import data, online, postprune
from mimic_jax.learners.lmut.online import Batch, Info, State
from mimic_jax.learners.lmut.together import GROWER, Growth
from mimic_jax.policy import Policy, check_fits
from mimic_jax.progress import progress_bar
from mimic_jax.spaces import Spaces
from mimic_jax.trees.structure import Tree

_DEFAULTS = LMUTConfig()


class Result(NamedTuple):
    trees: Tree
    """Stacked: one tree for all actions, or one for each."""
    notes: tuple[str, ...]
    """Sentences for the user about anything that fell short."""
    smaller: list[Tree]
    """The smaller prunings that were tried by play, by size."""


def check(teacher: Policy, config: LMUTConfig) -> None:
    """Refuse a teacher or settings that LMUT cannot work with."""
    online.check_spaces(teacher.spaces, config)
    if teacher.head != "q_values":
        raise MimicError(
            f"LMUT learns Q-values, but this teacher gives {teacher.head!r}. "
            "Use --method dagger, or a DQN teacher."
        )


def env_steps(config: LMUTConfig, max_steps: int) -> int:
    """The most environment steps that `learn` takes where episodes last at most `max_steps`."""
    steps = sum(_data_sizes(config)) if config.data == "active_play" else 0
    if config.postprune == "play":
        players = len(postprune.sizes_to_try(config)) + len(("teacher", "random"))
        steps += players * config.play_episodes * max_steps
    return steps


def learn(
    key: Array,
    env: Env,
    teacher: Policy,
    config: LMUTConfig = _DEFAULTS,
    *,
    experience: tuple[ArrayLike, ArrayLike] | None = None,
    progress: bool = False,
) -> Result:
    """Distil a teacher's Q-values.

    `experience` is for `config.data == "experience"`: the observations [rows, features] and
    actions [rows] of the teacher's training, in time order.
    """
    check(teacher, config)
    check_fits(teacher, env.spaces, "teacher")
    training_key, validation_key, grow_key, play_key = jax.random.split(key, 4)
    n_training, n_validation = sizes = _data_sizes(config)
    if config.data == "experience":
        training, validation = data.split_experience(experience, teacher, sizes)
    else:
        training = data.active_play(training_key, env, teacher, config, n_training)

    state, infos = grow(grow_key, env.spaces, training, config, progress=progress)
    trees, notes = online.trees_of(state, env.spaces), _notes(infos, config)
    if config.postprune == "none":
        return Result(trees, notes, [])

    if config.data == "active_play":
        validation = data.active_play(validation_key, env, teacher, config, n_validation)
    held_out = online.rows_of(validation, config)
    if config.postprune == "error":
        trees, smaller = postprune.prune_by_error(trees, held_out), list[Tree]()
    else:
        trees, like_teacher, smaller = postprune.prune_by_play(
            play_key, env, teacher, trees, state.rows, held_out, config, progress
        )
        if not like_teacher:
            notes += (
                f"No LMUT of up to {config.max_leaves} leaves was shown to keep "
                f"{1 - config.play_tolerance:.0%} of the teacher's advantage over random play; "
                "this is the best found. Raise max_leaves or transitions, or use --method dagger.",
            )
    *smaller, trees = (online.record(each, state.rows) for each in (*smaller, trees))
    return Result(trees, notes, smaller)


def grow(
    key: Array, spaces: Spaces, transitions: Batch, config: LMUTConfig, *, progress: bool = False
) -> tuple[State, list[Info]]:
    """`init` with `key`, then an `update` for the nth batch with `fold_in(key, n)`."""
    if (grower := GROWER.get()) is not None:
        return grower(Growth(key, spaces, transitions, config))
    state, infos = online.init(key, spaces, config), list[Info]()
    with progress_bar("Growing LMUT", len(transitions.weights), "transition", progress) as bar:
        for number, batch in enumerate(data.batches(transitions, config.batch_size)):
            state, info = online.update(jax.random.fold_in(key, number), state, batch, config)
            # Waiting for the round before keeps the bar true, and the device busy.
            jax.block_until_ready(infos[-1:])
            infos.append(info)
            bar.update(int((batch.weights > 0).sum()))
    return state, jax.device_get(infos)


def _data_sizes(config: LMUTConfig) -> tuple[int, int]:
    return config.transitions, 0 if config.postprune == "none" else config.validation_transitions


def _notes(infos: list[Info], config: LMUTConfig) -> tuple[str, ...]:
    notes = []
    full = [number for number, info in enumerate(infos, 1) if info.full]
    # Pruning by play grows more than it keeps, and says for itself when the result falls short.
    if full and config.postprune != "play":
        notes.append(
            f"LMUT was full at {config.max_leaves} leaves from batch {full[0]} of {len(infos)} on, "
            "and made no more splits. Raise max_leaves to let it grow."
        )
    if diverged := sum(bool(info.diverged) for info in infos):
        notes.append(
            f"SGD diverged in some leaves in {diverged} of {len(infos)} batches; they kept their "
            "earlier weights. Lower learning_rate, or set leaf_fit to 'ridge'."
        )
    return tuple(notes)
