"""VecNormalize's statistics, from a live wrapper or from its pickle."""

import io
import re
import types
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from mimic_jax.errors import MimicError, summary
from mimic_jax.storage import read_bounded
from mimic_jax.teachers.inputs import Normalisation
from mimic_jax.teachers.sb3.pickles import StandIn, read_pickle

_ALLOWED = re.compile(
    r"stable_baselines3\.common\.[\w.]+\.(VecNormalize|RunningMeanStd)"
    r"|gym(nasium)?\.(spaces\.[\w.]+|utils\.seeding\.RandomNumberGenerator[\w.]*)"
    r"|numpy\.(dtype|ndarray|random\.[\w.]+)"
    r"|numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)"
    r"|collections\.OrderedDict|builtins\.getattr"
)


def read_statistics(path: Path, space: gymnasium.Space) -> Normalisation | None:
    """`None` where the wrapper normalised rewards only."""
    content = read_bounded(path)
    try:
        wrapper = read_pickle(io.BytesIO(content), _ALLOWED, "a VecNormalize")
        return statistics_of(_plain(wrapper), space)
    except MimicError as error:
        raise MimicError(f"Cannot use {path}: {error}") from error
    except Exception as error:  # a damaged pickle can raise almost anything
        raise MimicError(f"{path} is not a saved VecNormalize ({summary(error)}).") from error


def statistics_of(wrapper: Any, space: gymnasium.Space) -> Normalisation | None:
    """Flat statistics in the order of `space`'s features."""
    if not wrapper.norm_obs:
        return None

    def flat(moments: Any) -> Normalisation:
        mean = np.ravel(moments.mean)
        deviation = np.sqrt(np.maximum(np.ravel(moments.var) + wrapper.epsilon, 0))
        return Normalisation(mean, deviation, np.full(len(mean), float(wrapper.clip_obs)))

    if not isinstance(wrapper.obs_rms, dict):
        return flat(wrapper.obs_rms)
    if not isinstance(space, gymnasium.spaces.Dict) or wrapper.obs_rms.keys() - space.keys():
        raise MimicError(
            f"The statistics are for a Dict observation with the keys {list(wrapper.obs_rms)}, "
            "which the environment does not have."
        )
    parts = []
    for key, part in space.items():
        size = gymnasium.spaces.flatdim(part)
        unchanged = Normalisation(np.zeros(size), np.ones(size), np.full(size, np.inf))
        parts.append(flat(wrapper.obs_rms[key]) if key in wrapper.obs_rms else unchanged)
    return Normalisation(*map(np.concatenate, zip(*parts, strict=True)))


def _plain(wrapper: StandIn) -> types.SimpleNamespace:
    """The attributes that `statistics_of` reads, with real arrays for the stand-ins."""

    def moments(running: StandIn) -> types.SimpleNamespace:
        return types.SimpleNamespace(**{k: _numbers(running.state[k]) for k in ("mean", "var")})

    state = wrapper.state
    if not _numbers(state["norm_obs"]):
        return types.SimpleNamespace(norm_obs=False)
    running = state["obs_rms"]
    return types.SimpleNamespace(
        norm_obs=True,
        epsilon=_numbers(state["epsilon"]),
        clip_obs=_numbers(state["clip_obs"]),
        obs_rms=moments(running)
        if getattr(running, "name", None) == "RunningMeanStd"
        else {key: moments(part) for key, part in running.items()},
    )


def _numbers(value: Any) -> np.ndarray:
    """Decode the three forms in which NumPy pickles numbers."""
    if isinstance(value, int | float):
        return np.asarray(value, np.float64)
    if value.name == "scalar":
        (dtype, buffer), shape, order = value.arguments, (), "C"
    elif value.name == "_frombuffer":
        buffer, dtype, shape, order = value.arguments
    else:
        _, shape, dtype, fortran, buffer = value.state
        order = "F" if fortran else "C"
    code = dtype.state[1] + dtype.arguments[0]
    if not re.fullmatch(r"[<>|=][fiub]\d", code):
        raise ValueError(f"it holds values of type {code!r}")
    return np.frombuffer(buffer, code).reshape(shape, order=order).astype(np.float64)  # type: ignore[call-overload]
