"""DAgger, the choice of size and tuning on return, on a task whose best tree is known."""

import dataclasses
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mimic_jax as mj
from mimic_jax import rollout
from mimic_jax.budget import Budget
from mimic_jax.evaluation import agrees, failures
from mimic_jax.learners import polish
from mimic_jax.learners.choosing import Bench, Candidate
from mimic_jax.learners.dagger.falls import fall_weights
from mimic_jax.learners.dagger.jitter import jittered
from mimic_jax.learners.dagger.rounds import _same_actions
from mimic_jax.learners.dagger.search import smallest_passing
from mimic_jax.learners.polish.evolution import population_of, telling_step
from mimic_jax.learners.polish.genome import Genome
from mimic_jax.rollout import Episodes, Transitions
from mimic_jax.trees import plain
from tests.random_students import random_student
from tests.tracking import ENV, STEPS, teacher, wanted

KEY = jax.random.key(0)
QUICK = mj.DAggerConfig(rounds=4, round_steps=2000, largest=4, screen_episodes=16)
POINTS = np.random.default_rng(0).uniform(-1, 1, (2000, 3)).astype(np.float32)


def distill(source=None, learner=QUICK, **options):
    return mj.distill(KEY, ENV, source or teacher(), learner=learner, report=False, **options)


@pytest.fixture(scope="module")
def run():
    return distill()


def test_the_search_finds_the_true_tree_with_short_numbers(run):
    tree = run.student.each_tree()[0]
    assert run.met_standard and (run.student.leaves, run.student.parameters) == (2, 4)
    assert (tree.feature[0], tree.threshold[0]) == (0, np.float32(0.2))
    np.testing.assert_allclose(run.student.act(POINTS)[:, 0], wanted(POINTS), atol=1e-6)
    assert run.measured.agreement == 1


def test_the_trade_off_holds_a_measured_student_at_each_size(run, tmp_path):
    one, two = run.trade_off
    assert (one.student.leaves, two.student) == (1, run.student)
    error = np.abs(one.student.act(POINTS)[:, 0] - wanted(POINTS))
    assert one.played.returns.mean == pytest.approx(-STEPS * error.mean(), rel=0.06)
    assert one.agreement == pytest.approx((error <= 0.2).mean(), abs=0.04)
    run.save(tmp_path)
    assert mj.Student.load(tmp_path / "sizes/1.json").parameters == one.student.parameters
    with pytest.raises(mj.MimicError, match="overwrite"):
        run.save(tmp_path)
    (tmp_path / "sizes/mine.json").write_text("mine")
    distill(max_leaves=np.int64(1)).save(tmp_path, seed=np.int64(0), overwrite=True)
    assert [file.name for file in (tmp_path / "sizes").iterdir()] == ["mine.json"]


def test_a_seed_gives_one_student_and_another_teacher_compiles_nothing(run, caplog):
    np.testing.assert_array_equal(distill().student.trees.slopes, run.student.trees.slopes)
    other = teacher(0.1)
    with jax.log_compiles():
        distill(other)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
    assert "Compiling" in caplog.text


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_teacher_may_refuse_jittered_states_but_ctrl_c_there_stops_the_run(error):
    batches = []

    def act(x):
        x = np.asarray(x)
        if len(x) == QUICK.round_steps:
            batches.append(x)
            if len(batches) == 1:
                raise error
        return np.where(x[:, :1] <= 0.2, 0.8 * x[:, 1:2], 0.3 - 0.5 * x[:, 1:2])

    picky = mj.load_teacher(act, ENV, batched=True)
    if error is ValueError:
        assert distill(picky, max_leaves=2).measured.agreement > 0.99
        assert np.abs(batches[0] - batches[1]).mean() == pytest.approx(0.023, abs=0.003)
    else:
        with pytest.raises(KeyboardInterrupt):
            distill(picky, max_leaves=2)
        assert len(batches) == 1


