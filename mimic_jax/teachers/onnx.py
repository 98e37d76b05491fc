"""An ONNX file as a policy, run by ONNX Runtime."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from mimic_jax.envs import Env
from mimic_jax.errors import MimicError, import_extra, summary
from mimic_jax.policy import Policy
from mimic_jax.storage import read_bounded
from mimic_jax.teachers.callables import Callee, wrap
from mimic_jax.teachers.description import Description
from mimic_jax.teachers.native import Form
from mimic_jax.teachers.preparing import described_preparation, flat_space, prepared_space

_DTYPES = {"float": "float32", "double": "float64"}


class _Input(NamedTuple):
    name: str
    key: str | None
    """The entry of a Dict observation that feeds it, or None for the whole observation."""
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """For one observation."""
    batch: int | None
    """Its leading axis: a fixed size, -1 for any size, or None where it has no batch axis."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Graph:
    session: Any
    inputs: list[_Input]
    names: list[str]
    batched: bool

    def __call__(self, observation: Any) -> dict[str, Any]:
        feed = {}
        for name, key, dtype, shape, batch in self.inputs:
            values = np.asarray(observation if key is None else observation[key], dtype)
            values = values.reshape(shape if batch is None else (-1, *shape))
            feed[name] = np.repeat(values, batch, 0) if batch and batch > 1 else values
        results = self.session.run(self.names, feed)
        if (copies := self.inputs[0].batch or 1) > 1:
            results = [r[0] if np.shape(r)[:1] == (copies,) else r for r in results]
        return dict(zip(self.names, results, strict=True))


def load_onnx(path: Path, env: Env, described: Description) -> Policy:
    described.refuse(("flat",), "an ONNX graph states the shape of its input")
    session, preparation = _open(path), described_preparation(described, env)
    space, flat = prepared_space(env, preparation), flat_space(env, preparation)
    declared = session.get_inputs()
    # The environment's own form first, then the flat features.
    for candidate in (space, flat):
        if inputs := _match_all(declared, candidate):
            break
    else:
        takes = ", ".join(f"{given.name!r} of shape {given.shape}" for given in declared)
        raise MimicError(
            f"{path} takes {takes or 'no input'}, but {env.name} gives {_show(space)}"
            f"{' with the time feature' if described.time_feature else ''}. A graph must take "
            "that or the flat features, with or without a batch axis."
        )
    any_batch = all(given.batch == -1 for given in inputs)
    if described.batched and not any_batch:
        raise MimicError(f"The teacher is described as batched, but {path} has a fixed batch size.")
    batched = any_batch and described.batched is not False
    graph = _Graph(session, inputs, [output.name for output in session.get_outputs()], batched)
    advice = "If it works on one observation only, set batched = false." if batched else ""
    callee = Callee(graph, None, Form.of(candidate), batched, str(path), advice)
    return wrap(callee, preparation, env, described)


def onnx_files(path: Path) -> list[Path]:
    """The graph, and the files of external data in which it keeps weights."""
    content, found = read_bounded(path, 2**31), set()
    # Protobuf for the entry {key: "location", value: ...}; the value's length is a varint.
    for match in re.finditer(rb"\n\x08location\x12([\x80-\xff]?[\x00-\x7f])", content):
        length = sum((byte & 127) << 7 * index for index, byte in enumerate(match[1]))
        name = content[match.end() : match.end() + length].decode(errors="replace")
        found.add(path.parent / name)
    folder = path.parent.resolve()
    return [path, *sorted(f for f in found if f.is_file() and f.resolve().is_relative_to(folder))]


def _open(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "onnx", "Running an ONNX teacher")
    options = runtime.SessionOptions()
    # Its threads spin between calls, on the cores that step the simulators.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise MimicError(f"Cannot read {path} as ONNX: {summary(error)}.") from error


def _match_all(declared: list[Any], space: gymnasium.Space[Any]) -> list[_Input]:
    """Empty unless every input is fed. A Dict's entries feed the inputs of the same names."""
    if isinstance(space, gymnasium.spaces.Dict):
        inputs = [_match(given, given.name, space.spaces.get(given.name)) for given in declared]
    else:
        inputs = [_match(given, None, space) for given in declared] if len(declared) == 1 else []
    return [] if None in inputs else [given for given in inputs if given]


def _match(given: Any, key: str | None, space: gymnasium.Space[Any] | None) -> _Input | None:
    kind = re.fullmatch(r"tensor\((float(?:16)?|double|u?int\d+|bool)\)", given.type)
    if space is None or space.shape is None or not kind:
        return None
    dtype = np.dtype(_DTYPES.get(kind[1], kind[1]))
    sizes = [size if isinstance(size, int) and size > 0 else -1 for size in given.shape]
    # Whole numbers would round a float observation; a free size could mean the one-hot features.
    if dtype.kind != "f" and np.dtype(space.dtype).kind == "f":
        return None
    free = (-1,) if isinstance(space, gymnasium.spaces.Box) else ()
    # A size is no batch axis if it could be the observation's, which may be its one-hot features.
    whole = [gymnasium.spaces.flatdim(space)]
    for shape in (space.shape, (math.prod(space.shape),)):
        for batch, rest in ((sizes[:1], sizes[1:]), ([], sizes)):
            if len(rest) != len(shape) or (batch == sizes == whole != [1]):
                continue
            if all(size in (wanted, *free) for size, wanted in zip(rest, shape, strict=True)):
                return _Input(given.name, key, dtype, shape, batch[0] if batch else None)
    return None


def _show(space: gymnasium.Space[Any]) -> str:
    if isinstance(space, gymnasium.spaces.Box):
        return f"{space.dtype} observations of shape {space.shape}"
    return str(space)
