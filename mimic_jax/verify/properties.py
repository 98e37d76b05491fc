"""Read properties from TOML or a dict, and refuse any that is unclear or empty."""

import dataclasses
import math
import numbers
import os
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mimic_jax.errors import MimicError, did_you_mean
from mimic_jax.storage import read_toml
from mimic_jax.student import Student
from mimic_jax.trees.plain import LARGEST, as_float32

MAX_BYTES = 4 * 2**20

_IN_BOX, _AROUND_STATE = ("box", "others"), ("state", "radius")
_KEYS_OF_CLAIM = {
    "always": _IN_BOX,
    "never": _IN_BOX,
    "range": _IN_BOX,
    "max_jump": _IN_BOX,
    "unchanged": _AROUND_STATE,
    "max_change": _AROUND_STATE,
}
_FOR_DISCRETE = ("always", "never", "unchanged")
_FOR_CONTINUOUS = ("range", "max_jump", "unchanged", "max_change")
_OTHERS = {
    "declared": "within the environment's declared bounds",
    "seen": "within the range seen in training",
    "any": "at any value",
}


class Box(NamedTuple):
    """Closed intervals, with finite float32 ends."""

    low: np.ndarray
    high: np.ndarray

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(((self.low <= rows) & (rows <= self.high)).all(-1))


class Among(NamedTuple):
    allowed: list[int]


class Between(NamedTuple):
    low: np.ndarray
    high: np.ndarray


class Steady(NamedTuple):
    state: np.ndarray
    change: np.ndarray


class Smooth(NamedTuple):
    jump: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Property:
    name: str
    box: Box
    claim: Among | Between | Steady | Smooth
    assumption: str = ""


def read_properties(
    source: str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    student: Student,
) -> list[Property]:
    """`source` is a TOML file, its content as a dict, a list of properties or one property."""
    entries: Any = (
        read_toml(Path(source), MAX_BYTES) if isinstance(source, str | os.PathLike) else source
    )
    if isinstance(entries, Mapping) and (headed := {"property", "properties"} & entries.keys()):
        if entries.keys() != {"property"}:
            stray = next(iter(entries.keys() - headed), "properties")
            raise MimicError(f"{stray!r} is not expected. Start each property with [[property]].")
        entries = entries["property"]
    if not entries or not isinstance(entries, Mapping | list | tuple):
        raise MimicError("There are no properties. Start each one with [[property]].")
    properties = []
    for number, entry in enumerate([entries] if isinstance(entries, Mapping) else entries, 1):
        named = isinstance(entry, Mapping) and "name" in entry
        name = str(entry["name"]) if named else f"property {number}"
        try:
            properties.append(_property(name, entry, student))
        except MimicError as error:
            raise MimicError(f"In {repr(name) if named else name}: {error}") from error
    return properties


def seen_box(student: Student) -> Box:
    """The range of the training rows. A tree that saw none holds zeros, and is left out."""
    trees = student.trees
    visited = trees.visits[:, 0] >= min(trees.visits[:, 0].max(), 1)
    return Box(trees.low[visited, 0].min(0), trees.high[visited, 0].max(0))


def _property(name: str, entry: Any, student: Student) -> Property:
    kind, spaces = _kind(entry, student), student.spaces
    value, actions = entry[kind], spaces.action_names
    assumption = ""
    claim: Among | Between | Steady | Smooth
    if _KEYS_OF_CLAIM[kind] is _AROUND_STATE:
        if kind == "unchanged" and value is not True:
            raise MimicError("write unchanged = true.")
        state, box = _neighbourhood(entry, spaces.feature_names)
        change = _sizes(0 if kind == "unchanged" else value, kind, actions, "action", math.inf)
        claim = Steady(state, change)
    else:
        box, assumption = _box(entry, student)
        if kind == "max_jump":
            claim = Smooth(_sizes(value, kind, actions, "action", math.inf))
        elif kind == "range":
            claim = _between(value, actions)
        else:
            listed = _actions(value, kind, actions)
            claim = Among([i for i in range(len(actions)) if (i in listed) == (kind == "always")])
    if spaces.one_hot and kind == "max_jump":
        raise MimicError("max_jump has no meaning where the observation is one of several states.")
    if spaces.one_hot and not box.holds(np.eye(spaces.n_features)).any():
        raise MimicError("the box is empty: the features are one-hot, and no state lies in it.")
    return Property(name, box, claim, assumption)


