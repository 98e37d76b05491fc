"""From an environment and a teacher to a measured student."""

import math
from typing import Any

import jax
from jax import Array

from mimic_jax import journal
from mimic_jax.budget import Budget
from mimic_jax.config.distill import DistillConfig, Learner
from mimic_jax.config.lmut import LMUTConfig
from mimic_jax.config.training import TrainingConfig
from mimic_jax.envs import Env, GymnaxEnv
from mimic_jax.errors import MimicError
from mimic_jax.learners import dagger
from mimic_jax.learners.lmut.online import check_spaces
from mimic_jax.pipeline import learning, measuring, teaching
from mimic_jax.pipeline.run import Run
from mimic_jax.pipeline.teaching import Teacher
from mimic_jax.teachers.callback import explaining_failures
from mimic_jax.teachers.trained import Trained

# How a step budget is shared. The last two are shares of what training leaves.
TRAINING_SHARE, CHECK_SHARE, MEASURING_SHARE = 0.6, 0.05, 0.25
_CHECK_EPISODES = 4
_MIN_EPISODES = _CHECK_EPISODES + dagger.MIN_EPISODES + measuring.MIN_EPISODES
# Training splits the same key, and the first few folds of a key are those splits.
_OWN_KEYS = 2**30


def distill(
    key: Array,
    env: Env,
    teacher: Any = None,
    config: DistillConfig | None = None,
    *,
    learner: Learner | None = None,
    training: TrainingConfig | None = None,
    report: bool = True,
    progress: bool = False,
    **changes: Any,
) -> Run:
    """Distil a teacher into a tree, and measure both on fresh episodes.

    Args:
        teacher: A Policy, the result of `train`, or anything `load_teacher` takes. Without one,
            a teacher is trained, with `training` as its settings.
        config: What is asked for. `**changes` set its fields, as in `max_leaves=8`.
        learner: A DAggerConfig or LMUTConfig, in place of the method's preset.
        report: Gather what `report.html` needs. Without it, `Run.save` writes no report.
    """
    if isinstance(learner, LMUTConfig) and config is None:
        changes.setdefault("method", "lmut")
    config = (config or DistillConfig()).replace(**changes)
    if teacher is not None and training is not None:
        raise MimicError("Training settings have no use when a teacher is given.")
    with explaining_failures():
        given = None if teacher is None else teaching.as_teacher(teacher, env)
        learner = checked_learner(env, given, config, learner)
        if given is not None:
            return distill_teacher(key, env, given, config, learner, None, progress, report)
        training = budgeted_training(env, config, training)
        trained = teaching.train(key, env, training, progress=progress)
        return distill_teacher(key, env, trained, config, learner, training, progress, report)


def checked_learner(
    env: Env, teacher: Teacher | None, config: DistillConfig, learner: Learner | None
) -> Learner:
    """The learner's settings, once it is clear that the run can be done. No teacher means ours."""
    learner = learner or config.learner
    if type(learner) is not type(config.learner):
        raise MimicError(f"The method {config.method!r} cannot use a {type(learner).__name__}.")
    built_in_head = "q_values" if env.spaces.discrete else "tanh"
    head = built_in_head if teacher is None else teaching.policy_of(teacher).head
    needs = {"viper": ("q_values", "logits"), "lmut": ("q_values",)}.get(config.method)
    if needs and head not in needs:
        gives = head if head in ("q_values", "logits") else "actions alone"
        raise MimicError(
            f"The method {config.method!r} needs a teacher that gives {' or '.join(needs)} for "
            f"discrete actions, and this one gives {gives}. Use the method 'dagger'."
        )
    for features in (config.split_features, config.leaf_features, config.report_features):
        env.spaces.columns(features)
    if getattr(learner, "leaves", None) == "constant" and (
        config.leaf_features or config.max_terms
    ):
        raise MimicError("leaf_features and max_terms have no use with constant leaves.")
    if isinstance(learner, LMUTConfig):
        learner = learner.replace(max_leaves=config.max_leaves or learner.max_leaves)
        check_spaces(env.spaces, learner)
        if learner.data == "experience" and not isinstance(teacher, Trained | None):
            raise MimicError(
                "Experience Training needs the transitions that the teacher saw while it trained, "
                "which only a teacher from `train` has."
            )
    episodes = _MIN_EPISODES + learning.TUNING_EPISODES * (config.objective == "return")
    least = math.ceil(episodes * env.max_steps / (1 if teacher else 1 - TRAINING_SHARE))
    if config.max_env_steps is not None and config.max_env_steps < least:
        raise MimicError(
            f"max_env_steps must be at least {least:,}, as an episode of {env.name} can take "
            f"{env.max_steps:,} steps. Raise it, or shorten episodes with max_episode_steps."
        )
    return learner


