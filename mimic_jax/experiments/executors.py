"""Where jobs run: in threads over the local devices, or on a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

from mimic_jax.errors import MimicError, import_extra

MOST_CPU_JOBS = 8
"""Past this, threads mostly wait for Python's lock; use Dask workers."""
ACCELERATOR_WIDTH = 8
_DASK_BACKLOG = 32


class Place(NamedTuple):
    executor: Executor
    room: Callable[[], int]
    """How many batches of jobs may be under way now."""
    width: int
    """How many jobs of one shape to vmap together."""


@contextlib.contextmanager
def local(jobs: int | None, width: int | None) -> Iterator[Place]:
    """By default a thread for each device, or on a CPU for each core."""
    import jax

    from mimic_jax.envs.pool import usable_cores
    from mimic_jax.hardware import on_accelerator

    on_cpu = not on_accelerator()
    count = jobs or max(jax.local_device_count(), on_cpu * min(usable_cores(), MOST_CPU_JOBS))
    executor = ThreadPoolExecutor(count)
    try:
        # Under vmap every lane pays for every branch, which on a CPU costs more than it saves.
        yield Place(executor, lambda: count, width or (1 if on_cpu else ACCELERATOR_WIDTH))
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def cluster(address: str, jobs: int | None, width: int | None) -> Iterator[Place]:
    """Dask runs the jobs of a lost worker again elsewhere."""
    distributed = import_extra("distributed", "cluster", "A sweep with a scheduler")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MimicError(f"Cannot reach a Dask scheduler at {address}: {error}.") from error
    with client:
        yield Place(
            client.get_executor(pure=False),
            lambda: jobs or _DASK_BACKLOG + sum(client.nthreads().values()),
            width or 1,
        )