def _kind(entry: Any, student: Student) -> str:
    """The one claim that the entry makes, once its keys are known to fit together."""
    if not isinstance(entry, Mapping):
        raise MimicError(f"a property must be a table, not {entry!r}.")
    known = ["name", *_IN_BOX, *_AROUND_STATE, *_KEYS_OF_CLAIM]
    for key in entry:
        if key not in known:
            hint = did_you_mean(str(key), known) or f" The keys are {', '.join(known)}."
            raise MimicError(f"there is no key {key!r}.{hint}")
    discrete = student.spaces.discrete
    fitting = _FOR_DISCRETE if discrete else _FOR_CONTINUOUS
    kinds = [key for key in entry if key in _KEYS_OF_CLAIM]
    if len(kinds) != 1 or kinds[0] not in fitting:
        raise MimicError(
            f"with {'discrete' if discrete else 'continuous'} actions, a property takes exactly "
            f"one of {', '.join(fitting)}. This has {' and '.join(kinds) or 'none'}."
        )
    places = _KEYS_OF_CLAIM[kinds[0]]
    if stray := sorted(entry.keys() - {"name", *kinds, *places}):
        raise MimicError(f"{kinds[0]} goes with {' and '.join(places)}, not with {stray[0]}.")
    return kinds[0]


def _box(entry: Mapping[str, Any], student: Student) -> tuple[Box, str]:
    spaces, others = student.spaces, entry.get("others", "declared")
    if others not in list(_OTHERS):
        raise MimicError(f"others must be one of {', '.join(map(repr, _OTHERS))}, not {others!r}.")
    if others == "seen" and not student.trees.visits.any():
        raise MimicError("others is 'seen', but this student has no record of its training rows.")
    defaults = {"declared": (spaces.feature_low, spaces.feature_high), "seen": seen_box(student)}
    bounds = np.array(defaults.get(others, np.outer([-np.inf, np.inf], np.ones(spaces.n_features))))
    bounds, assumed = bounds.astype(float), np.abs(as_float32(bounds)) < LARGEST
    for index, value in _by_name(entry.get("box", {}), "box", spaces.feature_names, "feature"):
        name = repr(spaces.feature_names[index])
        for side, end in _ends(value, name).items():
            bounds[side, index], assumed[side, index] = end, False
        low, high = bounds[:, index]
        if low > high or as_float32(low) == np.inf or as_float32(high) == -np.inf:
            why = f", as its other end is {_OTHERS[others]}" * bool(assumed[:, index].any())
            raise MimicError(f"the box is empty: {name} runs from {low:g} to {high:g}{why}.")
    assumption = f"with features {_OTHERS[others]} where the box sets no limit"
    return _float32_box(*bounds), assumption if assumed.any() else ""


def _neighbourhood(entry: Mapping[str, Any], names: Sequence[str]) -> tuple[np.ndarray, Box]:
    if missing := [key for key in _AROUND_STATE if key not in entry]:
        raise MimicError(f"{missing[0]} is missing.")
    given = entry["state"]
    if isinstance(given, Mapping):
        by_index = dict(_by_name(given, "state", names, "feature"))
        if absent := [name for index, name in enumerate(names) if index not in by_index]:
            raise MimicError(f"state gives no value for {absent[0]!r}.")
        given = [by_index[index] for index in range(len(names))]
    if len(given := _items(given)) != len(names):
        raise MimicError(f"state has {len(given)} values for {len(names)} features.")
    state = np.array([_number(value, "state") for value in given])
    if not np.isfinite(as_float32(state)).all():
        raise MimicError("state must be finite in float32.")
    radius = _sizes(entry["radius"], "radius", names, "feature", 0)
    # The radius counts from the state as written and as rounded, whichever reaches further.
    both = np.stack([state, as_float32(state)])
    return as_float32(state), _float32_box(both.min(0) - radius, both.max(0) + radius)


