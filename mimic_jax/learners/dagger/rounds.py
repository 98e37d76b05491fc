"""DAgger's loop for one tree size: play, label, refit, and enter each tree on the bench."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.budget import Budget
from mimic_jax.config.dagger import DAggerConfig
from mimic_jax.errors import MimicError
from mimic_jax.journal import recalled
from mimic_jax.learners.choosing import Bench, Candidate
from mimic_jax.learners.dagger.falls import fall_weights
from mimic_jax.learners.dagger.jitter import WHILE_FAILING, jittered
from mimic_jax.learners.dagger.labels import Batch, Form, label, to_student
from mimic_jax.learners.dagger.update import State, add, fitted, init, refit_leaves
from mimic_jax.policy import Mixture, Policy
from mimic_jax.rollout import Transitions
from mimic_jax.student import Student
from mimic_jax.trees.edit import collapse
from mimic_jax.trees.examine import MAX_FEATURES
from mimic_jax.trees.links import Link
from mimic_jax.trees.merge import Alike, merge_alike, same_choice
from mimic_jax.trees.splits import SplitScore
from mimic_jax.trees.structure import Tree

RowWeights = Callable[[Transitions, Batch], Array]
"""A weight for each row of a batch, whose rows are the transitions stream after stream."""

SAME_ACTION = 0.01
"""Continuous actions within this share of half the range that they use count as alike."""
_EMPHASES = {"varied": (0.5, 0.0, 1.0), "stakes": (1.0,), "uniform": (0.0,)}
_REVISING_STEPS = 3
_RECENT_TREES = 4


class _Fit(NamedTuple):
    tree: Tree
    emphasis: float


@dataclasses.dataclass
class Rounds:
    key: Array
    budget: Budget
    bench: Bench
    teacher: Policy
    config: DAggerConfig
    form: Form
    shape: tuple[int, int]
    capacity: int
    row_weights: RowWeights | None = None
    split_score: SplitScore | None = None
    also_upright: bool = False
    """Beside each tree with oblique splits, grow one without."""

    def __post_init__(self) -> None:
        rows = math.prod(self.shape)
        self._blank = init(self.teacher.spaces, self.config, self.form, rows, self.capacity)
        self._fits: dict[Student, _Fit] = {}
        self.dataset = self._blank.dataset
        """That of the latest round."""

    def run(self, size: int) -> Iterator[Candidate]:
        """Each round's tree of at most `size` leaves, until the rounds or the budget run out."""
        config, bench = self.config, self.bench
        # A single leaf needs no growing, and so no wait for that to compile, unless it must
        # choose its terms.
        grows = size > 1 or len(self.form.leaf_features) > MAX_FEATURES
        state: State = self._blank
        batch, tried, anchor, settled = self._teachers_batch, [], None, False
        emphases = itertools.cycle(_EMPHASES[config.weighting])
        for number in range(config.rounds):
            fresh = not settled and number % config.regrow_period == 0
            if fresh:
                emphasis = next(emphases)
            grow_to, before = size if fresh and grows else None, add(state, batch, config.memory)
            forms = [self.form]
            if self.also_upright and self.form.oblique and fresh and size > 1:
                forms.insert(0, self.form._replace(oblique=False))
            for form in forms:
                how = config, form, grow_to, emphasis, self.split_score, anchor
                fit = functools.partial(fitted, before, *how)
                tree = recalled(Tree, fit, size, number, form.oblique, batch.targets, before.tree)
                state, self.dataset = before._replace(tree=jax.device_put(tree)), before.dataset
                tried.append(bench.enter(self._student(_Fit(state.tree, emphasis)), size, number))
                yield (driver := tried[-1])
            if number + 1 == config.rounds or self.budget.left < 2 * len(batch.weights):
                return

            # Where episodes end early, a small change of the tree can be a large one in return.
            brittle = bench.saw_termination(tried)
            settled_share = config.settled_share / (1 if brittle else 2)
            settles_now = not settled and number + 1 >= round(config.rounds * (1 - settled_share))
            if settles_now or (settled and brittle):
                best = max(reversed(tried), key=lambda entry: entry.mean(bench.screen))
                tree, emphasis = self._fits[best.student]
                state = state._replace(tree=tree)
                anchor = tree if brittle else None
                if settles_now:
                    driver, settled = best, True
            key = jax.random.fold_in(jax.random.fold_in(self.key, size), number)
            failing = brittle and bench.fail_far_more(tried[-_RECENT_TREES:])
            batch = self._gather(key, driver.student, config.beta_decay ** (number + 1), failing)

    def revise(self, student: Student, size: int | None = None, dearer: float = 1.0) -> Student:
        """One of these rounds' students, refitted: cut back to `size`, or with dearer terms."""
        tree, emphasis = self._fits[student]
        if size is not None:
            # Nodes are numbered as they were grown, so this keeps the splits that gained most.
            tree = collapse(tree, np.asarray(tree.children)[:, 1] >= 2 * size - 1)
        config = self.config.replace(term_price=self.config.term_price * dearer)
        anchor = tree if size is None else None
        tree = refit_leaves(
            tree, self.dataset, config, self.form, emphasis, anchor, _REVISING_STEPS
        )
        return self._student(_Fit(tree, emphasis))

    @functools.cached_property
    def _teachers_batch(self) -> Batch:
        """Round 0 is the teacher's own play, so every size shares it."""
        idle = to_student(self._blank.tree, self.teacher.spaces, self.form.head)
        return self._gather(jax.random.fold_in(self.key, 0), idle, 1.0)

    def _gather(self, key: Array, student: Student, beta: float, failing: bool = False) -> Batch:
        driver = Mixture(self.teacher, student.policy, float(beta), float(self.config.noise))
        played = self.budget.collect(key, driver, *self.shape)
        steps = played.steps.ravel()
        rows = played.observations.reshape(len(steps), -1)
        size = self.config.jitter * (WHILE_FAILING if failing else 1)
        batch = label(self.teacher, jittered(key, rows, size) if size else rows, steps)
        if size and np.isnan(batch.weights).any():
            # A user's teacher may refuse states that no episode reached.
            batch = label(self.teacher, rows, steps)
        if len(bad := np.flatnonzero(np.isnan(batch.weights))):
            shown = np.array2string(rows[bad[0]], threshold=20, max_line_width=1000)
            raise MimicError(f"The teacher gave NaN or infinity for the observation {shown}.")
        if self.row_weights is not None:
            weights = np.asarray(self.row_weights(played, batch))
        elif self.config.fall_weight > 1 and not self.bench.termination_is_good:
            weights = fall_weights(played, self.budget.env.max_steps, self.config.fall_weight)
            # Or one bad tree's round would outweigh all that the good ones taught.
            weights /= weights.mean()
        else:
            return batch
        return batch._replace(weights=jax.device_put(weights.reshape(len(rows)).astype(np.float32)))

    def _student(self, fit: _Fit) -> Student:
        tree, (x, _, weights, _), form = fit.tree, self.dataset, self.form
        if int(tree.n_nodes) > 1:
            alike = same_choice if form.head == "logits" else _same_actions(form.link)
            tree = merge_alike(tree, x, weights, alike)
        student = to_student(tree, self.teacher.spaces, form.head, self.config.digits == "few")
        # A refit records ranges afresh, and with many features they would fill the memory.
        lean = fit.tree._replace(low=self._blank.tree.low, high=self._blank.tree.high)
        self._fits[student] = fit._replace(tree=lean)
        return student


@functools.cache
def _same_actions(link: Link | None) -> Alike:
    def alike(own: Array, other: Array) -> Array:
        own, other = (link.mean(own), link.mean(other)) if link else (own, other)
        half_range = jnp.minimum(jnp.ptp(own, axis=0, keepdims=True) / 2, 1)
        return (jnp.abs(own - other) <= SAME_ACTION * half_range).all(-1)

    return alike
