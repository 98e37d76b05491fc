"""Variance splits, leaf SGD, growth by levels and postpruning, against NumPy and scikit-learn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from mimic_jax.errors import MimicError
from mimic_jax.trees.bulk import predict
from mimic_jax.trees.edit import empty, split
from mimic_jax.trees.expand import score_wanted, split_leaves
from mimic_jax.trees.pruning import prune
from mimic_jax.trees.routing import find_leaves
from mimic_jax.trees.segments import order_by_group, order_by_value
from mimic_jax.trees.sgd import sgd_leaves
from mimic_jax.trees.variance import score_splits, weighted_variance
from tests import lmut_oracle

ROWS, LEAVES = 600, 4
one_node = jax.jit(weighted_variance)


def sample(seed):
    """Rows with many equal values, two outputs and uneven weights."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, 3)).round(1)
    y = np.column_stack([np.sin(2 * x[:, 0]) + x[:, 1], np.abs(x[:, 2])])
    y += rng.normal(0, 0.1, y.shape)
    return [a.astype(np.float32) for a in (x, y, rng.uniform(0.1, 2, ROWS))]


def cut(tree, node, feature, threshold):
    nodes = jnp.arange(tree.capacity)
    return split(tree, nodes == node, 0 * nodes + feature, jnp.full(tree.capacity, threshold))[0]


def three_leaves():
    """Leaves 2, 3 and 4."""
    return cut(cut(empty(LEAVES, 3, 2), 0, 0, 0.05), 1, 1, 0.05)


def pad(x, y, weights, live):
    """The first `live` rows followed by padding, and the same rows with junk between them."""
    places = np.sort(np.random.default_rng(0).choice(ROWS, live, replace=False))
    junk = [np.full_like(x, np.nan), np.full_like(y, np.inf), np.zeros_like(weights)]
    for mixed, real in zip(junk, (x, y, weights), strict=True):
        mixed[places] = real[:live]
    return (x, y, np.where(np.arange(ROWS) < live, weights, np.float32(0))), junk


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("min_rows", [1, 40])
def test_every_leaf_gets_scikit_learns_split(seed, min_rows):
    x, y, weights = sample(seed)
    tree = three_leaves()
    splits, leaf = score_splits(tree, x, y, weights, min_rows), find_leaves(tree, x)
    for node in (2, 3, 4):
        rows = np.asarray(leaf == node)
        stump = DecisionTreeRegressor(max_depth=1, min_samples_leaf=min_rows)
        known = stump.fit(x[rows], y[rows], weights[rows]).tree_
        gain = 2 * (known.impurity * known.weighted_n_node_samples) @ [1, -1, -1]
        assert splits.feature[node] == known.feature[0]
        assert splits.threshold[node] == pytest.approx(known.threshold[0], abs=1e-6)
        assert splits.gain[node] == pytest.approx(gain, rel=1e-4)
    assert np.isneginf(splits.gain[np.array([0, 1, 5, 6])]).all()


def test_one_node_by_hand():
    above_one = np.nextafter(np.float32(1), np.float32(2))
    x = np.array([[1, 7, 0, 1], [2, 7, -0.0, 1], [4, 7, 0, above_one], [8, 7, -0.0, above_one]])
    y, weights = np.array([[0.0], [0], [3], [3]]), np.array([1.0, 1, 1, 3])
    gain, threshold = one_node(x, y, weights, 1)
    np.testing.assert_allclose(gain, [12, -np.inf, -np.inf, 12], rtol=1e-6)
    assert threshold[0] == 3
    assert 1 <= threshold[3] < above_one
    assert np.isneginf(one_node(x, y, weights, 3)[0]).all()
    assert one_node(x, 0 * y + 0.1, weights, 1)[0][0] == 0


def test_splits_survive_bad_scales_and_prefer_the_first_of_equal_features():
    x, y, weights = sample(0)
    signal = x[:, 1]
    x = np.column_stack([1e6 * x[:, 0], 1e-6 * signal, -3 * signal]).astype(np.float32)
    # One leaf's targets are huge, and must not swamp the sums of the other's.
    y = np.where(x[:, :1] <= 0, 1e6 * y, 1e4 + (signal[:, None] > 0.35)).astype(np.float32)
    splits = score_splits(cut(empty(LEAVES, 3, 2), 0, 0, 0.0), x, y, weights)
    assert splits.feature[2] == 1
    assert splits.threshold[2] == pytest.approx(0.35e-6, rel=1e-5)


