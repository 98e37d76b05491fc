"""What a user says about a teacher that the teacher cannot say itself, and its TOML form."""

import dataclasses
import math
from pathlib import Path
from typing import Literal, Self

import numpy as np

from mimic_jax.config.base import Settings, setting
from mimic_jax.errors import MimicError
from mimic_jax.storage import MAX_TEXT_BYTES, read_toml
from mimic_jax.teachers.inputs import Normalisation

Gives = Literal["q_values", "logits", "actions"]
Numbers = float | tuple[float, ...]
"""One number for every entry, or one each."""

NO_STATISTICS = "none"
"""As `vecnormalize`: the agent's observations were not normalised."""


@dataclasses.dataclass(frozen=True)
class Description(Settings):
    """The keys of a teacher's TOML file. `None` means not said."""

    source: str | None = None
    """The teacher's file or folder. Never code."""
    gives: Gives | None = None
    """What its outputs are."""
    output: str | int | None = None
    """Which of several outputs to use, by name or by position from 0."""
    batched: bool | None = None
    """Whether it takes a batch of observations. A function takes one unless this is true."""
    flat: bool | None = None
    """Whether a function takes the flat features, not the environment's own form."""
    time_feature: bool | None = None
    """Append 1 - step / time limit to the observation, before any normalisation."""
    time_limit: int | None = setting(None, at_least=1)
    """The time feature's limit, where it is not the environment's own."""
    vecnormalize: str | None = None
    """A saved VecNormalize, or "none"."""
    observation_mean: Numbers | None = None
    """Subtracted from the observation."""
    observation_std: Numbers | None = None
    """Then divides it."""
    observation_clip: float | None = setting(None, above=0)
    """Then the result is clipped to within this of 0."""
    action_scale: Numbers | None = None
    """Multiplies continuous outputs."""
    action_offset: Numbers | None = None
    """Is then added to them."""
    action_mapping: Literal["clip", "rescale", "tanh"] | None = None
    """Then they are clipped to the bounds, rescaled from [-1, 1], or squashed and rescaled."""
    feature_names: tuple[str, ...] | None = None
    """Names for the environment's features."""
    action_names: tuple[str, ...] | None = None
    """Names for its actions."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Paths in the file are relative to it."""
        keys = read_toml(path, MAX_TEXT_BYTES)
        try:
            described = cls().replace(**keys)
        except (ValueError, TypeError, RecursionError) as error:
            raise MimicError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error
        paths = {
            key: str(path.parent / Path(keys[key]).expanduser())
            for key in ("source", "vecnormalize")
            if keys.get(key, NO_STATISTICS) != NO_STATISTICS
        }
        return described.replace(**paths)

    def normalisation(self) -> Normalisation | None:
        stated = (self.observation_mean, self.observation_std, self.observation_clip)
        if stated == (None, None, None):
            return None
        if self.vecnormalize is not None:
            raise MimicError("Give vecnormalize, or observation_mean, _std and _clip, not both.")
        pairs = zip(stated, (0.0, 1.0, math.inf), strict=True)
        return Normalisation(*(np.array(unit if v is None else v, float) for v, unit in pairs))

    def settles_normalisation(self) -> bool:
        return self.vecnormalize is not None or self.normalisation() is not None

    def refuse(self, keys: tuple[str, ...], why: str) -> None:
        """A key that would have no effect is an error, as its author expects one."""
        for key in keys:
            if getattr(self, key) is not None:
                raise MimicError(f"The teacher's {key} cannot be set: {why}.")


INPUT_KEYS = (
    "time_feature",
    "time_limit",
    "vecnormalize",
    "observation_mean",
    "observation_std",
    "observation_clip",
)
CALL_KEYS = ("output", "batched", "flat")
ACTION_KEYS = ("action_scale", "action_offset", "action_mapping")


def how_to_declare(key: str, example: str) -> str:
    return (
        f"Set {key} = {example} in a TOML file given as --teacher-config, "
        "or pass it to load_teacher."
    )
