import numpy as np
import pytest
from scipy.stats import bootstrap

from mimic_jax.stats import lower_bound, mean_interval, upper_bound


def test_the_interval_of_a_large_sample_is_the_normal_one_and_repeats():
    sample = np.random.default_rng(0).normal(5, 2, 900)
    half_width = 1.96 * sample.std() / 30
    expected = sample.mean() + np.array([0, -half_width, half_width])
    np.testing.assert_allclose(mean_interval(sample), expected, atol=0.1 * half_width)
    assert mean_interval(sample) == mean_interval(sample)


def test_the_interval_of_a_skewed_sample_is_scipys():
    sample = np.random.default_rng(0).exponential(size=30)
    theirs = bootstrap((sample,), np.mean, n_resamples=2000, batch=100, method="percentile", rng=0)
    np.testing.assert_allclose(mean_interval(sample)[1:], theirs.confidence_interval)


@pytest.mark.parametrize("sample", [[500.0], [500.0] * 9])
def test_equal_values_give_a_point(sample):
    assert str(mean_interval(sample)) == "500 [500, 500]"


def test_bounds_match_a_table_of_students_t():
    # The mean is 3 and its standard error 0.7071; t(0.95, 4) = 2.132 and t(0.99, 4) = 3.747.
    sample = [1, 2, 3, 4, 5]
    assert lower_bound(sample) == pytest.approx(3 - 2.132 * 0.7071, abs=1e-3)
    assert upper_bound(sample, 0.99) == pytest.approx(3 + 3.747 * 0.7071, abs=1e-3)
    assert (lower_bound([1]), upper_bound([1])) == (-np.inf, np.inf)
