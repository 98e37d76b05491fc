"""Intervals and confidence bounds for the mean of episode returns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES, _BATCH = 2000, 100


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.5g} [{self.low:.5g}, {self.high:.5g}]"


def mean_interval(values: ArrayLike) -> Interval:
    """The mean with its 95% percentile-bootstrap interval, the same on every call."""
    sample = np.asarray(values, np.float64)
    if sample.min() == sample.max():
        return Interval(*[float(sample[0])] * 3)
    # As scipy.stats.bootstrap, whose import alone takes longer than playing 1,000 episodes.
    draw = np.random.default_rng(0).choice
    means = [draw(sample, (_BATCH, len(sample))).mean(1) for _ in range(_RESAMPLES // _BATCH)]
    low, high = np.percentile(means, [2.5, 97.5])
    return Interval(float(sample.mean()), float(low), float(high))


def lower_bound(values: ArrayLike, confidence: float = 0.95) -> float:
    """A one-sided Student's t bound on the mean; minus infinity for a single value."""
    from scipy import special

    sample = np.asarray(values, np.float64)
    if sample.size < 2:
        return -np.inf
    error = sample.std(ddof=1) / np.sqrt(sample.size)
    return float(sample.mean() - special.stdtrit(sample.size - 1, confidence) * error)


def upper_bound(values: ArrayLike, confidence: float = 0.95) -> float:
    return -lower_bound(-np.asarray(values, np.float64), confidence)
