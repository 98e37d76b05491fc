"""CMA-ES on one student: each generation's members meet the same, fresh start states."""

import cmaes
import jax
import numpy as np
from jax import Array

from mimic_jax import rollout
from mimic_jax.budget import Budget
from mimic_jax.envs import GymnaxEnv
from mimic_jax.learners.polish.genome import Genome
from mimic_jax.policy import Policy
from mimic_jax.trees.routing import find_leaves, predict_at
from mimic_jax.trees.structure import NODE_FIELDS, Tree

MEMBERS = 32
_FULL_COVARIANCE = 200
_COMPILED_EPISODES = 32
_HOSTED_GENERATION_STEPS = 24_000
_FLAT_GENERATIONS = 3
# None is shorter: a tree that the least change topples needs long steps to leave that edge.
_TRIAL_STEPS = (1 / 3, 1.0, 3.0, 9.0, 27.0, 81.0)
_TRIAL_MEMBERS, _TRIAL_EPISODES = 8, 4


class Evolution:
    def __init__(self, key: Array, budget: Budget, genome: Genome, step: float) -> None:
        """`step` is the length of the first mutations, in the genome's units."""
        self.genome, self._key, self._budget = genome, key, budget
        size = max(len(genome), 2)  # The least that both strategies take.
        strategy = cmaes.CMA if size <= _FULL_COVARIANCE else cmaes.SepCMA
        seed = int(jax.random.key_data(key)[-1])
        self._search = strategy(
            np.zeros(size), step / size**0.5, seed=seed, population_size=MEMBERS
        )
        self._played, self._flat = 0, 0 if len(genome) else _FLAT_GENERATIONS
        self._mean_length = float(budget.env.max_steps)

    @property
    def point(self) -> np.ndarray:
        return self._search.mean[: len(self.genome)]

    @property
    def has_converged(self) -> bool:
        return self._flat >= _FLAT_GENERATIONS or self._search.should_stop()

    def advance(self) -> int:
        """One generation, and the steps it took: 0 if there is no room or nothing left to gain."""
        env = self._budget.env
        episodes = _COMPILED_EPISODES
        if not isinstance(env, GymnaxEnv):
            episodes = int(np.clip(_HOSTED_GENERATION_STEPS / MEMBERS / self._mean_length, 1, 32))
        episodes = int(min(episodes, self._budget.left / MEMBERS / env.max_steps))
        if episodes < 1 or self.has_converged:
            return 0
        points = np.array([self._search.ask() for _ in range(MEMBERS)])
        population = population_of(self.genome, points[:, : len(self.genome)])
        played = rollout.play_each(self._key, env, population, MEMBERS, episodes, self._played)
        returns, steps = played.returns.mean(1), int(played.lengths.sum())
        self._search.tell(list(zip(points, -returns, strict=True)))
        self._flat = self._flat + 1 if np.median(returns) == returns.max() else 0
        self._played += episodes
        self._mean_length = played.lengths.mean()
        self._budget.used += steps
        return steps


def telling_step(key: Array, budget: Budget, genome: Genome, loss: float) -> float:
    """The shortest trial step at which a typical mutation costs `loss` in return, or else 1.

    Shorter steps change too little to learn from and longer ones wreck the tree. CMA-ES would take
    more generations to find that out than a simulator affords.
    """
    rng = np.random.default_rng(jax.random.key_data(key).tolist())
    directions = rng.normal(size=(_TRIAL_MEMBERS, len(genome))) / max(len(genome), 1) ** 0.5
    directions[0] = 0
    for step in _TRIAL_STEPS:
        if budget.left < _TRIAL_MEMBERS * _TRIAL_EPISODES * budget.env.max_steps:
            break
        population = population_of(genome, step * directions)
        played = rollout.play_each(key, budget.env, population, _TRIAL_MEMBERS, _TRIAL_EPISODES)
        budget.used += int(played.lengths.sum())
        unchanged, *mutated = played.returns.mean(1)
        if unchanged - np.median(mutated) >= loss:
            return step
    return 1.0


def population_of(genome: Genome, points: np.ndarray) -> Policy:
    """The students at `points`, in one pool of nodes where a row starts at its member's root."""
    trees, student = genome.trees_at(points), genome.student
    roots = trees.capacity * np.arange(trees.n_nodes.size, dtype=np.int32).reshape(len(points), -1)
    trees = trees._replace(children=trees.children + roots[..., None, None])
    fields = (getattr(trees, name) for name in NODE_FIELDS)
    size = roots.size * trees.capacity
    pool = Tree(np.int32(size), *(field.reshape(size, *field.shape[3:]) for field in fields))
    return Policy((pool, roots), _predict_members, student.head, student.spaces)


def _predict_members(params: tuple[Tree, Array], x: Array, members: Array) -> Array:
    pool, roots = params
    each = jax.vmap(lambda start: predict_at(pool, find_leaves(pool, x, start), x), 1, 1)
    return each(roots[members]).reshape(len(x), -1)
