"""Arguments of the commands that play. Imports no JAX, so that `--help` is quick."""

import argparse
import dataclasses
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional, Suppress

from mimic_jax.config.base import Settings, setting
from mimic_jax.config.dagger import DAggerConfig
from mimic_jax.config.distill import DistillConfig, Learner
from mimic_jax.config.lmut import LMUTConfig
from mimic_jax.config.training import DQNConfig, TD3Config, TrainingConfig
from mimic_jax.errors import MimicError

_UNPREFIXED = tyro.conf.arg(name="")
EnvName = Annotated[Positional[str], tyro.conf.arg(metavar="ENV")]


@dataclasses.dataclass(frozen=True)
class EnvOptions(Settings):
    """How the environment is built."""

    env_kwargs: str = "{}"
    """Arguments for its constructor, as JSON: '{"gravity": -5.0}'."""
    feature_names: tuple[str, ...] | None = None
    """A name for each feature of the flat observation."""
    action_names: tuple[str, ...] | None = None
    """A name for each action."""
    max_episode_steps: int | None = None
    """Cut episodes off here, in place of the environment's own limit."""
    workers: int | None = None
    """Processes for Gymnasium: by default one a core. 1 runs one simulator in this process."""
    step_timeout: float | None = 60.0
    """Seconds that a Gymnasium simulator may take over a step."""

    def keywords(self) -> dict[str, Any]:
        """As arguments of `make_env`."""
        keywords = dataclasses.asdict(self)
        try:
            return {"kwargs": json.loads(keywords.pop("env_kwargs")), **keywords}
        except ValueError as error:
            raise MimicError(
                f"--env-kwargs must be JSON, such as '{{\"g\": 9.8}}': {error}."
            ) from error


@dataclasses.dataclass(frozen=True)
class TeacherOptions:
    """What a teacher's own file does not say."""

    teacher_config: Path | None = None
    """A TOML file: what the teacher outputs, its normalisation, action scaling and names."""
    vecnormalize: str | None = None
    """A Stable-Baselines3 agent's VecNormalize file, or "none"."""

    def keywords(self) -> dict[str, Any]:
        """As arguments of `load_teacher`."""
        return {"description": self.teacher_config, "vecnormalize": self.vecnormalize}


@dataclasses.dataclass(frozen=True)
class _Plays(Settings):
    line: Suppress[str] = dataclasses.field(default="", kw_only=True)
    """The command as it was typed."""

    def execute(self) -> int:
        from mimic_jax.cli import commands

        commands.execute(self, self.line)  # type: ignore[arg-type]
        return 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Writes(_Plays):
    seed: int = setting(0, at_least=0, at_most=2**32 - 1)
    """The same seed gives the same result on one device and version."""
    out: Path | None = None
    """The folder to write. By default one under runs/ for each distinct command."""
    overwrite: bool = False
    """Replace the run that is in the folder."""
    reward_target: float | None = None
    """Train the teacher until it confidently reaches this return."""
    environment: Annotated[EnvOptions, _UNPREFIXED] = EnvOptions()
    dqn: DQNConfig = DQNConfig()
    td3: TD3Config = TD3Config()

    def training(self) -> TrainingConfig | None:
        """The teacher's settings, where any of `--dqn.*` or `--td3.*` was given."""
        changed = [config for config in (self.dqn, self.td3) if config != type(config)()]
        if len(changed) > 1:
            raise MimicError("Give --dqn settings for discrete actions or --td3 ones, not both.")
        return changed[0] if changed else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Distill(_Writes):
    """Turn a teacher into a small tree. Without --teacher, train one first."""

    env: EnvName
    """A gymnax id, else a Gymnasium id; gymnasium:ID forces Gymnasium; module:ID is your own."""
    teacher: str | None = None
    """A folder from train, a Stable-Baselines3 zip, an ONNX or TOML file, or module:function."""
    goal: Annotated[DistillConfig, _UNPREFIXED] = DistillConfig()
    loading: Annotated[TeacherOptions, _UNPREFIXED] = TeacherOptions()
    dagger: DAggerConfig = DAggerConfig()
    lmut: LMUTConfig = LMUTConfig()

    def learner(self) -> Learner:
        uses_lmut = self.goal.method == "lmut"
        used, unused = (self.lmut, self.dagger) if uses_lmut else (self.dagger, self.lmut)
        if unused != type(unused)():
            flags = "--dagger" if uses_lmut else "--lmut"
            raise MimicError(f"{flags} settings have no use with --method {self.goal.method}.")
        return used


@dataclasses.dataclass(frozen=True, kw_only=True)
class Train(_Writes):
    """Train a teacher: Averaged-DQN for discrete actions, TD3 for continuous ones."""

    env: EnvName
    """A gymnax id, else a Gymnasium id; gymnasium:ID forces Gymnasium; module:ID is your own."""
    max_env_steps: int | None = None
    """The step budget."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluate(_Plays):
    """Play a student or a teacher, and report its return."""

    policy: Annotated[Positional[str], tyro.conf.arg(metavar="POLICY")]
    """student.json or its folder, or anything that --teacher takes."""
    env: EnvName
    """A gymnax id, else a Gymnasium id; gymnasium:ID forces Gymnasium; module:ID is your own."""
    episodes: int | None = setting(None, at_least=1, at_most=1_000_000)
    """By default 1,000 in gymnax and 100 in Gymnasium."""
    seed: int = setting(0, at_least=0, at_most=2**32 - 1)
    """Chooses the start states."""
    json: bool = False
    """Print JSON."""
    environment: Annotated[EnvOptions, _UNPREFIXED] = EnvOptions()
    loading: Annotated[TeacherOptions, _UNPREFIXED] = TeacherOptions()


def distill_defaults(words: Sequence[str]) -> Any:
    """The method and preset decide the other settings' defaults, so they are read first."""
    parser = argparse.ArgumentParser("mimic-jax distill", add_help=False, allow_abbrev=False)
    parser.add_argument("--method", default="dagger")
    parser.add_argument("--preset", default="default")
    chosen, _ = parser.parse_known_args(words)
    learner = DistillConfig(method=chosen.method, preset=chosen.preset).learner
    line = shlex.join(["mimic-jax", "distill", *words])
    return argparse.Namespace(
        line=line, **{"lmut" if chosen.method == "lmut" else "dagger": learner}
    )