def test_a_standard_out_of_reach_is_reported():
    missed = distill(target_return=1.0)
    assert missed.met_standard is False and "best one found" in missed.notes[0]


def test_an_episode_that_reaches_the_target_is_no_failure():
    # Over half way down from the teacher to random play, which would count as failing.
    bench = Bench(KEY, Budget(ENV), teacher(), target_return=-10.0, screen_episodes=16)
    poor = SimpleNamespace(policy=teacher(0.4))
    assert bench.random_return / 2 > -8 and bench.passes(bench.enter(poor, 1, 0))


def _tiny(size, x, steps):
    return size * jnp.sign(x[:, :1])


def test_tiny_actions_without_bounds_are_told_apart():
    spaces = dataclasses.replace(ENV.spaces, action_low=(-np.inf,), action_high=(np.inf,))
    right, wrong = (mj.Policy(jnp.float32(s), _tiny, "clip", spaces) for s in (0.004, -0.004))
    assert not agrees(right, wrong, POINTS, 0).any() and agrees(right, right, POINTS, 0).all()
    tree = mj.trees.fit(POINTS, right.act(POINTS), max_leaves=2, leaves="constant")
    assert mj.trees.merge_alike(tree, POINTS, np.ones(2000), _same_actions(None)).n_leaves == 2


@pytest.mark.parametrize(
    ("limit", "longest", "features", "shape"),
    [
        (200, 200, 3, (40, 200)),
        (10_000, 20, 3, (8, 1000)),
        (10_000, 10_000, 3, (4, 10_000)),
        (500, 500, 96 * 96 * 3, (2, 500)),
    ],
)
def test_a_round_holds_several_whole_episodes_within_its_memory(limit, longest, features, shape):
    env = SimpleNamespace(max_steps=limit, spaces=SimpleNamespace(n_features=features, n_actions=1))
    assert mj.dagger.round_shape(env, mj.DAggerConfig(), longest=longest) == shape


def test_a_step_budget_holds():
    assert 1000 < distill(max_env_steps=3000, objective="return").env_steps <= 3000


def test_limits_on_terms_and_features_hold():
    tree = distill(max_leaves=3, max_terms=1, split_features=("b",), leaf_features=("a", "c"))
    tree = tree.student.each_tree()[0]
    assert set(tree.feature[tree.is_inner]) == {1}
    assert np.count_nonzero(tree.slopes[tree.is_leaf], axis=-1).max() == 1
    assert 1 not in tree.terms[tree.is_leaf]
    with pytest.raises(mj.MimicError, match=r"no feature 'aa'\. Did you mean 'a'"):
        distill(split_features=("aa",))


def test_the_report_compares_over_the_features_asked_for():
    run = mj.distill(KEY, ENV, teacher(), learner=QUICK, report_features=("c", "a"))
    assert run.evidence.comparison.features == (2, 0)


def test_the_posters_preset_has_constant_leaves():
    plain = mj.dagger.PRESETS["poster"].replace(rounds=2, round_steps=2000, screen_episodes=16)
    student = distill(learner=plain, max_leaves=4).student
    assert student.leaves == 4 and not student.trees.slopes.any()


def test_tuning_on_return_beats_a_biased_teacher():
    tuned = distill(teacher(0.15), max_leaves=4, objective="return", tuning_steps=3_000_000)
    assert tuned.measured.teacher.returns.mean == pytest.approx(-3, abs=0.01)
    assert tuned.measured.student.returns.mean > -0.5 and tuned.result()["tuned"]
    tree = tuned.student.each_tree()[0]
    reached = np.bincount(plain.find_leaves(tree, POINTS), minlength=tree.capacity) / len(POINTS)
    shares = tree.visits / tree.visits[0]
    np.testing.assert_allclose(shares[tree.is_leaf], reached[tree.is_leaf], atol=0.04)
    assert tree.visits[0] == QUICK.round_steps


