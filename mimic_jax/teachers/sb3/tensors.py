"""Read what `torch.save` makes of a state dict. Importing torch would take most of a short run."""

import io
import math
import re
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from mimic_jax.errors import MimicError
from mimic_jax.teachers.sb3.pickles import read_pickle

MAX_WEIGHT_BYTES, _MAX_INDEX_BYTES = 512 * 2**20, 2**20

_TYPES = {
    f"{name}Storage": np.dtype(kind)
    for name, kind in {
        **{"Half": "<f2", "BFloat16": jnp.bfloat16, "Float": "<f4", "Double": "<f8"},
        **{"Bool": "?", "Byte": "u1", "Char": "i1", "Short": "<i2", "Int": "<i4", "Long": "<i8"},
    }.items()
}
_ALLOWED = re.compile(
    rf"collections\.OrderedDict|torch\.({'|'.join(_TYPES)})"
    r"|torch\._utils\._rebuild_(tensor_v2|parameter|parameter_with_state)"
)
_HEADER_PICKLES = 3
"""Before version 1.6, a file began with a magic number, a protocol and the machine's word sizes."""


class _View(NamedTuple):
    """A tensor, as places in a flat array that it may share with others."""

    dtype: np.dtype[Any]
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_tensors(content: bytes) -> dict[str, np.ndarray]:
    """Each tensor in float32, by name. A damaged file can raise almost anything."""
    read = _from_zip if content.startswith(b"PK") else _from_stream
    views, numbers_of = read(io.BytesIO(content))
    # A tensor may claim more numbers than it stores.
    _check_size(sum(4 * math.prod(view.shape) for view in views.values()))
    stored = {view.storage: view.dtype for view in views.values()}
    numbers = {storage: numbers_of(storage, dtype) for storage, dtype in stored.items()}
    return {name: _array(view, numbers[view.storage]) for name, view in views.items()}


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int) -> bytes:
    # zipfile unpacks the other methods without limit, whatever size a member declares.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is neither stored nor deflated")
    with archive.open(member) as stream:
        return stream.read(min(member.file_size, most))


_Contents = tuple[dict[str, _View], Callable[[str, np.dtype[Any]], np.ndarray]]


def _from_zip(stream: io.BytesIO) -> _Contents:
    archive = zipfile.ZipFile(stream)
    members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
    _check_size(sum(member.file_size for member in members.values()))

    def read(name: str, most: int = MAX_WEIGHT_BYTES) -> bytes:
        return read_member(archive, members[name], most)

    swapped = "byteorder" in members and read("byteorder") == b"big"

    def numbers_of(storage: str, dtype: np.dtype[Any]) -> np.ndarray:
        numbers = np.frombuffer(read(f"data/{storage}"), dtype)
        return numbers.byteswap() if swapped else numbers

    return _views(_next_pickle(io.BytesIO(read("data.pkl", _MAX_INDEX_BYTES)))), numbers_of


def _from_stream(stream: io.BytesIO) -> _Contents:
    index = io.BytesIO(stream.getbuffer()[:_MAX_INDEX_BYTES])
    *_, tensors, order = (_next_pickle(index) for _ in range(_HEADER_PICKLES + 2))
    views, stored = _views(tensors), {}
    sizes = {view.storage: view.dtype.itemsize for view in views.values()}
    stream.seek(index.tell())
    for storage in order:
        stored[storage] = stream.read(int.from_bytes(stream.read(8), "little") * sizes[storage])
    return views, lambda storage, dtype: np.frombuffer(stored[storage], dtype)


def _next_pickle(stream: io.BytesIO) -> Any:
    return read_pickle(stream, _ALLOWED, "a set of tensors")


def _views(tensors: Any) -> dict[str, _View]:
    def view(tensor: Any) -> _View:
        if tensor.name.startswith("_rebuild_parameter"):
            tensor = tensor.arguments[0]
        (_, kind, storage, *_), offset, shape, strides, _, _, *flags = tensor.arguments
        if any(flags):
            raise ValueError("a tensor is stored negated")
        sizes = (offset, *shape, *strides)
        if len(sizes) > 32 or not all(type(size) is int and 0 <= size < 2**40 for size in sizes):
            raise ValueError("a tensor has impossible sizes")
        return _View(_TYPES[kind.name], storage, offset, shape, strides)

    if not all(isinstance(name, str) for name in tensors):
        raise ValueError("a tensor has no name")
    return {name: view(tensor) for name, tensor in tensors.items()}


def _array(view: _View, numbers: np.ndarray) -> np.ndarray:
    reach = sum((size - 1) * step for size, step in zip(view.shape, view.strides, strict=True))
    if all(view.shape) and view.offset + reach >= len(numbers):
        raise ValueError("a tensor reaches past its numbers")
    strides = [step * numbers.itemsize for step in view.strides]
    placed = np.lib.stride_tricks.as_strided(numbers[view.offset :], view.shape, strides)
    return placed.astype(np.float32, order="C")


def _check_size(size: int) -> None:
    if size > MAX_WEIGHT_BYTES:
        raise MimicError(f"Its weights are over the limit of {MAX_WEIGHT_BYTES >> 20} MiB.")
