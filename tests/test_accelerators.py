"""The routes for GPUs and TPUs: against the same oracles on a CPU, and lowered for both."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mimic_jax as mj
from mimic_jax import hardware
from mimic_jax.trees.segments import group_sums
from tests.random_students import random_student

ORACLES = [
    "test_tree_levels.py",
    "test_tree_fit.py::test_constant_leaves_are_scikit_learns",
    "test_tree_fit.py::test_binned_scores_find_the_cuts_of_a_staircase",
    "test_tree_fit.py::test_two_planes_are_recovered_and_growth_then_stops",
    "test_tree_fit.py::test_each_leaf_is_weighted_least_squares_and_records_its_rows",
    "test_tree_fit.py::test_a_softmax_leaf_is_logistic_regression",
    "test_lmut.py::test_the_paper_preset_makes_the_oracles_trees",
    "test_dagger.py::test_a_population_plays_as_its_members_do_alone",
]
FLOAT_SCATTER = re.compile(
    r'"stablehlo.scatter".*unique_indices = false.*\n.*\n.*stablehlo.add.*f32'
)
"""Its order of additions varies from run to run."""
KEY = jax.random.key(0)
X, Y = jnp.ones((512, 4)), jnp.ones((512, 2))


@pytest.fixture(scope="module")
def forced():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(hardware.FORCE, "1")
        jax.clear_caches()
        yield
    jax.clear_caches()


def test_the_oracles_hold():
    line = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *ORACLES]
    environment = os.environ | {hardware.FORCE: "1"}
    done = subprocess.run(line, cwd=Path(__file__).parent, env=environment, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize(("n_groups", "shape"), [(1, ()), (1000, ()), (37, (3, 2)), (5, (0,))])
def test_sums_by_matmul_keep_an_infinity_within_its_group(forced, n_groups, shape):
    rng = np.random.default_rng(0)
    group, values = rng.integers(0, n_groups + 1, 500), rng.normal(size=(500, *shape))
    values[0], expected = np.inf, np.zeros((n_groups + 1, *shape))
    np.add.at(expected, group, values)
    expected[np.isinf(expected)] = np.nan
    sums = jax.jit(group_sums, static_argnums=2)(values, group, n_groups)
    np.testing.assert_allclose(sums, expected[:-1], atol=1e-4)


def fitting(**options):
    return lambda: mj.trees.prune(mj.trees.fit(X, Y, max_leaves=4, **options), X, Y)


def lmut(preset):
    spaces = mj.make_env("CartPole-v1").spaces

    def update(key):
        config = mj.lmut.PRESETS[preset].replace(transitions=512, batch_size=512, max_leaves=8)
        state = mj.lmut.init(key, spaces, config)
        return mj.lmut.update(key, state, mj.lmut.Batch(X, X[:, 0].astype(int), Y, X[:, 0]), config)

    return lambda: jax.vmap(update)(jax.random.split(KEY))


def training(algorithm, env_id, config):
    env = mj.make_env(env_id)

    def advance():
        state = algorithm.advance(KEY, env, algorithm.init(KEY, env, config), config, 2)
        teacher = algorithm.policy(state.agent, env.spaces)
        played = mj.rollout.compiled.collect(KEY, env, teacher, 2, 8)
        return mj.dagger.label(teacher, played.observations[0], played.steps[0])

    return advance


def playing():
    policy, env = random_student(n_actions=2, oblique=0.5).policy, mj.make_env("CartPole-v1")
    return lambda: mj.rollout.compiled.play(KEY, env, policy, jnp.arange(8))


FUNCTIONS = {
    "constant": lambda: fitting(leaves="constant"),
    "exact": lambda: fitting(leaves="constant", split_score=mj.trees.weighted_variance),
    "linear": lambda: fitting(
        link=mj.trees.links.SOFTMAX, sparsity=mj.trees.Sparsity(1.0), oblique=True
    ),
    "paper-lmut": lambda: lmut("paper"),
    "default-lmut": lambda: lmut("default"),
    "dqn": lambda: training(mj.dqn, "CartPole-v1", mj.DQNConfig()),
    "td3": lambda: training(mj.td3, "Pendulum-v1", mj.TD3Config()),
    "play": playing,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_lowered_code_is_precise_repeatable_and_stays_on_the_device(forced, name):
    function = jax.jit(FUNCTIONS[name]())
    text = jax.export.export(function, platforms=["cuda", "tpu"])().mlir_module()
    matmuls = [line for line in text.splitlines() if "dot_general" in line and "-> tensor" in line]
    assert matmuls or name == "play"
    assert [line for line in matmuls if "HIGHEST, HIGHEST" not in line] == []
    assert not FLOAT_SCATTER.search(text) and "callback" not in text


def test_a_scatter_of_floats_would_be_noticed():
    assert FLOAT_SCATTER.search(jax.jit(lambda i: X.at[i].add(X)).lower(jnp.arange(512)).as_text())
