"""From a preset's name, a TOML file or a mapping to a study."""

import copy
import importlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mimic_jax.errors import MimicError, did_you_mean
from mimic_jax.experiments import grid
from mimic_jax.experiments.cells import Study
from mimic_jax.experiments.jobs import module_named
from mimic_jax.experiments.settings import changed, check_keys, names_of
from mimic_jax.storage import read_toml

PRESETS = {"lmut-paper": "paper", "robustness": "robust", "dagger-poster": "poster"}
"""Each package has a `plan` module, with the settings FULL and QUICK and the function `study`."""


def plan(
    source: str | os.PathLike[str] | Mapping[str, Any],
    quick: bool,
    changes: Mapping[str, Any],
    trust_code: bool,
) -> Study:
    name, folder = "Sweep", Path()
    if isinstance(source, Mapping):
        keys = copy.deepcopy(dict(source))
    elif source in PRESETS:
        keys = {"preset": source}
    else:
        path = Path(source).expanduser()
        name, folder, keys = path.stem, path.parent, _read(path, trust_code)
    for dotted, value in changes.items():
        _put(keys, dotted, value)
    if "preset" in keys:
        return _preset(keys.pop("preset"), keys, quick)
    if quick:
        raise MimicError(f"Only a preset has a quick size: {', '.join(PRESETS)}.")
    return grid.study(name, keys, folder)


def _preset(name: Any, keys: dict[str, Any], quick: bool) -> Study:
    if not isinstance(name, str) or name not in PRESETS:
        hint = did_you_mean(str(name), PRESETS) or f" The presets are {', '.join(PRESETS)}."
        raise MimicError(f"There is no preset {name!r}.{hint}")
    module = importlib.import_module(f"{__package__}.{PRESETS[name]}.plan")
    size = module.QUICK if quick else module.FULL
    check_keys(keys, names_of(size), f"The preset {name}")
    config = changed(size, keys)
    differing = [key for key in keys if getattr(config, key) != getattr(size, key)]
    notes = ["quick size"] * quick + [f"{key} = {keys[key]}" for key in differing]
    return module.study(config)._replace(name=f"{name} ({', '.join(notes)})" if notes else name)


def _read(path: Path, trust_code: bool) -> dict[str, Any]:
    if not path.exists():
        hint = did_you_mean(path.name, PRESETS) or f" The presets are {', '.join(PRESETS)}."
        raise MimicError(f"{path} is neither a preset nor a file.{hint}")
    keys = read_toml(path)
    for text in _texts([keys.get(name) for name in ("envs", "teachers", "measures")]):
        if not trust_code and module_named(text):
            raise MimicError(
                f"{path} names code ({text}), and opening a file never runs code. "
                "If you trust that code, pass --trust-code."
            )
    return keys


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([item for key, item in value.items() if key != "kwargs"])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def _put(keys: dict[str, Any], dotted: str, value: Any) -> None:
    *path, last = dotted.split(".")
    for name in path:
        keys = keys.setdefault(name, {})
        if not isinstance(keys, dict):
            raise MimicError(f"Cannot set {dotted}: {name} is not a table.")
    keys[last] = value
