"""Run the learner that a distillation asks for, and then any tuning, within a step budget."""

import math

import jax
from jax import Array

from mimic_jax.budget import Budget
from mimic_jax.config.dagger import DAggerConfig
from mimic_jax.config.distill import DistillConfig, Learner
from mimic_jax.config.lmut import LMUTConfig
from mimic_jax.envs import Env, GymnaxEnv
from mimic_jax.learners import dagger, lmut
from mimic_jax.pipeline import teaching
from mimic_jax.pipeline.teaching import Teacher
from mimic_jax.policy import Mixture, Policy
from mimic_jax.student import Student
from mimic_jax.teachers.trained import Trained

_IMITATION_SHARE = 0.3
"""Of a step budget, when tuning follows."""
TUNING_EPISODES = 5
"""A step budget must hold this many more episodes of the greatest length, for tuning."""


def learn(
    key: Array,
    env: Env,
    teacher: Teacher,
    config: DistillConfig,
    learner: Learner,
    steps: float,
    progress: bool,
) -> tuple[dagger.Learned, Learner, tuple[str, ...]]:
    """What was learned, the settings as the budget left them, and notes on what fell short."""
    policy, notes, imitating = teaching.policy_of(teacher), tuple[str, ...](), steps
    if config.objective == "return":
        imitating = max(_IMITATION_SHARE * steps, dagger.MIN_EPISODES * env.max_steps)
    if isinstance(learner, LMUTConfig):
        learner = _lmut_within(learner, imitating, env)
        learned, notes = _learn_lmut(key, env, teacher, learner, progress)
    else:
        learned = dagger.learn(
            key,
            env,
            policy,
            learner,
            max_leaves=config.max_leaves,
            target_return=config.target_return,
            limits=config,
            max_env_steps=imitating,
            as_starts=config.objective == "return",
            progress=progress,
        )
    if config.objective == "return":
        budget = Budget(env, steps - learned.env_steps)
        learned, more = _tune(key, budget, policy, learned, config, learner, progress)
        notes += more
    return learned, learner, (*notes, *_search_notes(learned, config))


def sample_shape(env: Env, learner: Learner, learned: dagger.Learned) -> tuple[int, int]:
    """Streams and steps for a sample of play: DAgger's own, whose rollout is compiled already."""
    config = learner if isinstance(learner, DAggerConfig) else DAggerConfig()
    return dagger.round_shape(env, config, longest=learned.longest_episode)


def _tune(
    key: Array,
    budget: Budget,
    teacher: Policy,
    learned: dagger.Learned,
    config: DistillConfig,
    learner: Learner,
    progress: bool,
) -> tuple[dagger.Learned, tuple[str, ...]]:
    from mimic_jax.learners import polish

    env, start = budget.env, learned.student
    sample_key, tune_key = jax.random.split(jax.random.fold_in(key, 2**30))
    shape = sample_shape(env, learner, learned)
    seen = budget.sample(sample_key, Mixture(teacher, start.policy, 0.5, 0.0), shape)
    observations, reshaped = seen.observations.reshape(-1, env.spaces.n_features), []
    room = config.max_leaves or start.leaves
    smaller = [student for student in (*learned.smaller, start) if student.leaves < room]
    # These starts are long shots, for which a simulator has no steps to spare.
    if smaller and isinstance(learner, DAggerConfig) and isinstance(env, GymnaxEnv):
        features = env.spaces.columns(config.split_features)
        reshaped = polish.halved(smaller[-1], observations, features)
    tuned = polish.tune(
        tune_key,
        env,
        teacher,
        start,
        observations,
        _other_starts(learned),
        reshaped=reshaped,
        steps=config.tuning_steps,
        max_env_steps=budget.left - seen.steps.size,
        smallest=learned.met_standard is not None,
        target_return=config.target_return,
        sparse=isinstance(learner, DAggerConfig) and learner.term_price > 0,
        rounded=isinstance(learner, DAggerConfig) and learner.digits == "few",
        progress=progress,
    )
    driver = Mixture(teacher, tuned.student.policy, 0.0, 0.0)
    seen = budget.collect(sample_key, driver, *seen.steps.shape)
    learned = learned._replace(
        student=polish.recorded(tuned.student, seen) if tuned.improved else tuned.student,
        met_standard=tuned.met_standard,
        smaller=[polish.recorded(student, seen) for student in tuned.smaller],
        env_steps=learned.env_steps + budget.used + tuned.env_steps,
        tuned=tuned.improved,
    )
    unchanged = "Tuning on return found nothing better, so this is the tree that imitation gave."
    return learned, () if tuned.improved else (unchanged,)


def _other_starts(learned: dagger.Learned) -> list[Student]:
    """One leaf, then the best tree of each other shape at full size, then the sizes between."""

    def shape(student: Student) -> tuple[int, ...]:
        trees = student.trees
        return (*trees.feature[trees.is_inner], trees.slant[trees.is_inner].any())

    ranked = sorted(learned.candidates, key=lambda candidate: -candidate.mean())
    shapes = {shape(learned.student): learned.student}
    for candidate in ranked:
        if candidate.student.leaves == learned.student.leaves:
            shapes.setdefault(shape(candidate.student), candidate.student)
    return [*learned.smaller[:1], *list(shapes.values())[1:], *learned.smaller[:0:-1]]


def _learn_lmut(
    key: Array, env: Env, teacher: Teacher, config: LMUTConfig, progress: bool
) -> tuple[dagger.Learned, tuple[str, ...]]:
    policy = teaching.policy_of(teacher)
    experience = teacher.experience if isinstance(teacher, Trained) else None
    result = lmut.learn(key, env, policy, config, experience=experience, progress=progress)
    *smaller, student = (
        Student.from_trees(trees, policy.spaces, "q_values")
        for trees in (*result.smaller, result.trees)
    )
    steps = lmut.env_steps(config, env.max_steps)
    return dagger.Learned(student, None, [], smaller, steps), result.notes


def _lmut_within(config: LMUTConfig, steps: float, env: Env) -> LMUTConfig:
    """Halve the episodes of pruning by play, then the transitions, until the budget holds them."""
    while lmut.env_steps(config, env.max_steps) > steps:
        if config.postprune != "play" or lmut.env_steps(config, 0) > steps / 2:
            config = config.replace(
                transitions=math.ceil(config.transitions / 2),
                validation_transitions=math.ceil(config.validation_transitions / 2),
            )
        elif config.play_episodes >= 4:
            config = config.replace(play_episodes=config.play_episodes // 2)
        else:
            config = config.replace(postprune="error")
    return config


def _search_notes(learned: dagger.Learned, config: DistillConfig) -> tuple[str, ...]:
    if learned.met_standard is not False:
        return ()
    standard = (
        "keep 99% of the teacher's advantage over random play"
        if config.target_return is None
        else f"reach a return of {config.target_return:g}"
    )
    largest = max(candidate.size for candidate in learned.candidates)
    return (
        f"No tree of up to {largest} leaves was shown to {standard} and fail no more often than "
        "the teacher. This is the best one found.",
    )
