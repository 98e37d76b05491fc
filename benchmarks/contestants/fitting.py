"""fitting.py WHO WORK DATA.npz OUTPUTS LEAVES: fit a tree, or predict a million rows with it.

Each library is imported only when it competes, as linear-tree needs an environment of its own.
"""

import os
import sys

import numpy as np
from timing import report, timed

CORES = len(os.sched_getaffinity(0))


def ours(x, y, leaves, kind):
    import jax

    import mimic_jax as mj

    tree = jax.block_until_ready(mj.trees.fit(x, y, max_leaves=leaves, leaves=kind))
    return lambda rows: mj.trees.predict(tree, rows).block_until_ready(), int(tree.n_leaves)


def scikit_learn(x, y, leaves, kind):
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=leaves, random_state=0).fit(x, y)
    return tree.predict, tree.get_n_leaves()


def lightgbm(x, y, leaves, kind, bin_once=False):
    """A model for each output. Its first tree is always constant, so linear ones take two."""
    import lightgbm

    linear = kind == "linear"
    settings = {"num_leaves": leaves, "learning_rate": 1, "linear_tree": linear}
    settings |= {"num_threads": CORES, "verbose": -1}
    data, models = None, []
    for column in np.ascontiguousarray(y.T):
        data = data.set_label(column) if data and bin_once else lightgbm.Dataset(x, column)
        models.append(lightgbm.train(settings, data, 1 + linear))
    return lambda rows: np.column_stack([model.predict(rows) for model in models]), leaves


def lightgbm_binned_once(x, y, leaves, kind):
    return lightgbm(x, y, leaves, kind, bin_once=True)


def linear_tree(x, y, leaves, kind):
    from lineartree import LinearTreeRegressor
    from sklearn.linear_model import LinearRegression

    depth = int(np.log2(leaves))
    tree = LinearTreeRegressor(
        LinearRegression(), max_depth=depth, min_samples_leaf=0.1 / leaves, n_jobs=CORES
    ).fit(x, y)
    return tree.predict, len(tree.summary(only_leaves=True))


def main(who, work, path, outputs, leaves):
    data, learner = np.load(path), globals()[who]
    x, test_x = data["x"], data["test_x"]
    y, test_y = (np.ascontiguousarray(data[name][:, : int(outputs)]) for name in ("y", "test_y"))
    kind = "linear" if work == "linear" else "constant"
    # The slow peers compile nothing, so one call is as warm as they get.
    repeats = {"scikit_learn": 1, "linear_tree": 0}.get(who, 5)
    fitted, seconds = timed(
        lambda: learner(x, y, int(leaves), kind), 0 if "predict" in work else repeats
    )
    predict, grown = fitted
    if "predict" in work:
        rows = np.resize(np.concatenate([x, test_x]), (1_000_000, x.shape[1]))
        if who == "ours" and work == "predict":
            rows = sys.modules["jax"].device_put(rows)
        _, seconds = timed(lambda: predict(rows), 9)
    # As a policy clips its actions. Linear leaves extrapolate where the teacher stumbles.
    outputs = np.clip(np.reshape(predict(test_x), test_y.shape), y.min(0), y.max(0))
    report(**seconds, quality=np.mean((outputs - test_y) ** 2), leaves=grown)


if __name__ == "__main__":
    main(*sys.argv[1:])
