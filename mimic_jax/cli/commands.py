"""The commands that play: distill, train and evaluate."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any

import jax

from mimic_jax import journal, storage
from mimic_jax.cli.arguments import Distill, Evaluate, Train
from mimic_jax.config.training import TrainingConfig
from mimic_jax.envs import Env, make_env
from mimic_jax.errors import MimicError, import_users, module_of
from mimic_jax.evaluation import evaluate as play
from mimic_jax.explain.summary import summary
from mimic_jax.pipeline import run, teaching
from mimic_jax.pipeline.distill import budgeted_training, checked_learner, distill_teacher
from mimic_jax.pipeline.folder import RunFolder
from mimic_jax.pipeline.measuring import default_episodes
from mimic_jax.student import FILE_NAME, Student
from mimic_jax.teachers import saved, sources
from mimic_jax.teachers.load import explaining_failures, load_teacher, teacher_files
from mimic_jax.teachers.trained import Trained

TEACHER_FILES = (saved.WEIGHTS, saved.EXPERIENCE, saved.DOCUMENT)
# Keeps `evaluate --seed S` off the episodes that `train` and `distill` played with that seed.
_EVALUATION_KEY = 2**30 + 1


def execute(args: Distill | Train | Evaluate, line: str) -> None:
    env = make_env(args.env, **args.environment.keywords())
    with contextlib.closing(env), explaining_failures():
        if isinstance(args, Distill):
            _distill(args, env, line)
        elif isinstance(args, Train):
            _train(args, env)
        else:
            _evaluate(args, env)


def _distill(args: Distill, env: Env, line: str) -> None:
    teacher, training, inputs = None, None, []
    if args.teacher is None:
        if any(args.loading.keywords().values()):
            raise MimicError("--teacher-config and --vecnormalize need a --teacher.")
        training = budgeted_training(env, args.goal, _training(args, env))
    elif args.training() or args.reward_target is not None:
        raise MimicError("Training settings have no use when a --teacher is given.")
    else:
        teacher = teaching.as_teacher(args.teacher, env, **args.loading.keywords())
        inputs = teacher_files(args.teacher, **args.loading.keywords())
    learner = checked_learner(env, teacher, args.goal, args.learner())
    command = {
        **_identity("distill", args, training),
        **dataclasses.asdict(args.goal),
        "learner settings": dataclasses.asdict(learner),
        "teacher": [
            args.teacher if sources.names_code(args.teacher) else None,
            *map(storage.digest, inputs),
        ],
        "vecnormalize": args.loading.vecnormalize,
    }
    files = (*(TEACHER_FILES if training else ()), *run.FILES)
    folder = RunFolder(args.out, env.name, command, files, args.overwrite, inputs)
    code = args.teacher if sources.names_code(args.teacher) else module_of(args.env)
    if not (finished := _is_finished(folder, code)):
        with folder.working() as work:
            teacher = teacher or _trained_in(work, args.seed, env, training)
            key = jax.random.key(args.seed)
            with journal.kept_in(work / ".journal"):
                done = distill_teacher(key, env, teacher, args.goal, learner, training, True)
            done.save(work, seed=args.seed, command=line, overwrite=True)
    result = storage.read_document(folder.path / run.RESULT_FILE, "result")
    print(summary(Student.load(folder.path), result))
    _say_where(folder, finished, ", ".join(run.FILES))


def _train(args: Train, env: Env) -> None:
    training = _training(args, env)
    if args.max_env_steps is not None:
        training = training.replace(max_env_steps=args.max_env_steps)
    command = _identity("train", args, training)
    folder = RunFolder(args.out, f"{env.name}-teacher", command, TEACHER_FILES, args.overwrite)
    if not (finished := _is_finished(folder, module_of(args.env))):
        with folder.working() as work:
            _trained_in(work, args.seed, env, training)
    trained = saved.load_trained(folder.path)
    played = play(_evaluation_key(args.seed), env, trained, default_episodes(env), progress=True)
    print(f"Teacher after {trained.env_steps:,} steps: {played}")
    if trained.reached_target:
        print(f"It reached its reward target of {trained.reward_target:g}.")
    for note in teaching.missed_target(trained):
        print(f"Note: {note}")
    _say_where(folder, finished, "the teacher")


def _evaluate(args: Evaluate, env: Env) -> None:
    path = Path(args.policy)
    is_student = (path / FILE_NAME).is_file() or (
        path.suffix.lower() == ".json" and path.name != saved.DOCUMENT
    )
    source = Student.load(path) if is_student else args.policy
    policy = source if is_student else load_teacher(source, env, **args.loading.keywords())
    episodes = args.episodes or default_episodes(env)
    played = play(_evaluation_key(args.seed), env, policy, episodes, progress=True)
    print(json.dumps({"env": env.name, **played.to_json()}, indent=2) if args.json else played)


def _training(args: Distill | Train, env: Env) -> TrainingConfig:
    training = teaching.training_config(env, args.training())
    if args.reward_target is None:
        return training
    return training.replace(reward_target=args.reward_target)


def _trained_in(work: Path, seed: int, env: Env, training: TrainingConfig | None) -> Trained:
    """Train a teacher, or pick up what an interrupted run of this command left in `work`."""
    if not (work / saved.DOCUMENT).exists():
        checkpoint = work / "checkpoint.safetensors"
        key = jax.random.key(seed)
        trained = teaching.train(key, env, training, progress=True, checkpoint=checkpoint)
        saved.save_teacher(trained, work)
    return saved.load_trained(work)


def _identity(name: str, args: Distill | Train, training: TrainingConfig | None) -> dict[str, Any]:
    environment = args.environment.keywords()
    del environment["workers"], environment["step_timeout"]
    module = module_of(args.env)
    file = module and getattr(import_users(module), "__file__", None)
    return {
        "command": name,
        "env": args.env,
        "env's code": storage.digest(Path(file)) if file else None,
        **environment,
        "seed": args.seed,
        "training settings": training and dataclasses.asdict(training),
    }


def _is_finished(folder: RunFolder, code: str | None) -> bool:
    # Code can read files that no manifest knows of, so its earlier result cannot be trusted.
    if (finished := folder.is_finished()) and code:
        raise MimicError(
            f"{folder.path} already holds a run of this command, and {code} may have changed "
            "since. Choose another --out, or pass --overwrite."
        )
    return finished


def _evaluation_key(seed: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), _EVALUATION_KEY)


def _say_where(folder: RunFolder, was_finished: bool, what: str) -> None:
    if was_finished:
        print(f"This run was already finished in {folder.path}; --overwrite runs it again.")
    else:
        print(f"Wrote {what} to {folder.path}")