@pytest.mark.parametrize("n_groups", [4, 2**30])
def test_sorting_when_keys_fit_in_one_integer_and_when_not(n_groups):
    rng = np.random.default_rng(0)
    group, values = rng.integers(0, 4, 50, np.int32), rng.normal(size=50).round().astype("f")
    by_value = jax.jit(order_by_value, static_argnums=2)(group, values, n_groups)
    np.testing.assert_array_equal(by_value, np.lexsort((values, group)))


def test_rows_are_ordered_by_group_with_padding_last():
    group = np.random.default_rng(0).integers(0, 5, 50, np.int32)
    np.testing.assert_array_equal(order_by_group(group, 4), np.argsort(group, kind="stable"))


def test_packed_leaves_score_as_they_do_all_together():
    x, y, weights = sample(1)
    wanted, scored = np.arange(12) % 4 > 0, jax.jit(score_wanted)
    small = np.arange(ROWS, dtype=np.int32) % 12
    for leaf in small, np.minimum(small, 5):
        splits = scored(x, y[:, :1], np.ones_like(weights), leaf, wanted, 1)
        assert np.isneginf(splits.gain[~wanted]).all()
        for node in np.intersect1d(np.flatnonzero(wanted), leaf):
            known = lmut_oracle.best_split(x[leaf == node], y[leaf == node, 0].astype(float))
            np.testing.assert_allclose([field[node] for field in splits], known, 1e-4, 1e-6)


@pytest.mark.parametrize("epochs", [1, 13])
def test_sgd_takes_the_plain_steps(epochs):
    x, y, weights = sample(2)
    tree = three_leaves()
    tree = tree._replace(intercept=tree.intercept + 1, slopes=tree.slopes - 0.5)
    # Minibatches of 2 make leaves straddle the chunks in which steps are composed.
    settings = {"learning_rate": 0.002, "epochs": epochs, "minibatch_size": 2}
    trained, info = sgd_leaves(tree, x, y, weights, **settings, standardise=False)
    start = np.tile([[1], [-0.5], [-0.5], [-0.5]], 2)
    for node in (2, 3, 4):
        rows = np.asarray(find_leaves(tree, x) == node)
        inputs = np.column_stack([np.ones(rows.sum()), x[rows]])
        known = lmut_oracle.sgd(start, inputs, y[rows], 0.002, epochs, 2, weights[rows])
        np.testing.assert_allclose(trained.intercept[node], known[0], atol=1e-4)
        np.testing.assert_allclose(trained.slopes[node], known[1:].T, atol=1e-4)
        error = np.average(((y[rows] - inputs @ known) ** 2).mean(1), weights=weights[rows])
        assert info.error[node] == pytest.approx(error, rel=1e-3)
    np.testing.assert_array_equal(trained.slopes[:2], tree.slopes[:2])
    assert not info.diverged.any()


def test_a_diverging_leaf_is_flagged_and_keeps_its_model():
    x, y, weights = sample(3)
    x[:, 2] *= np.where(x[:, 0] > 0.05, 1e3, 1)
    settings = {"learning_rate": 0.002, "epochs": 13, "minibatch_size": 2}
    trained, info = sgd_leaves(three_leaves(), x, y, weights, **settings, standardise=False)
    assert np.flatnonzero(info.diverged).tolist() == [2]
    assert not trained.slopes[2].any() and trained.slopes[3].all()
    assert np.isfinite(info.error).all()


@pytest.mark.parametrize("learning_rate", [0.05, 1e3])
@pytest.mark.parametrize("kind", ["scales", "constant", "duplicate", "collinear"])
def test_standardised_sgd_fits_awkward_features(kind, learning_rate):
    a, b, c = np.random.default_rng(0).normal(size=(3, ROWS))
    columns = {
        "scales": [1e-6 * a, 1e6 * b, 1e4 + c],
        "constant": [a, b, 0 * c + 1e4],
        "duplicate": [a, b, a],
        "collinear": [a, b, 2 * a - b],
    }
    x = np.column_stack(columns[kind]).astype(np.float32)
    y = np.column_stack([2 * a - 3 * b + 100, x[:, 2] - x[:, 2].mean()]).astype(np.float32)
    trained, info = sgd_leaves(empty(LEAVES, 3, 2), x, y, learning_rate=learning_rate)
    np.testing.assert_allclose(predict(trained, x), y, atol=5e-3)
    assert not info.diverged.any()


