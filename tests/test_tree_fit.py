"""Best-first growth, leaf fits, sparsity and oblique splits, against NumPy and scikit-learn."""

import itertools

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from mimic_jax import trees
from mimic_jax.errors import MimicError
from mimic_jax.trees import plain
from mimic_jax.trees.edit import midpoint
from mimic_jax.trees.sparse import eliminate

ROWS, FEATURES, ROOM = 800, 4, 6
both_binnings = pytest.mark.parametrize("score", [None, trees.binned_variance])


def fit(x, y, weights=None, **options):
    return jax.device_get(trees.fit(x, y, weights, capacity=ROOM, **options))


def sample(seed=0):
    """A jump at x0 = 0.3 between two planes, for two outputs."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (ROWS, FEATURES)).astype(np.float32)
    left = np.column_stack([2 * x[:, 1] - 1, x[:, 2]])
    right = np.column_stack([3 - x[:, 1] + 0.5 * x[:, 2], -x[:, 0]])
    return x, np.where(x[:, :1] <= 0.3, left, right), rng.uniform(0.2, 2, ROWS).astype(np.float32)


def noisy(y, size=0.1):
    return (y + np.random.default_rng(9).normal(0, size, y.shape)).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_constant_leaves_are_scikit_learns(seed):
    x, y, weights = sample(seed)
    known = DecisionTreeRegressor(max_leaf_nodes=ROOM).fit(x, y := noisy(y), weights)
    exact = dict(leaves="constant", split_score=trees.weighted_variance)
    tree = fit(x, y, weights, max_leaves=ROOM, **exact)
    fresh = sample(seed + 10)[0]
    np.testing.assert_allclose(trees.predict(tree, fresh), known.predict(fresh), atol=1e-5)


@pytest.mark.parametrize(
    "distort", [lambda x: x, lambda x: 10 ** (8 * x), np.round], ids=["even", "skewed", "tied"]
)
@both_binnings
def test_binned_scores_find_the_cuts_of_a_staircase(distort, score):
    x, _, weights = sample()
    x = distort(2 * x).astype(np.float32)
    steps = [x[:, f] > np.quantile(x[:, f], q) for f, q in ((1, 0.37), (3, 0.71))]
    y = (1000 + 3 * steps[0] + steps[1])[:, None] * np.ones(2, np.float32)
    tree = fit(x, y, weights, max_leaves=ROOM, leaves="constant", split_score=score)
    assert tree.n_leaves == 4
    np.testing.assert_allclose(trees.predict(tree, x), y, atol=1e-3)


@pytest.mark.parametrize("rare", [0, 1])
@both_binnings
def test_binned_scores_find_a_rare_flag_and_a_thin_tail(rare, score):
    rng = np.random.default_rng(0)
    for _ in range(10):
        x, _, _ = sample(rng.integers(1000))
        x[:, 1] = 1 - rare
        x[rng.choice(ROWS, 2, replace=False), 1] = rare
        tail = np.argsort(np.argsort(x[:, 2] * (2 * rare - 1))) >= ROWS - 5
        for marked in (x[:, 1] == rare, tail):
            y = marked[:, None] * np.ones(2, np.float32)
            tree = fit(x, y, max_leaves=2, leaves="constant", split_score=score)
            np.testing.assert_allclose(trees.predict(tree, x), y, atol=1e-5)


def test_many_rows_are_shared_out_and_predicted_as_few_are():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_001, 64)).astype(np.float32)
    y, weights = np.abs(x[:, :2]) + (x[:, 2:3] > 1), np.float32(rng.random(len(x)) < 0.7)
    tree = fit(x, y, weights, max_leaves=ROOM, leaves="constant", split_rows=len(x))
    known = DecisionTreeRegressor(max_leaf_nodes=ROOM, max_features=3).fit(x[:, :3], y, weights)
    plainly = plain.predict_at(tree, plain.find_leaves(tree, x), x)
    assert np.mean((plainly - y) ** 2) < 1.01 * np.mean((known.predict(x[:, :3]) - y) ** 2)
    np.testing.assert_array_equal(trees.predict(tree, x), plainly)


@pytest.mark.parametrize("leaves", ["constant", "linear"])
def test_blocks_of_rows_are_predicted_alike_from_any_memory(leaves):
    x, y, _ = sample()
    upright = jax.device_get(fit(x, noisy(y), max_leaves=ROOM, leaves=leaves))
    slanted = upright._replace(slant=np.float32(0.3) * upright.is_inner)
    rows = np.random.default_rng(0).normal(size=(2**20 // x.shape[1] + 9, x.shape[1]))
    rows = rows.astype(np.float32)
    for tree in (upright, slanted):
        plainly = plain.predict_at(tree, plain.find_leaves(tree, rows), rows)
        for skipped in range(3):
            for source in (rows[skipped:], np.asfortranarray(rows[skipped:])):
                np.testing.assert_allclose(
                    trees.predict(tree, source), plainly[skipped:], atol=1e-5
                )
    for predicted in (
        trees.predict(tree, jax.numpy.asarray(rows)),
        jax.jit(trees.predict)(tree, rows),
        jax.jit(lambda: trees.predict(tree, rows))(),
    ):
        np.testing.assert_allclose(predicted, plainly, atol=1e-5)


def test_two_planes_are_recovered_and_growth_then_stops():
    x, y, weights = sample()
    tree = fit(x, y, weights, max_leaves=ROOM)
    assert (tree.n_leaves, tree.feature[0]) == (2, 0)
    assert x[x[:, 0] <= 0.3, 0].max() <= tree.threshold[0] < x[x[:, 0] > 0.3, 0].min()
    np.testing.assert_allclose(trees.predict(tree, x), y, atol=1e-4)


def test_each_leaf_is_weighted_least_squares_and_records_its_rows():
    x, y, weights = sample()
    tree = fit(x, y := noisy(y), weights, max_leaves=4)
    leaves, predicted = np.asarray(trees.find_leaves(tree, x)), np.asarray(trees.predict(tree, x))
    assert len(set(leaves)) == 4
    for leaf in set(leaves):
        rows = leaves == leaf
        inputs, root = np.column_stack([np.ones(ROWS), x])[rows], np.sqrt(weights[rows, None])
        known = inputs @ np.linalg.lstsq(inputs * root, y[rows] * root)[0]
        np.testing.assert_allclose(predicted[rows], known, atol=1e-3)
        assert tree.visits[leaf] == rows.sum()
        np.testing.assert_array_equal(tree.high[leaf], x[rows].max(0))
    variance = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights).sum()
    assert tree.variance[0] == pytest.approx(variance, 1e-4)


@pytest.mark.parametrize(
    "distort",
    [
        lambda x: x * [1e6, 1e-6, 1, 1],
        lambda x: x * [1, 100, 1, 1] + [0, 1e4, 0, 1e4],
        lambda x: np.column_stack([x[:, :3], np.full(ROWS, 7.3)]),
        lambda x: x[:, [0, 1, 2, 1]],
        lambda x: np.column_stack([x[:, :3], 2 * x[:, 1] - x[:, 2]]),
    ],
    ids=["scales", "offset", "constant", "duplicated", "collinear"],
)
@pytest.mark.parametrize("sparsity", [None, trees.Sparsity(1.0)])
def test_awkward_features_fit_in_float32(distort, sparsity):
    x, y, weights = sample()
    x = distort(x).astype(np.float32)
    tree = fit(x, y, weights, max_leaves=2, sparsity=sparsity)
    np.testing.assert_allclose(trees.predict(tree, x), y, atol=2e-3)


def test_jit_vmap_and_padding_give_the_same_tree():
    x, y, weights = sample()
    y, live = noisy(y), np.arange(ROWS) < 600
    alone = fit(x, y, weights * live, max_leaves=4)
    places = np.sort(np.random.default_rng(0).choice(ROWS, 600, replace=False))
    spread = [np.full_like(x, np.nan), np.full_like(y, np.inf), np.zeros_like(weights)]
    for junk, real in zip(spread, (x, y, weights), strict=True):
        junk[places] = real[live]
    stacks = map(np.stack, zip((x, y, weights * live), spread, strict=True))
    both = jax.jit(jax.vmap(lambda *rows: trees.fit(*rows, max_leaves=4, capacity=ROOM)))(*stacks)
    for name in ("children", "feature", "threshold", "visits"):
        np.testing.assert_array_equal(getattr(both, name), [getattr(alone, name)] * 2)
    np.testing.assert_allclose(both.slopes, [alone.slopes] * 2, atol=1e-3)


def test_a_threshold_separates_neighbouring_floats():
    lower = np.float32([0, 1, -1, 1e-30, 3e38, 1e4, -3e38, 16777216])
    upper = np.nextafter(lower, np.float32(np.inf))
    upper[0] = np.finfo(np.float32).tiny
    middle = np.asarray(midpoint(lower, upper))
    assert ((lower <= middle) & (middle < upper)).all()


def test_prepruning_spares_a_leaf_with_little_error():
    x, y, weights = sample()
    assert fit(x, noisy(y), weights, max_leaves=ROOM, max_err=0.02).n_leaves == 2
    assert fit(x, noisy(y), weights, max_leaves=ROOM, max_err=0.002).n_leaves == ROOM


def test_a_softmax_leaf_is_logistic_regression():
    x, _, weights = sample()
    chosen = noisy(2 * x[:, 0] - x[:, 2], 1.0) > 0.3
    start = trees.empty(1, FEATURES, 2)
    tree = trees.refit(start, x, np.eye(2)[chosen * 1], weights, link=trees.links.SOFTMAX, steps=12)
    known = LogisticRegression(C=1e6, tol=1e-8).fit(x, chosen, weights).decision_function(x)
    np.testing.assert_allclose(np.diff(trees.predict(tree, x))[:, 0], known, atol=0.02)


@pytest.mark.parametrize("name", ["IDENTITY", "SOFTMAX", "TANH", "CLIP"])
def test_a_links_loss_has_the_stated_gradient_and_is_zero_at_its_mean(name):
    link, rng = getattr(trees.links, name), np.random.default_rng(0)
    outputs, others = rng.normal(0, 1.5, (2, 20, 3)).astype(np.float32)
    targets = link.mean(others)
    gradient = jax.grad(lambda z: link.loss(z, targets).sum())(outputs)
    np.testing.assert_allclose(gradient, link.mean(outputs) - targets, atol=1e-5)
    np.testing.assert_allclose(link.loss(others, targets), 0, atol=1e-5)


def test_sparsity_keeps_exactly_the_true_terms():
    x, y, weights = sample()
    tree = fit(x, noisy(y, 0.05), weights, max_leaves=2, sparsity=trees.Sparsity(5.0))
    true = [[[0, 2, 0, 0], [0, 0, 1, 0]], [[0, -1, 0.5, 0], [-1, 0, 0, 0]]]
    np.testing.assert_array_equal(tree.slopes[1:3] != 0, np.array(true) != 0)
    np.testing.assert_allclose(tree.slopes[1:3], true, atol=0.05)
    capped = fit(x, noisy(y, 0.05), weights, max_leaves=2, sparsity=trees.Sparsity(0.0, 1))
    assert np.abs(capped.slopes[1:3]).argmax(-1).tolist() == [[1, 2], [1, 0]]
    assert np.count_nonzero(capped.slopes[1:3]) == 4


@pytest.mark.parametrize("seed", range(3))
def test_elimination_is_backward_selection(seed):
    rng = np.random.default_rng(seed)
    inputs = np.column_stack([np.ones(50), rng.normal(size=(50, 5)) @ rng.normal(size=(5, 5))])
    y = rng.normal(size=50)

    def solve(columns):
        return np.linalg.lstsq(inputs[:, columns], y)[:2]

    kept = list(range(6))
    while len(kept) > 3:
        options = ([0, *rest] for rest in itertools.combinations(kept[1:], len(kept) - 2))
        kept = min(options, key=lambda columns: solve(columns)[1])
    hessian = np.float32(inputs.T @ inputs)
    values, active = eliminate(solve(range(6))[0], np.ones(6, bool), hessian, 0.0, 2)
    assert np.flatnonzero(active).tolist() == kept
    np.testing.assert_allclose(np.asarray(values)[kept], solve(kept)[0], atol=0.02)


def test_an_oblique_split_is_taken_only_where_it_pays():
    x, y, weights = sample()
    assert not fit(x, y, weights, max_leaves=2, oblique=True).slant.any()
    step = np.column_stack([x[:, 0] + x[:, 3] > 0.2] * 2).astype(np.float32)
    tree = fit(x, step, weights, max_leaves=2, oblique=True)
    assert {tree.feature[0], tree.second_feature[0]} == {0, 3}
    assert (np.abs(trees.predict(tree, x) - step) < 0.5).mean() > 0.98


def test_only_the_allowed_features_are_used():
    x, y, weights = sample()
    tree = fit(x, y, weights, max_leaves=4, split_features=[1, 3], leaf_features=[2])
    assert tree.n_leaves == 4 and set(tree.feature[tree.is_inner]) <= {1, 3}
    assert tree.terms[tree.is_leaf].tolist() == [[2]] * 4


def test_a_wide_input_shortlists_the_features_that_matter():
    x = np.random.default_rng(0).normal(size=(ROWS, 200)).astype(np.float32)
    y = 2 * x[:, 150] + 3 * (x[:, 77] > 0)
    tree = trees.fit(x, y, max_leaves=2)
    np.testing.assert_allclose(trees.predict(tree, x)[:, 0], y, atol=1e-3)


def test_sides_that_act_alike_are_merged():
    x, y, weights = sample()
    scores = np.column_stack([y[:, 0] / 100 + np.where(x[:, 0] <= 0.3, -1, 1), np.zeros(ROWS)])
    tree = fit(x, scores, weights, max_leaves=ROOM, leaves="constant")
    merged = trees.merge_alike(tree, x, weights)
    assert (tree.n_leaves, merged.n_leaves) == (ROOM, 2)
    np.testing.assert_array_equal(trees.predict(merged, x).argmax(1), scores.argmax(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(x=np.full((ROWS, FEATURES), np.nan)), r"x\[0, 0\] is nan"),
        (dict(y=np.zeros(3)), "x must be"),
        (dict(weights=-np.ones(ROWS)), "not negative"),
        (dict(max_leaves=0), "from 1 to 4096"),
        (dict(max_leaves=9, capacity=8), "from 1 to 8"),
        (dict(leaves="cubic"), "'linear' or 'constant'"),
        (dict(split_features=[4]), "from 0 to 3"),
    ],
)
def test_bad_input_is_named(change, message):
    x, y, _ = sample()
    with pytest.raises(MimicError, match=message):
        trees.fit(**dict(x=x, y=y) | change)
