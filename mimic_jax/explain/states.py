"""Observations as users give them, and what a student makes of them. Imports no JAX."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mimic_jax.errors import MimicError, did_you_mean
from mimic_jax.spaces import Spaces
from mimic_jax.student import Student
from mimic_jax.trees import plain
from mimic_jax.trees.structure import Tree


def as_rows(student: Student, observations: ArrayLike) -> np.ndarray:
    """Float32 [rows, features], from observations that are flat or in the environment's shape."""
    try:
        rows = plain.as_float32(observations)
    except (TypeError, ValueError, OverflowError) as error:
        raise MimicError(f"An observation must be an array of numbers: {error}.") from error
    shape, count = student.spaces.observation_shape, student.spaces.n_features
    if not rows.size or not (
        rows.shape[-1:] == (count,) or rows.shape[-len(shape) :] == shape != ()
    ):
        raise MimicError(f"The student takes {count} features, not an array of shape {rows.shape}.")
    if not np.isfinite(rows).all():
        raise MimicError("An observation holds NaN, infinity or a number too large for float32.")
    return rows.reshape(-1, count)


def as_row(student: Student, observation: ArrayLike | Mapping[str, float]) -> np.ndarray:
    """One observation, which may also be given by feature name, or as a one-hot state's number."""
    spaces = student.spaces
    if isinstance(observation, Mapping):
        given = {feature_index(spaces, name): value for name, value in observation.items()}
        if missing := [name for i, name in enumerate(spaces.feature_names) if i not in given]:
            raise MimicError(f"The observation has no value for {missing[0]!r}.")
        observation = [given[i] for i in range(spaces.n_features)]
    elif student.spaces.one_hot and np.size(observation) == 1:
        state = np.ravel(observation)[0]
        if state not in range(spaces.n_features):
            raise MimicError(f"The states are 0 to {spaces.n_features - 1}, not {state}.")
        observation = np.arange(spaces.n_features) == state
    rows = as_rows(student, observation)
    if len(rows) > 1:
        raise MimicError(f"Expected one observation, not {len(rows)}.")
    return rows[0]


def as_steps(steps: ArrayLike, count: int) -> np.ndarray:
    flat = np.ravel(steps).astype(np.int32)
    if len(flat) not in (1, count):
        raise MimicError(f"Got {len(flat)} step numbers for {count} observations.")
    return np.broadcast_to(flat, count)


def feature_index(spaces: Spaces, feature: str | int) -> int:
    return index_in(spaces.feature_names, feature, "feature")


def index_in(names: Sequence[str], wanted: str | int, kind: str) -> int:
    """The position of a name. A position stands for itself."""
    if wanted in names:
        return names.index(wanted)
    if isinstance(wanted, int | np.integer) and 0 <= wanted < len(names):
        return int(wanted)
    raise MimicError(f"There is no {kind} {wanted!r}.{did_you_mean(str(wanted), names)}")


def is_image(student: Student) -> bool:
    return len(student.spaces.observation_shape) in (2, 3)


def outputs(student: Student, rows: np.ndarray) -> np.ndarray:
    return plain.outputs(student.trees, rows)


def actions(student: Student, rows: np.ndarray) -> np.ndarray:
    return plain.apply_head(outputs(student, rows), student.head, student.spaces)


def action_ranges(student: Student, taken: np.ndarray | None = None) -> np.ndarray:
    """Of each continuous action. Without bounds: the range of the actions `taken`, or else 2."""
    ranges = np.subtract(student.spaces.action_high, student.spaces.action_low)
    if taken is not None and not student.spaces.discrete:
        ranges = np.where(np.isfinite(ranges), ranges, np.ptp(taken, axis=0))
    return np.where(np.isfinite(ranges) & (ranges > 0), ranges, 2)


def seen_range(student: Student) -> tuple[np.ndarray, np.ndarray]:
    """Of each feature, in training. For trees with no such record: the bounds, within reason."""
    trees, spaces = student.trees, student.spaces
    if (trained := trees.visits[:, 0] > 0).any():
        return trees.low[trained, 0].min(0), trees.high[trained, 0].max(0)
    bounds = np.array([spaces.feature_low, spaces.feature_high])
    low, high = np.where((np.abs(bounds) < 1e30).all(0), bounds, [[-1], [1]]).astype(np.float32)
    return low, high


def used_features(student: Student) -> np.ndarray:
    """Those that a split tests or a leaf has a slope on."""
    trees = student.trees
    in_leaves = trees.terms[trees.is_leaf[..., None] & trees.slopes.any(-2)]
    second = trees.second_feature[trees.is_inner & (trees.slant != 0)]
    return np.unique(np.concatenate([trees.feature[trees.is_inner], second, in_leaves]))


def linear_form(trees: Sequence[Tree], leaves: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The outputs of one leaf from each tree as `slopes @ x + intercepts`, in float64."""
    slopes, intercepts = [], []
    for tree, leaf in zip(trees, leaves, strict=True):
        sparse = tree.slopes[leaf].astype(float)
        dense = np.zeros((tree.low.shape[1], len(sparse)))
        np.add.at(dense, tree.terms[leaf], sparse.T)
        slopes.append(dense.T)
        intercepts.append(tree.intercept[leaf] - sparse @ tree.centre[leaf])
    return np.concatenate(slopes), np.concatenate(intercepts)
