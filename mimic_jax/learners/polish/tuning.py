"""Tune several students at once, give the leaders more steps, and keep only what validates."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from mimic_jax.budget import Budget
from mimic_jax.envs import Env, GymnaxEnv
from mimic_jax.learners.choosing import Bench, Candidate
from mimic_jax.learners.polish.ablation import thinner
from mimic_jax.learners.polish.evolution import Evolution, telling_step
from mimic_jax.learners.polish.genome import Genome
from mimic_jax.policy import Policy
from mimic_jax.progress import progress_bar
from mimic_jax.student import Student

COMPILED_STEPS, HOSTED_STEPS = 100_000_000, 3_000_000
PARAMETER_PRICE = 2e-4
"""What a parameter must earn, as a share of the teacher's advantage over random play."""
# First mutations. Long ones leave the teacher's way of playing, and sometimes find a better.
_STEPS, _FINE_STEP = (1.0, 3.0, 3.0), 0.3
_TELLING_LOSS, _TRIAL_SHARE = 0.1, 0.1
"""In a simulator, mutations start long enough to cost this share of the teacher's advantage, as
found within this share of the steps."""


class _Stage(NamedTuple):
    students: int
    share: float
    thins: bool = False


_COMPILED = (_Stage(9, 0.5), _Stage(4, 0.27), _Stage(2, 0.13, True), _Stage(1, 0.1, True))
_HOSTED = (_Stage(3, 0.25), _Stage(1, 0.25), _Stage(1, 0.25, True), _Stage(1, 0.25, True))


class Tuned(NamedTuple):
    student: Student
    improved: bool
    """False when nothing validated better than the start, which is then the student."""
    met_standard: bool | None
    smaller: list[Student]
    """The best known at each smaller size."""
    env_steps: int


def tune(
    key: Array,
    env: Env,
    teacher: Policy,
    start: Student,
    observations: np.ndarray,
    others: Sequence[Student] = (),
    *,
    reshaped: Sequence[Student] = (),
    steps: int | None = None,
    max_env_steps: float | None = None,
    smallest: bool = False,
    target_return: float | None = None,
    sparse: bool = True,
    rounded: bool = True,
    progress: bool = False,
) -> Tuned:
    """The student with the best return found, and never one that validates worse than `start`.

    Args:
        observations: Typical states [rows, features], which set the size of mutations.
        others: Further starts, most promising first. A budget has room for only a few.
        reshaped: Starts that are tried besides those, with short mutations.
        steps: Environment steps for evolution. `max_env_steps` bounds validation as well.
        smallest: Prefer the smallest student that meets `Bench`'s standard.
        sparse: Drop the terms that earn less than `PARAMETER_PRICE`.
    """
    compiled, budget = isinstance(env, GymnaxEnv), Budget(env, max_env_steps)
    steps = int(min(steps or (COMPILED_STEPS if compiled else HOSTED_STEPS), budget.left * 0.6))
    stages = _COMPILED if compiled else _HOSTED
    bench_key, key = jax.random.split(key)
    price = PARAMETER_PRICE * sparse
    bench = Bench(bench_key, budget, teacher, target_return, None, budget.left / 100, price)
    starts = [start, *others][: stages[0].students // 2 + 1 if compiled else stages[0].students]
    capacity = max(int(student.trees.n_nodes.max()) for student in (*starts, *reshaped))
    keys = (jax.random.fold_in(key, number) for number in itertools.count())

    unit = 1.0
    if not compiled:
        trial = Budget(env, _TRIAL_SHARE * steps)
        genome = Genome(start, observations, capacity)
        unit = telling_step(next(keys), trial, genome, _TELLING_LOSS * bench.advantage)
        budget.used, steps = budget.used + trial.used, steps - trial.used

    def evolve(student: Student, step: float) -> Evolution:
        return Evolution(next(keys), budget, Genome(student, observations, capacity), unit * step)

    def thinned(candidate: Candidate, evolution: Evolution) -> Evolution:
        students = list(thinner(candidate.student, observations, rounded))
        for student in students:
            if bench.keeps_up(fewer := bench.enter(student, student.leaves, 0), candidate):
                entered.append(fewer)
                return evolve(student, _FINE_STEP)
        # Steps that this one has no use for may repair the least of the losses.
        if students and evolution.has_converged:
            return evolve(students[-1], _STEPS[0])
        # A simulator has one evolution left by now, so it cannot try both ways.
        return evolve(students[-1], _FINE_STEP) if students and not compiled else evolution

    first = bench.enter(start, start.leaves, 0)
    field = [evolve(each, step) for step in _STEPS for each in starts][: stages[0].students]
    field += [evolve(each, _STEPS[0]) for each in reshaped]
    entered: list[Candidate] = []
    latest: dict[Candidate, Evolution] = {}
    with progress_bar("Tuning on return", steps, " steps", progress) as bar:
        for number, stage in enumerate(stages, start=1):
            if latest:
                leaders = bench.leaders(list(latest), stage.students)
                thins = stage.thins and sparse
                field = [thinned(c, latest[c]) if thins else latest[c] for c in leaders]
            latest = {}
            for evolution in field:
                allowance = stage.share * steps / len(field)
                while allowance > 0 and (taken := evolution.advance()):
                    allowance -= taken
                    bar.update(min(taken, steps - bar.n))
                student = evolution.genome.student_at(evolution.point, rounded)
                latest[bench.enter(student, student.leaves, number)] = evolution
            entered += latest
            if number == 1 and not compiled:
                # So few generations may set the best start back, before they take it further.
                latest[first] = field[0]

    by_size = {
        size: bench.best([c for c in entered if c.student.leaves == size])
        for size in sorted({c.student.leaves for c in entered})
    }
    chosen = _choose(bench, first, list(by_size.values()), smallest)
    thin = [c for c in entered if not c.round or stages[c.round - 1].thins]
    if sparse and not compiled and not smallest and chosen not in (first, *thin):
        # A simulator's few episodes cannot price a term, so an unthinned tree must clearly win.
        rival = bench.best(thin)
        chosen = rival if bench.keeps_up(rival, chosen) and bench.beats(rival, first) else chosen
    known = {s.leaves: s for s in reversed(others)} | {n: c.student for n, c in by_size.items()}
    smaller = [known[size] for size in sorted(known) if size < chosen.student.leaves]
    met_standard = bench.passes(chosen) if smallest else None
    return Tuned(chosen.student, chosen is not first, met_standard, smaller, budget.used)


def _choose(bench: Bench, first: Candidate, by_size: list[Candidate], smallest: bool) -> Candidate:
    for candidate in by_size if smallest else ():
        if bench.passes(candidate) and bench.beats(candidate, first):
            return candidate
    best = bench.best(by_size)
    return best if bench.beats(best, first) else first
