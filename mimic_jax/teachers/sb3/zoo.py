"""What the RL Zoo keeps beside a zip: the wrappers it trained with, and their statistics."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import yaml

from mimic_jax.errors import MimicError, summary
from mimic_jax.storage import read_bounded

_STATISTICS_NAMES = ("vecnormalize.pkl", "vec_normalize.pkl")
_OFF = ("", "false", "null", "none", "~", "0")

_HARMLESS_WRAPPERS = {
    "ClipAction",
    "ClipReward",
    "FlattenObservation",
    "Monitor",
    "NormalizeReward",
    "RecordEpisodeStatistics",
    "TimeLimit",
    "TransformReward",
    "VecCheckNan",
    "VecMonitor",
}
"""They change neither the flat features that the agent sees nor what its actions do."""


@dataclasses.dataclass(frozen=True)
class ZooConfig:
    normalize: bool
    time_feature: bool


def find_config(archive: Path) -> Path | None:
    return _find(archive, ("config.yml",))


def find_statistics(archive: Path) -> Path | None:
    return _find(archive, _STATISTICS_NAMES)


def _find(archive: Path, names: tuple[str, ...]) -> Path | None:
    """The Zoo writes ENV_1/ENV.zip, best_model.zip and checkpoints, and ENV_1/ENV/ for them all.

    What it uploads to a model hub lies in one folder, with args.yml.
    """
    parent = archive.absolute().parent
    run_of = re.sub(r"_\d+(_[0-9a-f-]{36})?$", "", parent.name)
    folders = [parent / archive.stem, *([parent / run_of] if run_of != parent.name else [])]
    if (parent / "args.yml").is_file():
        folders.append(parent)
    paths = (folder / name for folder in folders for name in names)
    return next((path for path in paths if path.is_file()), None)


def read_config(path: Path) -> ZooConfig:
    """Refuses wrappers whose effect on observations or actions is not reproduced here."""
    settings = _read_settings(path)
    if str(settings.get("frame_stack", "")).lower() not in (*_OFF, "1"):
        raise _refusal(path, "frame stacking (frame_stack)")
    time_feature = False
    for key in ("env_wrapper", "vec_env_wrapper"):
        for wrapper, arguments in _wrappers(settings.get(key, "")):
            name = wrapper.rpartition(".")[2]
            if name == "TimeFeatureWrapper" and not time_feature:
                if str(arguments.get("test_mode", "")).lower() not in _OFF:
                    raise _refusal(path, f"{wrapper} in test_mode")
                time_feature = True
            elif name not in _HARMLESS_WRAPPERS:
                raise _refusal(path, f"the wrapper {wrapper}")
    # Either a flag, or VecNormalize's arguments as a mapping or as Python text.
    normalize = str(settings.get("normalize", "")).lower()
    rewards_only = re.search(r"norm_obs\W+false", normalize)
    return ZooConfig(normalize not in _OFF and not rewards_only, time_feature)


def _read_settings(path: Path) -> dict[str, Any]:
    content = read_bounded(path, 2**20)
    try:
        # Aliases can make a small file stand for a huge value; the Zoo's files have a few at most.
        if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(content)) > 16:
            raise ValueError("it has too many aliases")
        # BaseLoader ignores tags, so the Zoo's OrderedDict arrives as [[[key, value], ...]].
        document = yaml.load(content, yaml.BaseLoader)
        return dict(document[0] if isinstance(document, list) else document)
    except (yaml.YAMLError, ValueError, TypeError, IndexError, RecursionError) as error:
        raise MimicError(f"{path} is not an RL Zoo config ({summary(error)}).") from error


def _wrappers(entry: Any) -> list[tuple[str, dict[str, Any]]]:
    """An entry is a name, {name: arguments}, or a list of those."""
    if isinstance(entry, list):
        return [wrapper for item in entry for wrapper in _wrappers(item)]
    if isinstance(entry, dict):
        return [(name, given if isinstance(given, dict) else {}) for name, given in entry.items()]
    return [] if entry.lower() in _OFF else [(entry, {})]


def _refusal(path: Path, what: str) -> MimicError:
    return MimicError(
        f"{path} says that the agent was trained with {what}, which is not reproduced here. "
        "Give an environment that applies it (as module:id), and a copy of the zip "
        "outside this folder."
    )
