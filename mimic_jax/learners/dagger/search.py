"""Run DAgger at a given size, or search for the smallest size that plays well enough."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
from jax import Array

from mimic_jax.budget import Budget
from mimic_jax.config.dagger import DAggerConfig, TreeLimits
from mimic_jax.envs import Env
from mimic_jax.errors import MimicError
from mimic_jax.learners.choosing import Bench, Candidate, sizes_below
from mimic_jax.learners.dagger.labels import form_for
from mimic_jax.learners.dagger.rounds import Rounds, RowWeights
from mimic_jax.learners.dagger.shape import round_shape
from mimic_jax.policy import Policy, check_fits
from mimic_jax.progress import progress_bar
from mimic_jax.student import Student
from mimic_jax.trees.splits import SplitScore

MIN_EPISODES = 6
"""A step budget must hold this many episodes of the greatest length."""
_GIVE_UP = {4: 0.5, 6: 0.1, 8: 0.02}
"""After so many rounds, the search leaves a size that is still this far short of the standard."""
_DEARER_TERMS = (3.0, 9.0, 27.0, 81.0, 243.0)


class Learned(NamedTuple):
    student: Student
    met_standard: bool | None
    """Whether the search found a tree that passed; None when the size was given."""
    candidates: list[Candidate]
    """Every round's tree in order, with the episodes it was judged on."""
    smaller: list[Student]
    """The best known at sizes from one leaf up to the student's."""
    env_steps: int
    longest_episode: float = math.inf
    """Of the teacher's, where any were played."""
    tuned: bool = False
    """Whether tuning on return replaced the tree that imitation gave."""


def learn(
    key: Array,
    env: Env,
    teacher: Policy,
    config: DAggerConfig | None = None,
    *,
    max_leaves: int | None = None,
    target_return: float | None = None,
    smallest: int = 1,
    limits: TreeLimits | None = None,
    max_env_steps: float | None = None,
    row_weights: RowWeights | None = None,
    split_score: SplitScore | None = None,
    as_starts: bool = False,
    progress: bool = False,
) -> Learned:
    """With `max_leaves` alone, the best tree of at most that size; else the smallest that passes.

    `Bench` states the standard. When no tree meets it, the best one found is returned. The search
    starts at the size `smallest`, and a greater one ends it sooner.
    The chosen tree then drops terms for as long as it plays as well, unless the trees are wanted
    `as_starts` for tuning. Then they keep their terms, and come in more shapes.
    """
    config = config or DAggerConfig()
    check_fits(teacher, env.spaces, "teacher")
    form, budget = form_for(teacher, config, limits), Budget(env, max_env_steps)
    if budget.left < (least := MIN_EPISODES * env.max_steps):
        raise MimicError(f"DAgger needs {least} steps or more in {env.name}.")
    searching = max_leaves is None or target_return is not None
    largest = max_leaves or config.largest
    if not 1 <= smallest <= largest:
        raise MimicError(f"smallest must be from 1 to {largest}, not {smallest}.")
    if smallest > 1 and not searching:
        raise MimicError("smallest is for the size search: give target_return, or no max_leaves.")
    # Under a tight budget, gathering gets half of it; the search expects to try a few sizes.
    share = budget.left / 2 / (config.rounds * (2 if searching else 1))
    bench_key, key = jax.random.split(key)
    bench = Bench(bench_key, budget, teacher, target_return, config.screen_episodes, share / 2)
    shape = round_shape(env, config, share, bench.longest_episode)
    rounds = Rounds(
        key,
        budget,
        bench,
        teacher,
        config,
        form,
        shape,
        largest,
        row_weights,
        split_score,
        as_starts,
    )
    candidates: list[Candidate] = []
    bar = progress_bar("Distilling", None if searching else config.rounds, " rounds", progress)

    def run(size: int) -> Iterator[Candidate]:
        if candidates and budget.left < 2 * math.prod(shape):
            return
        for candidate in rounds.run(size):
            candidates.append(candidate)
            bar.set_postfix_str(f"{size} leaves, return {candidate.mean():.4g}", refresh=False)
            bar.update()
            yield candidate

    with bar:
        if searching:
            sizes = largest, smallest
            passed = smallest_passing(lambda n: _try_size(run(n), bench, n == largest), *sizes)
        else:
            passed, _ = None, list(run(largest))
        chosen = passed or bench.best(candidates)
        smaller = _smaller(chosen.student, candidates, rounds)
        if not as_starts and config.term_price > 0 and form.leaf_features:
            chosen = _thinned(chosen, rounds, bench, None if passed else chosen)
    smaller = [student for student in smaller if student.leaves < chosen.student.leaves]
    met_standard = passed is not None if searching else None
    return Learned(
        chosen.student, met_standard, candidates, smaller, budget.used, bench.longest_episode
    )


def smallest_passing(
    attempt: Callable[[int], Candidate | None], largest: int, smallest: int = 1
) -> Candidate | None:
    """Double the size until one passes, then halve the gap below it until that is a quarter."""
    failed, size = smallest - 1, smallest
    while (passed := attempt(size)) is None:
        if size == largest:
            return None
        failed, size = size, min(2 * size, largest)
    while passed.student.leaves - failed > max(passed.student.leaves // 4, 1):
        size = (failed + passed.student.leaves) // 2
        if (smaller := attempt(size)) is None:
            failed = size
        passed = smaller or passed
    return passed


def _try_size(run: Iterator[Candidate], bench: Bench, is_last: bool) -> Candidate | None:
    nearest = math.inf
    for candidate in run:
        if bench.passes(candidate):
            return candidate
        nearest = min(nearest, bench.shortfall(candidate))
        if not is_last and nearest > _GIVE_UP.get(candidate.round + 1, math.inf):
            break
    return None


def _thinned(chosen: Candidate, rounds: Rounds, bench: Bench, rival: Candidate | None) -> Candidate:
    """Raise the price of a term for as long as the tree passes."""
    for dearer in _DEARER_TERMS:
        student = rounds.revise(chosen.student, dearer=dearer)
        if student.parameters < chosen.student.parameters:
            thinner = bench.enter(student, chosen.size, chosen.round)
            if not bench.passes(thinner, rival):
                break
            chosen = thinner
    return chosen


def _smaller(student: Student, candidates: list[Candidate], rounds: Rounds) -> list[Student]:
    """At each size, the best tree that was tried; where none was, `student` cut back."""
    best = {c.student.leaves: c.student for c in sorted(candidates, key=Candidate.mean)}
    found = [best.get(size) or rounds.revise(student, size) for size in sizes_below(student.leaves)]
    by_size = {each.leaves: each for each in reversed(found)}
    return [by_size[size] for size in sorted(by_size)]
