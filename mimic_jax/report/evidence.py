"""All that the report needs the teacher or the environment for, gathered as NumPy data."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from mimic_jax.budget import Budget
from mimic_jax.envs import GymnaxEnv
from mimic_jax.errors import MimicError
from mimic_jax.explain import Disagreements, Influence, disagreements, influence, states
from mimic_jax.explain.explanation import fingerprint
from mimic_jax.policy import Policy
from mimic_jax.report.comparison import Comparison, Features, compare
from mimic_jax.robustness import NoiseCurve, noise_curve
from mimic_jax.rollout import Transitions
from mimic_jax.spaces import Head
from mimic_jax.student import Student
from mimic_jax.teachers.callback import explaining_failures

NOISE_LEVELS = (0.0, 0.05, 0.15, 0.4, 1.0, 2.0)
SIMULATOR_STEPS = 48_000
"""What both noise curves take from a simulator, unless its episodes are too long for that."""
_FEWEST_EPISODES = 2
_MOST_STATES, _MOST_NUMBERS = 8192, 2**21


class Evidence(NamedTuple):
    influence: Influence
    disagreements: Disagreements
    comparison: Comparison | None
    noise: dict[str, NoiseCurve]
    """For "student" and "teacher", or empty."""
    states: np.ndarray
    """[rows, features]: a sample of the student's play."""
    gaps: dict[str, str]
    """Why there is no "comparison" or no "noise"."""

    def to_json(self) -> dict[str, Any]:
        """The small part. `mimic-jax explain` looks for it in `result.json`, under "evidence"."""
        return {
            "student": fingerprint(self.disagreements.student),
            "influence": self.influence.to_json(),
            "disagreements": self.disagreements.to_json(),
            "noise": {player: curve.to_json() for player, curve in self.noise.items()},
        }


def gather(
    key: Array,
    budget: Budget,
    student: Student,
    teacher: Policy,
    seen: Transitions,
    features: Features | None = None,
) -> Evidence:
    """`seen` is the student's own fresh play. Only the noise curves take steps from `budget`.

    `features` names the two to compare teacher and tree over; by default the most influential.
    """
    rows = states.as_rows(student, seen.observations)
    measured = influence(student, rows)
    found = disagreements(student, teacher, rows, seen.steps)
    comparison, noise, gaps = None, {}, {}
    if student.spaces.one_hot:
        gaps = dict.fromkeys(("comparison", "noise"), "Each observation is one of a set of states.")
    else:
        if student.spaces.n_features > 1:
            pair = features or sorted(measured.ranked()[:2])
            comparison = compare(student, teacher, rows, pair, seen.steps)
        else:
            gaps["comparison"] = "The observation has only one feature."
        try:
            noise = _noise_curves(key, budget, student, teacher, rows.std(0, dtype=float))
        except MimicError as error:
            # A user's teacher may refuse a noisy observation. That must not cost them the run.
            gaps["noise"] = str(error)
    count = min(_MOST_STATES, max(_MOST_NUMBERS // rows.shape[1], 1))
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:count]]
    return Evidence(measured, found, comparison, noise, sample, gaps)


def _noise_curves(
    key: Array, budget: Budget, student: Student, teacher: Policy, scale: np.ndarray
) -> dict[str, NoiseCurve]:
    env, compiled = budget.env, isinstance(budget.env, GymnaxEnv)
    an_episode = 2 * len(NOISE_LEVELS) * env.max_steps
    modest = max(SIMULATOR_STEPS, _FEWEST_EPISODES * an_episode)
    allowed = budget.left if compiled else min(budget.left, modest)
    episodes = int(min(allowed / an_episode, 128 if compiled else 16))
    if episodes < _FEWEST_EPISODES:
        raise MimicError(
            f"The curves could take {_FEWEST_EPISODES * an_episode:,} steps, and the report had "
            f"{int(max(allowed, 0)):,} to spend. mj.robustness.noise_curve measures them."
        )
    measure = functools.partial(
        noise_curve, key, env, levels=NOISE_LEVELS, scale=scale, episodes=episodes, budget=budget
    )
    head: Head = "q_values" if env.spaces.discrete else "clip"
    curves = {}
    with explaining_failures():
        for player in ("teacher", "student"):
            params = (np.bool_(player == "teacher"), teacher, student.policy)
            curves[player] = measure(Policy(params, _either, head, env.spaces))
    return curves


def _either(params: tuple[Array, Policy, Policy], observations: Array, steps: Array) -> Array:
    """Teacher and tree as one policy with a switch, as compiling a rollout takes the most time."""
    is_teacher, teacher, student = params
    answer = Policy.outputs if student.spaces.discrete else Policy.act
    return jax.lax.cond(
        is_teacher,
        lambda: answer(teacher, observations, steps).astype(float),
        lambda: answer(student, observations, steps).astype(float),
    )
