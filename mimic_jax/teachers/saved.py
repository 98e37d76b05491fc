"""A trained teacher as a folder: `teacher.json` beside its weights and experience."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from mimic_jax import storage
from mimic_jax.errors import MimicError
from mimic_jax.policy import Policy
from mimic_jax.spaces import Spaces
from mimic_jax.stats import Interval
from mimic_jax.teachers.arrays import read_arrays, write_arrays
from mimic_jax.teachers.networks import Network, mean_output
from mimic_jax.teachers.scaling import Units
from mimic_jax.teachers.trained import Experience, Trained

DOCUMENT = "teacher.json"
WEIGHTS = "weights.safetensors"
EXPERIENCE = "experience.safetensors"


def save_teacher(trained: Trained, folder: Path | str) -> None:
    """Write the folder. `teacher.json` comes last, and names the other files by their digests."""
    if not isinstance(trained, Trained):
        raise MimicError(
            f"save_teacher takes the whole result of train, not a {type(trained).__name__}."
        )
    folder, policy = Path(folder), trained.policy
    write_arrays(folder / WEIGHTS, policy.params)
    write_arrays(folder / EXPERIENCE, trained.experience)
    body = {
        "reward_target": trained.reward_target,
        "reached_target": trained.reached_target,
        "validation": trained.validation._asdict(),
        "env_steps": trained.env_steps,
        "layers": len(policy.params.weights),
        "sha256": {name: storage.digest(folder / name) for name in (WEIGHTS, EXPERIENCE)},
        "spaces": storage.spaces_to_json(policy.spaces),
        "history": trained.history,
    }
    storage.write_document(folder / DOCUMENT, "teacher", body)


def load_trained(folder: Path | str) -> Trained:
    """What `save_teacher` wrote."""
    folder = Path(folder)
    body = storage.read_document(folder / DOCUMENT, "teacher")
    try:
        return _trained(folder, body)
    except KeyError as error:
        raise MimicError(f"{folder / DOCUMENT} is damaged: it lacks {error}.") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise MimicError(
            f"The teacher in {folder} is damaged: {str(error).rstrip('.')}."
        ) from error


def _trained(folder: Path, body: dict[str, Any]) -> Trained:
    for name in (WEIGHTS, EXPERIENCE):
        if storage.digest(folder / name) != body["sha256"][name]:
            raise ValueError(f"{name} is not the file that {DOCUMENT} was saved with")
    spaces = storage.spaces_from_json(body["spaces"])
    networks = jax.device_put(_read_networks(folder / WEIGHTS, body["layers"], spaces))
    target, reached = body["reward_target"], body["reached_target"]
    if not isinstance(reached, type(None) if target is None else bool):
        raise ValueError(f"reached_target is {reached!r}")
    return Trained(
        policy=Policy(networks, mean_output, "q_values" if spaces.discrete else "tanh", spaces),
        reward_target=None if target is None else float(target),
        reached_target=reached,
        validation=Interval(*(float(body["validation"][name]) for name in Interval._fields)),
        history=tuple((int(steps), float(mean)) for steps, mean in body["history"]),
        env_steps=int(body["env_steps"]),
        experience=read_arrays(folder / EXPERIENCE, Experience(np.zeros(0), np.zeros(0))),
    )


def _read_networks(path: Path, layers: int, spaces: Spaces) -> Network:
    if layers not in range(1, 1000):
        raise ValueError(f"it claims {layers!r} layers")
    leaf: Any = 0
    weights = {f"Dense_{i}": {"kernel": leaf, "bias": leaf} for i in range(layers)}
    networks = read_arrays(path, Network(weights, Units(leaf, leaf, leaf)))
    ends = networks.units.centre, networks.weights[f"Dense_{layers - 1}"]["bias"]
    if tuple(end.shape[-1] for end in ends) != (spaces.n_features, spaces.n_actions):
        raise ValueError(f"its networks do not fit its {spaces.describe()}")
    return networks
