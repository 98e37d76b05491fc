"""Whether to take the routes that suit a CPU, or those that suit a GPU or TPU."""

import os

import jax

FORCE = "MIMIC_JAX_ACCELERATOR_PATH"
"""Set to 1 before anything is compiled, this takes the accelerator's routes on any device."""


def on_accelerator() -> bool:
    return os.environ.get(FORCE) == "1" or jax.default_backend() != "cpu"
