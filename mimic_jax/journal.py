"""Keep the slow steps of a run on disk, so that the same run started again can skip them.

A run is a function of its seed. So it resumes by doing its quick steps again and reading the
others, each filed under a digest of its inputs.
"""

import contextlib
import contextvars
import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors.numpy

from mimic_jax import storage

Record = TypeVar("Record", bound=tuple[Any, ...])

SHORT_RUN_SECONDS, QUICK_STEP_SECONDS = 10.0, 0.1
_MOST_BYTES_A_SECOND = 2**23


class _Journal:
    def __init__(self, folder: Path) -> None:
        self._folder, self._opened = folder, time.monotonic()
        self._witnesses: dict[str, str] = {}

    def recall(self, kind: Any, compute: Callable[[], Record], inputs: Any) -> Record:
        if kind.__name__ not in self._witnesses:
            # The first step of each kind is always done. If one comes out differently, as after
            # a change to the user's code or the device, no earlier entry is found.
            self._witnesses[kind.__name__] = _digest(first := compute())
            return first
        path = self._folder / _digest((self._witnesses, kind.__name__, inputs))
        with contextlib.suppress(OSError, safetensors.SafetensorError, TypeError):
            return kind(**safetensors.numpy.load(path.read_bytes()))
        started = time.monotonic()
        record: Any = jax.block_until_ready(compute())
        now, size = time.monotonic(), sum(field.nbytes for field in record)
        worth_it = now - started >= QUICK_STEP_SECONDS + size / _MOST_BYTES_A_SECOND
        if worth_it and now - self._opened >= SHORT_RUN_SECONDS:
            arrays = {name: np.array(a, order="C") for name, a in record._asdict().items()}
            storage.write_atomic(path, safetensors.numpy.save(arrays))
        return record


_OPEN: contextvars.ContextVar[_Journal | None] = contextvars.ContextVar("journal", default=None)


@contextlib.contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """The folder must belong to one command: its environment and settings are in no digest."""
    token = _OPEN.set(_Journal(folder))
    try:
        yield
    finally:
        _OPEN.reset(token)


def close() -> None:
    """Compute every later step afresh."""
    _OPEN.set(None)


def recalled(kind: type[Record], compute: Callable[[], Record], *inputs: Any) -> Record:
    """`compute()`, which gives a `kind`, a named tuple of arrays; or what it gave before."""
    journal = _OPEN.get()
    return compute() if journal is None else journal.recall(kind, compute, inputs)


def _digest(values: Any) -> str:
    digest = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(values):
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(
            leaf.dtype, jax.dtypes.prng_key
        )
        array = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
        digest.update(f"{path}{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:32]