def test_growth_obeys_row_counts_and_max_err():
    x, y, weights = sample(0)
    tree = cut(empty(LEAVES, 3, 2), 0, 0, 0.55)
    right = x[:, 0] > 0.55
    errors = [np.average((y[s] ** 2).mean(1), weights=weights[s]) for s in (~right, right)]

    def split_nodes(**settings):
        grown, full = split_leaves(tree, x, y, weights, **settings)
        assert not full
        return np.flatnonzero(grown.is_inner)[1:].tolist()

    assert split_nodes() == split_nodes(min_split_rows=int(right.sum())) == [1, 2]
    assert split_nodes(min_split_rows=int(right.sum()) + 1) == [1]
    assert split_nodes(min_rows=int(right.sum()) // 2 + 1) == [1]
    assert split_nodes(max_err=float(np.mean(errors))) == [1 + np.argmax(errors)]


def test_the_best_split_wins_the_last_place():
    x, y, weights = sample(0)
    y[np.asarray(find_leaves(three_leaves(), x) == 4)] *= 100
    grown, full = split_leaves(three_leaves(), x, y, weights)
    assert full
    assert np.flatnonzero(grown.is_inner).tolist() == [0, 1, 4]


def test_algorithm_2_by_hand():
    def leaves_left(intercepts, targets, weights=(1, 1, 1), **settings):
        tree = three_leaves()
        tree = tree._replace(intercept=tree.intercept.at[:5, 0].set(np.float32(intercepts)))
        x = np.float32([[1, 0, 0], [0, 0, 0], [0, 1, 0]])  # One row for each of leaves 2, 3, 4.
        y = np.float32([targets, [0, 0, 0]]).T
        return prune(tree, x, y, np.float32(weights), **settings).n_leaves

    assert leaves_left([0, 2, 9, 1, 3], [9, 1, 3]) == 3
    assert leaves_left([0, 2, 9, 1, 3], [9, 2, 2]) == 2
    assert leaves_left([0, 2, 9, 1, 3], [9, 1, 2]) == 3  # A tie keeps the split.
    assert leaves_left([0, 2, 9, 1, 3], [9, 1, 2], (1, 1, 2)) == 2
    assert leaves_left([0, 2, 9, 1, 3], [9, 1, 3], leaf_cost=2.5) == 2
    assert leaves_left([0, 2, 9, 1, 3], [0, 1, 3]) == 1
    assert leaves_left([0, 2, 9, 1, 3], [9, 2, 2], (1, 0, 0)) == 3
    # The root beats the three leaves, but not what is left once node 1 is pruned.
    assert leaves_left([1, 2, 0, 9, 9], [0, 2, 2]) == 2


def test_padding_jit_and_vmap_change_nothing():
    def fit(x, y, weights):
        tree = sgd_leaves(three_leaves(), x, y, weights)[0]
        tree = sgd_leaves(split_leaves(tree, x, y, weights)[0], x, y, weights)[0]
        return prune(tree, x, y, weights, leaf_cost=1.0)

    plain, junk = pad(*sample(0), live=400)
    expected = fit(*plain)
    assert expected.n_leaves > 2
    jax.tree.map(np.testing.assert_array_equal, fit(*junk), expected)
    both = jax.jit(jax.vmap(fit))(*map(np.stack, zip(plain, junk, strict=True)))
    for got, field in zip(both, expected, strict=True):
        np.testing.assert_allclose(got, np.stack([field, field]), atol=1e-4)


def test_bad_input_is_named():
    x, y, _ = sample(0)
    with pytest.raises(MimicError, match="2 outputs, but y has 1"):
        sgd_leaves(three_leaves(), x, y[:, 0])
    with pytest.raises(MimicError, match="2 outputs, but y has 1"):
        prune(three_leaves(), x, y[:, 0])
    with pytest.raises(MimicError, match="minibatch_size"):
        sgd_leaves(three_leaves(), x, y, minibatch_size=0)
    with pytest.raises(MimicError, match="at most 64 terms"):
        sgd_leaves(empty(1, 65, 1), np.zeros((2, 65)), np.zeros(2))
