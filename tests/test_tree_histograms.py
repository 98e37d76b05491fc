"""Constant leaves from histograms, on data that bins could blur, against scikit-learn."""

import jax
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from mimic_jax import trees
from mimic_jax.trees import plain, tallies

ROWS, ROOM = 20_000, 300
RNG = np.random.default_rng(0)
A, B, C = RNG.random((3, ROWS))
RARE = RNG.choice(4, ROWS, p=[0.998, 0.0008, 0.0006, 0.0006])
SPARSE, HEAVY = B * (C < 0.003), np.exp(2 * RNG.normal(size=ROWS))
CASES = {
    "smooth": (B, np.sin(6 * A) + B * C),
    "one feature": (B, np.sin(40 * A)),
    "heavy tail": (HEAVY, HEAVY),
    "spike": (B, abs(A - 0.4) < 0.001),
    "two scales": (B, 1e4 * (A > 0.5) + 0.1 * np.sin(9 * B)),
    "rare levels": (RARE, 30 * (RARE == 2) + 0.1 * A),
    "mostly zero": (SPARSE, 20 * np.sin(6 * SPARSE) + 0.1 * A),
    "whole numbers": (np.round(10 * B), np.sin(np.round(10 * B)) * A),
}


def rows(case):
    feature, y = CASES[case]
    return np.float32(np.column_stack([A, feature, C])), np.float32(y)


def fit(x, y, weights=None, **options):
    return jax.device_get(trees.fit(x, y, weights, leaves="constant", capacity=ROOM, **options))


@pytest.mark.parametrize("leaves", [16, ROOM])
@pytest.mark.parametrize("case", CASES)
def test_the_error_is_near_that_of_trying_every_cut(case, leaves):
    (x, y), weights = rows(case), np.float32(1 + A)
    known = DecisionTreeRegressor(max_leaf_nodes=leaves, random_state=0).fit(x, y, weights)
    ours = trees.predict(fit(x, y, weights, max_leaves=leaves), x)[:, 0]
    own, theirs = (np.average((p - y) ** 2, weights=weights) for p in (ours, known.predict(x)))
    assert own <= 1.05 * theirs + 1e-12


@pytest.mark.parametrize("case", ["light outlier first", "heavy row", "heavy flat part"])
def test_uneven_weights_drown_no_row(case):
    (x, y), weights = rows("smooth"), np.ones(ROWS, np.float32)
    if case == "light outlier first":
        y[0], weights[0] = 3000, 1e-12
    elif case == "heavy row":
        weights[7] = 1e10
    else:
        y[C < 0.2], weights[C < 0.2] = 0.5, 1e8
    known = DecisionTreeRegressor(max_leaf_nodes=16, random_state=0).fit(x, y, weights)
    ours = trees.predict(fit(x, y, weights, max_leaves=16), x)[:, 0]
    own, theirs = (np.average((p - y) ** 2, weights=weights) for p in (ours, known.predict(x)))
    assert own <= 1.15 * theirs


def test_growth_stops_where_leaves_are_pure_small_or_good_enough():
    assert fit(*rows("spike"), max_leaves=ROOM).n_leaves == 3
    x, y = rows("smooth")
    tree = fit(x, y, max_leaves=ROOM, min_rows=900)
    assert tree.visits[tree.is_leaf].min() >= 900 and tree.visits[tree.is_leaf].max() < 1800
    tree = fit(x, y, max_leaves=ROOM, max_err=0.03)
    assert tree.variance[tree.is_leaf].max() < 0.03 <= tree.variance[tree.is_inner].min()


def test_inner_nodes_hold_their_rows_means():
    x, y = rows("smooth")
    tree = fit(x, y, max_leaves=8)
    parents = tree.parent[plain.find_leaves(tree, x)]
    twigs = [node for node in set(parents) if tree.is_leaf[tree.children[node]].all()]
    means = [y.mean(), *(y[parents == node].mean() for node in twigs)]
    np.testing.assert_allclose(tree.intercept[[0, *twigs], 0], means, atol=1e-5)


def test_padding_vmap_and_barred_features_change_nothing():
    x, y = (array[:500] for array in rows("smooth"))
    alone = trees.fit(x[:400, 1:], y[:400], max_leaves=8, leaves="constant")
    x[400:], y[400:], weights = np.nan, np.inf, np.arange(500) < 400

    def padded(weights):
        return trees.fit(x, y, weights, max_leaves=8, leaves="constant", split_features=[1, 2])

    both = jax.vmap(padded)(np.float32([weights, 3 * weights, 0 * weights]))
    assert both.n_nodes[2] == 1 and not both.intercept[2].any()
    for lane in range(2):
        np.testing.assert_array_equal(both.threshold[lane], alone.threshold)
        np.testing.assert_array_equal(both.feature[lane], (alone.feature + 1) * alone.is_inner)


def test_a_fit_has_forward_derivatives():
    x, y = (array[:50] for array in rows("smooth"))

    def total(y):
        return trees.predict(trees.fit(x, y, max_leaves=3, leaves="constant"), x).sum()

    # Leaves are means, so the predictions add up to the targets.
    np.testing.assert_allclose(jax.jacfwd(total)(y), 1, atol=1e-3)


def test_tallies_are_right_and_stay_native_loops_under_vmap():
    groups = RNG.integers(700, size=(2, 3000), dtype=np.int32)
    both = jax.jit(jax.vmap(lambda g: (*tallies.count_up(g, 700), tallies.running_sum(g))))
    for group, counts, earlier, sums in zip(groups, *both(groups), strict=True):
        np.testing.assert_array_equal(counts, np.bincount(group, minlength=700))
        np.testing.assert_array_equal(earlier, np.tril(group[:, None] == group, -1).sum(1))
        np.testing.assert_array_equal(sums, np.cumsum(group))
    if jax.default_backend() == "cpu":
        assert both.lower(groups).compile().as_text().count("xla_cpu_small_call") >= 2
