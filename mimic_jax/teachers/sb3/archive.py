"""Read an SB3 zip without running code from it: JSON for the settings, tensors for the rest."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mimic_jax.errors import MimicError, summary
from mimic_jax.storage import MAX_TEXT_BYTES
from mimic_jax.teachers.sb3.tensors import MAX_WEIGHT_BYTES, read_member, read_tensors


def read_data(path: Path) -> dict[str, Any]:
    """The model's attributes. What SB3 pickled is also there as text, and only that is used."""
    content = _read_member(path, "data", MAX_TEXT_BYTES)
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise MimicError(f"The 'data' member of {path} is not JSON: {error}.") from error
    for name in ("policy_class", "policy_kwargs", "observation_space", "action_space"):
        if not isinstance(data, dict) or not isinstance(data.get(name), dict):
            raise MimicError(f"{path} is not a Stable-Baselines3 model: it gives no {name}.")
    return data


def read_weights(path: Path) -> dict[str, np.ndarray]:
    content = _read_member(path, "policy.pth", MAX_WEIGHT_BYTES)
    try:
        return read_tensors(content)
    except MimicError as error:
        raise MimicError(f"Cannot use the policy.pth in {path}: {error}") from error
    except Exception as error:
        raise MimicError(f"The policy.pth in {path} is damaged ({summary(error)}).") from error


def _read_member(path: Path, name: str, limit: int) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            if name not in archive.namelist():
                raise MimicError(f"{path} is not a Stable-Baselines3 model: it holds no {name!r}.")
            size = archive.getinfo(name).file_size
            if size > limit:
                raise MimicError(f"{name!r} in {path} is over the limit of {limit >> 20} MiB.")
            return read_member(archive, archive.getinfo(name), limit)
    except MimicError:
        raise
    except Exception as error:  # zipfile passes on the errors of each decompressor
        raise MimicError(f"Cannot read {path} as a zip ({summary(error)}).") from error
