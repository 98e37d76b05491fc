"""Tune a student's numbers on episode return, by evolution."""

from mimic_jax.learners.polish.halving import halved
from mimic_jax.learners.polish.recording import recorded
from mimic_jax.learners.polish.tuning import Tuned, tune

__all__ = ["Tuned", "halved", "recorded", "tune"]
