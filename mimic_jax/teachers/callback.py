"""Run a teacher that JAX cannot trace from inside compiled code.

An exception cannot cross compiled code intact. So a row on which the teacher fails becomes NaN,
which every driver refuses, and the cause travels beside it: see `explaining_failures`.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.errors import MimicError, summary
from mimic_jax.teachers.native import Form
from mimic_jax.teachers.reading import Reading

# JAX has a callback's inputs copied by another thread once they reach 100 KiB. Where every thread
# is in a callback, as on one core or in a sweep, it waits for ever.
_BLOCK_BYTES = 96 * 2**10
# Not a context variable, as XLA may call back on a thread of its own.
_listeners: list[list[BaseException]] = []


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    """Add to a MimicError raised inside what a teacher last failed with. Outside, that is a
    warning."""
    heard: list[BaseException] = []
    _listeners.append(heard)
    try:
        yield
    except MimicError as error:
        if not heard:
            raise
        if not isinstance(heard[0], KeyboardInterrupt):
            raise MimicError(f"{error} {heard[0]}") from heard[0]
    finally:
        _listeners.pop()
    if _interrupted(heard):
        raise heard[0]


@dataclasses.dataclass(frozen=True, eq=False)
class HostCall:
    """Inputs [rows, inputs] -> values [rows, width], by way of Python."""

    function: Callable[[Any], Any]
    form: Form
    batched: bool
    reading: Reading
    n_actions: int
    origin: str

    def __call__(self, _: None, inputs: Array) -> Array:
        call = jax.custom_batching.custom_vmap(self._in_blocks)

        @call.def_vmap
        def as_more_rows(size: int, _: Any, stacked: Array) -> tuple[Array, bool]:
            values = call(stacked.reshape(-1, stacked.shape[-1]))
            return values.reshape(size, stacked.shape[1], self.reading.width), True

        return call(inputs)

    def _in_blocks(self, inputs: Array) -> Array:
        count = max(-(-inputs.size * inputs.dtype.itemsize // _BLOCK_BYTES), 1)
        size = max(len(inputs) // count, 1)
        result = jax.ShapeDtypeStruct((size, self.reading.width), np.float32)
        padded = jnp.pad(inputs, ((0, -len(inputs) % size), (0, 0)), "edge")
        blocks = padded.reshape(-1, size, inputs.shape[1])
        values = jax.lax.map(lambda block: jax.pure_callback(self._from_jax, result, block), blocks)
        return values.reshape(-1, self.reading.width)[: len(inputs)]

    def run(self, rows: np.ndarray) -> tuple[np.ndarray, MimicError | None]:
        """The values, NaN where the teacher failed, and the first failure."""
        values = np.full((len(rows), self.reading.width), np.nan, np.float32)
        failure = None
        if self.batched:
            try:
                values[:] = self._read(self.form.unflatten(rows), len(rows))
            except (Exception, SystemExit) as error:
                failure = self._failure(f"a batch of {len(rows)} observations", error)
        else:
            # Drivers pad their batches, so a failure on one row must not spoil the others.
            for row, observation in enumerate(self.form.split(rows)):
                try:
                    values[row] = self._read(observation, None)
                except (Exception, SystemExit) as error:
                    failure = failure or self._failure(show_observation(rows[row]), error)
        invalid = np.flatnonzero(~self.reading.valid(values, self.n_actions, np))
        if failure is None and len(invalid):
            complaint = MimicError(self.reading.complaint(values[invalid[0]], self.n_actions))
            failure = self._failure(show_observation(rows[invalid[0]]), complaint)
        return values, failure

    def _read(self, observations: Any, rows: int | None) -> np.ndarray:
        return self.reading.take(self.function(observations), rows, np)

    def _from_jax(self, inputs: Array) -> np.ndarray:
        rows = np.asarray(inputs)
        failure: BaseException | None
        try:
            # Callers may retry after NaN, and that must not undo a Ctrl-C.
            if any(map(_interrupted, _listeners)):
                raise KeyboardInterrupt
            values, failure = self.run(rows)
        except KeyboardInterrupt as interrupt:
            if not _listeners:
                raise
            values, failure = np.full((len(rows), self.reading.width), np.nan, "f"), interrupt
        # What the teacher makes of NaN is only the echo of an earlier fault.
        if failure is not None and np.isfinite(rows).all():
            _report(failure)
        return values

    def _failure(self, given: str, error: BaseException) -> MimicError:
        failure = MimicError(f"{self.origin} failed on {given}: {summary(error)}.")
        failure.__cause__ = error
        return failure


def show_observation(row: np.ndarray) -> str:
    shown = ", ".join(f"{value:.4g}" for value in row[:8])
    return f"the features [{shown}{', ...' if len(row) > 8 else ''}]"


def _report(failure: BaseException) -> None:
    if not _listeners:
        warnings.warn(str(failure), RuntimeWarning, stacklevel=1)
    for heard in _listeners:
        if not _interrupted(heard):
            heard[:] = [failure]


def _interrupted(heard: list[BaseException]) -> bool:
    return bool(heard) and isinstance(heard[0], KeyboardInterrupt)