def budgeted_training(
    env: Env, config: DistillConfig, training: TrainingConfig | None
) -> TrainingConfig:
    training = teaching.training_config(env, training)
    share = TRAINING_SHARE * (config.max_env_steps or math.inf)
    return training.replace(max_env_steps=int(min(training.max_env_steps, share)))


def distill_teacher(
    key: Array,
    env: Env,
    teacher: Teacher,
    config: DistillConfig,
    learner: Learner,
    training: TrainingConfig | None,
    progress: bool,
    report: bool = True,
) -> Run:
    """Everything after training. `training` is given when this run trained the teacher."""
    keys = jax.random.split(jax.random.fold_in(key, _OWN_KEYS), 4)
    check_key, learn_key, measure_key, report_key = keys
    policy = teaching.policy_of(teacher)
    used = teacher.env_steps if training and isinstance(teacher, Trained) else 0
    left = (config.max_env_steps or math.inf) - used
    if config.check_teacher and training is None:
        check = Budget(env, max(CHECK_SHARE * left, _CHECK_EPISODES * env.max_steps))
        teaching.refuse_if_random(check_key, check, policy)
        used, left = used + check.used, left - check.used
    for_learning = min((1 - MEASURING_SHARE) * left, left - measuring.MIN_EPISODES * env.max_steps)

    learned, learner, notes = learning.learn(
        learn_key, env, teacher, config, learner, for_learning, progress
    )
    # Whatever a resumed run took over, what it reports is played anew.
    journal.close()
    config = config.replace(episodes=config.episodes or measuring.default_episodes(env))
    budget = Budget(env, left - learned.env_steps)
    measured = measuring.measure(
        measure_key,
        budget,
        learned.student,
        learned.smaller,
        policy,
        config.episodes or 0,
        learning.sample_shape(env, learner, learned),
        progress,
    )
    evidence = None
    if report:
        from mimic_jax.report.evidence import gather

        pair = config.report_features
        evidence = gather(report_key, budget, learned.student, policy, measured.seen, pair)
    return Run(
        evidence=evidence,
        student=learned.student,
        teacher=teacher,
        measured=measured,
        met_standard=learned.met_standard,
        notes=(*teaching.missed_target(teacher), *notes, *_measuring_notes(measured, config)),
        candidates=learned.candidates,
        tuned=learned.tuned,
        env_name=env.name,
        simulator="gymnax" if isinstance(env, GymnaxEnv) else "gymnasium",
        env_customised=env.customised,
        env_steps=used + learned.env_steps + budget.used,
        config=config,
        learner=learner,
        training=training,
    )


def _measuring_notes(measured: measuring.Measurement, config: DistillConfig) -> list[str]:
    notes = []
    if measured.teacher.returns.low <= measured.random.returns.high:
        notes.append("The teacher is not clearly better than random play.")
    if (played := len(measured.student.episodes.returns)) != config.episodes:
        notes.append(f"The step budget left room for {played} of {config.episodes} episodes.")
    return notes
