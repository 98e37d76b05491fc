"""Read an SB3 zip without running code from it: JSON for the settings, tensors for the rest."""

import io
import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mimic_jax.errors import MimicError, import_extra, summary
from mimic_jax.storage import MAX_TEXT_BYTES

MAX_WEIGHT_BYTES = 512 * 2**20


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
    content = io.BytesIO(_read_member(path, "policy.pth", MAX_WEIGHT_BYTES))
    torch = import_extra("torch", "sb3", "Reading a Stable-Baselines3 zip")
    try:
        # Torch's own format is a zip too, and a tensor may claim more numbers than it stores.
        if zipfile.is_zipfile(content):
            with zipfile.ZipFile(content) as inner:
                _check_size(path, sum(member.file_size for member in inner.infolist()))
        content.seek(0)
        with warnings.catch_warnings(action="ignore"):
            tensors = torch.load(content, weights_only=True, map_location="cpu")
        _check_size(path, sum(4 * tensor.numel() for tensor in tensors.values()))
        return {str(name): tensor.detach().float().numpy() for name, tensor in tensors.items()}
    except MimicError:
        raise
    except Exception as error:
        # Torch's message is left out, as it advises loading the file unsafely.
        raise MimicError(
            f"The policy.pth in {path} is damaged, or holds more than plain tensors "
            f"({type(error).__name__}). Nothing in it was run."
        ) from error


def _read_member(path: Path, name: str, limit: int) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            if name not in archive.namelist():
                raise MimicError(f"{path} is not a Stable-Baselines3 model: it holds no {name!r}.")
            size = archive.getinfo(name).file_size
            if size > limit:
                raise MimicError(f"{name!r} in {path} is over the limit of {limit >> 20} MiB.")
            with archive.open(name) as member:
                return member.read(size)
    except MimicError:
        raise
    except Exception as error:  # zipfile passes on the errors of each decompressor
        raise MimicError(f"Cannot read {path} as a zip ({summary(error)}).") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_WEIGHT_BYTES:
        raise MimicError(
            f"The weights in {path} are over the limit of {MAX_WEIGHT_BYTES >> 20} MiB."
        )