def test_halving_adds_an_allowed_split_and_changes_no_action(run):
    one = run.trade_off[0].student
    first, second = polish.halved(one, POINTS, [0, 1, 2])
    (only,) = polish.halved(one, POINTS, [2])
    assert (first.leaves, only.trees.feature[0, 0]) == (2, 2)
    assert first.trees.feature[0, 0] != second.trees.feature[0, 0]
    assert only.trees.visits[0, 1:3].tolist() == [1000, 1000]
    np.testing.assert_allclose(first.act(POINTS), one.act(POINTS), atol=1e-6)


def test_a_simulators_mutations_are_lengthened_until_they_cost_return(run):
    genome = Genome(run.student, POINTS, 3)
    steps = [telling_step(KEY, Budget(ENV), genome, loss) for loss in (1e-3, 15, 1e6)]
    assert steps[0] == 1 / 3 and steps[1] > 1 and steps[2] == 1


def test_tuning_keeps_a_start_that_it_cannot_beat(run):
    tuned = polish.tune(KEY, ENV, teacher(), run.student, POINTS, steps=1)
    assert tuned.student is run.student and not tuned.improved


@pytest.mark.parametrize("name", ["Pendulum-v1", "gymnasium:Pendulum-v1"])
def test_a_population_plays_as_its_members_do_alone(name):
    env = mj.make_env(name, max_episode_steps=10, **({"workers": 1} if ":" in name else {}))
    trees = random_student(head="tanh", n_features=3, n_actions=1, oblique=0.4).trees
    genome = Genome(mj.Student(trees, env.spaces, "tanh"), POINTS, trees.capacity)
    points = np.random.default_rng(0).normal(0, 0.3, (3, len(genome)))
    together = rollout.play_each(KEY, env, population_of(genome, points), 3, 50, first=5)
    assert together.returns.mean(1).std() > 0.01 and (together.lengths == 10).all()
    for point, returns in zip(points, together.returns, strict=True):
        alone = rollout.play(KEY, env, genome.student_at(point, False).policy, 50, first=5)
        np.testing.assert_allclose(returns, alone.returns, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("least", "found"), [(1, 1), (3, 3), (5, 5), (23, 24), (41, None)])
def test_the_size_search_closes_in_on_the_least_size(least, found):
    def attempt(size):
        return Candidate(random_student(leaves=size), size, 0, None) if size >= least else None

    passed = smallest_passing(attempt, 40)
    assert (passed and passed.size) == found


def test_jitter_moves_only_continuous_features_and_keeps_their_range():
    counts = np.random.default_rng(0).integers(100, size=len(POINTS))
    rows = np.float32(np.column_stack([POINTS[:, 0], 1e4 * POINTS[:, 1], counts, counts % 4 / 3]))
    moved = jittered(KEY, rows, 0.1)
    np.testing.assert_allclose((moved - rows).std(0) / rows.std(0), [0.1, 0.1, 0, 0], rtol=0.1)
    assert (rows.min(0) <= moved).all() and (moved <= rows.max(0)).all()


def test_the_steps_before_a_fall_weigh_most():
    steps = np.concatenate([np.arange(12), np.arange(6), np.arange(3)])[None]
    time = np.arange(21)[None]
    played = Transitions(None, steps, None, None, time == 11, time == 17)
    assert fall_weights(played, 50, 5.0)[0].tolist() == [1] * 7 + [5] * 3 + [0.1] * 2 + [1] * 9


@pytest.mark.parametrize("goal", [False, True])
def test_failure_is_the_ending_that_the_teacher_avoids(goal):
    taught = Episodes(np.full(4, 100.0), None, np.full(4, goal))
    played = Episodes(np.array([100, 90, 90, 20.0]), None, np.array([goal, goal, not goal, goal]))
    assert failures(played, taught, 0.0).tolist() == [False, False, True, True]
