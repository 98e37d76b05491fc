"""Atomic writes, bounded reads, and JSON documents that state their kind and format version."""

import dataclasses
import hashlib
import json
import math
import operator
import os
import tomllib
import uuid
from pathlib import Path
from typing import Any

from mimic_jax.errors import MimicError
from mimic_jax.spaces import Spaces

FORMAT_VERSION = 1
MAX_DOCUMENT_BYTES, MAX_TEXT_BYTES, MAX_TOML_BYTES = 256 * 2**20, 64 * 2**20, 2**20


def write_atomic(path: Path, content: str | bytes) -> None:
    """After any crash, `path` holds all of its old content or all of the new."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise MimicError(f"Cannot write {path}: {error.strerror}.") from error


def read_bounded(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe or a device states no size.
            too_big = os.fstat(file.fileno()).st_size > limit
            content = b"" if too_big else file.read(limit + 1)
    except OSError as error:
        raise MimicError(f"Cannot read {path}: {error.strerror}.") from error
    if too_big or len(content) > limit:
        raise MimicError(f"{path} is over the limit of {limit >> 20} MiB.")
    return content


def read_toml(path: Path, limit: int = MAX_TOML_BYTES) -> dict[str, Any]:
    content = read_bounded(path, limit)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise MimicError(f"Cannot read {path}: save it as UTF-8, which TOML requires.") from error
    except (ValueError, RecursionError) as error:
        raise MimicError(f"Cannot read {path} as TOML: {str(error).rstrip('.')}.") from error


def digest(path: Path) -> str:
    """The file's SHA-256."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise MimicError(f"Cannot read {path}: {error.strerror}.") from error


def write_document(path: Path, kind: str, body: dict[str, Any], indent: int | None = 2) -> None:
    document = {"kind": kind, "format_version": FORMAT_VERSION, **body}
    from_numpy = operator.methodcaller("tolist")
    text = json.dumps(
        document, indent=indent, ensure_ascii=False, allow_nan=False, default=from_numpy
    )
    write_atomic(path, text + "\n")


def read_document(path: Path, kind: str) -> dict[str, Any]:
    """The body that `write_document` was given."""
    content = read_bounded(path, MAX_DOCUMENT_BYTES)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise MimicError(f"Cannot read {path} as JSON: {error}.") from error
    if not isinstance(document, dict) or document.pop("kind", None) != kind:
        raise MimicError(f"{path} is not a mimic_jax {kind} file.")
    version = document.pop("format_version", None)
    if version != FORMAT_VERSION:
        raise MimicError(
            f"{path} has format version {version!r}, and this mimic_jax reads version "
            f"{FORMAT_VERSION}. Upgrade mimic_jax to open it."
        )
    return document


def spaces_to_json(spaces: Spaces) -> dict[str, Any]:
    """JSON has no infinity, so an absent bound is `null`."""
    return {
        name: [None if isinstance(v, float) and math.isinf(v) else v for v in values]
        for name, values in dataclasses.asdict(spaces).items()
    }


def spaces_from_json(body: dict[str, Any]) -> Spaces:
    """Raises KeyError, TypeError or ValueError on damage, for the caller to name the file."""

    def bounds(name: str, absent: float, *lengths: int) -> tuple[float, ...]:
        if len(body[name]) not in lengths:
            raise ValueError(f"{name} has {len(body[name])} entries, not {lengths[0]}")
        return tuple(absent if value is None else float(value) for value in body[name])

    features, actions = body["feature_names"], body["action_names"]
    if not features or not actions:
        raise ValueError("it names no features or no actions")
    action_low = bounds("action_low", -math.inf, len(actions), 0)
    return Spaces(
        feature_names=tuple(features),
        feature_low=bounds("feature_low", -math.inf, len(features)),
        feature_high=bounds("feature_high", math.inf, len(features)),
        observation_shape=tuple(int(size) for size in body["observation_shape"]),
        action_names=tuple(actions),
        action_low=action_low,
        action_high=bounds("action_high", math.inf, len(action_low)),
    ).renamed(features, actions)