def _float32_box(low: np.ndarray, high: np.ndarray) -> Box:
    """Rounding keeps order, so whatever lay inside the box rounds to a point inside this one."""
    return Box(*as_float32(np.clip([low, high], -LARGEST, LARGEST)))


def _between(value: Any, names: Sequence[str]) -> Between:
    limits = np.outer([-np.inf, np.inf], np.ones(len(names)))
    per_action = isinstance(value, Mapping) and not value.keys() <= {"min", "max"} - {*names}
    given = _by_name(value, "range", names, "action") if per_action else [(slice(None), value)]
    for index, interval in given:
        for side, end in _ends(interval, "range").items():
            limits[side, index] = end
    if (limits[0] > limits[1]).any():
        raise MimicError(f"the range {value!r} is empty.")
    return Between(*as_float32(limits).astype(float))


def _ends(value: Any, what: str) -> dict[int, float]:
    """An interval's ends: 0 is the low one, and 1 the high one."""
    sides = {"min": 0, "max": 1}
    if isinstance(value, Mapping) and value and value.keys() <= sides.keys():
        return {sides[key]: _number(end, what) for key, end in value.items()}
    if isinstance(value, numbers.Real):
        value = [value, value]
    if len(ends := _items(value)) != 2:
        raise MimicError(
            f"{what} must be [low, high], a number, or a table of min and max, not {value!r}."
        )
    return {side: _number(end, what) for side, end in enumerate(ends)}


def _sizes(value: Any, what: str, names: Sequence[str], kind: str, absent: float) -> np.ndarray:
    """One size for all names, or a table of them."""
    if not isinstance(value, Mapping):
        sizes = np.full(len(names), _number(value, what))
    elif not value:
        raise MimicError(f"{what} names no {kind}.")
    else:
        sizes = np.full(len(names), float(absent))
        for index, size in _by_name(value, what, names, kind):
            sizes[index] = _number(size, what)
    if (sizes < 0).any():
        raise MimicError(f"{what} cannot be negative.")
    return sizes


def _actions(value: Any, what: str, names: Sequence[str]) -> list[int]:
    if not (listed := _items(value)):
        raise MimicError(f"{what} names no action.")
    for item in listed:
        is_index = isinstance(item, numbers.Integral) and not isinstance(item, bool)
        if not (isinstance(item, str) or (is_index and 0 <= item < len(names))):
            raise MimicError(
                f"{what} takes names of actions, or numbers from 0 to {len(names) - 1}, "
                f"not {item!r}."
            )
    return [_index(item, names, "action") if isinstance(item, str) else item for item in listed]


def _by_name(table: Any, what: str, names: Sequence[str], kind: str) -> list[tuple[Any, Any]]:
    if not isinstance(table, Mapping):
        raise MimicError(f"{what} must be a table of {kind} names, not {table!r}.")
    return [(_index(str(name), names, kind), value) for name, value in table.items()]


def _index(name: str, names: Sequence[str], kind: str) -> int:
    if name in names:
        return names.index(name)
    # Editors differ in whether they compose an accent with its letter.
    composed = [unicodedata.normalize("NFC", known) for known in (*names, name)]
    if composed.count(composed[-1]) == 2:
        return composed.index(composed[-1])
    listing = f" The {kind}s are {', '.join(map(repr, names[:12]))}{', ..' * (len(names) > 12)}."
    raise MimicError(f"there is no {kind} {name!r}.{did_you_mean(name, names) or listing}")


def _items(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _number(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
        raise MimicError(f"{what} takes numbers, not {value!r}.")
    try:
        return float(value)
    except OverflowError as error:
        raise MimicError(f"{what} holds a number that is too large.") from error
