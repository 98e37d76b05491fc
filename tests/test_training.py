"""Averaged-DQN and TD3 end to end, on a task whose values are known."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from training_probes import (
    BEST_PUSHES,
    PHASES,
    SETTINGS,
    TERMINATED_Q,
    TRUNCATED_Q,
    HostProbe,
    Probe,
    ProbeParams,
)

from mimic_jax.config.training import DQNConfig, TD3Config
from mimic_jax.envs import make_env
from mimic_jax.envs.host import FIRST_SEED
from mimic_jax.errors import MimicError
from mimic_jax.teachers import averaged_dqn, checkpoints, rounds, saved, td3, training
from mimic_jax.teachers.networks import forward
from mimic_jax.teachers.targets import documented_target

KEY = jax.random.key(0)
DQN, TD3 = DQNConfig(**SETTINGS), TD3Config(**SETTINGS, target_noise=0.02)
PROBES = {False: Probe(False), True: Probe(True)}


def probe(continuous=False, **params):
    return make_env(PROBES[continuous], ProbeParams(**params))


def train(env=None, checkpoint=None, **settings):
    return averaged_dqn.train(KEY, env or probe(), DQN.replace(**settings), checkpoint=checkpoint)


@functools.cache
def teacher(continuous):
    return td3.train(KEY, probe(True), TD3) if continuous else train(reward_target=5.0)


def assert_same(first, second):
    for name in ("reward_target", "reached_target", "validation", "history", "env_steps"):
        assert getattr(first, name) == getattr(second, name)
    arrays = [(trained.policy, trained.experience) for trained in (first, second)]
    jax.tree.map(np.testing.assert_array_equal, *arrays)


@pytest.mark.parametrize(("terminal_step", "expected"), [(99, TRUNCATED_Q), (2, TERMINATED_Q)])
def test_dqn_bootstraps_through_truncation_only(terminal_step, expected):
    policy = train(probe(terminal_step=terminal_step)).policy
    assert policy.head == "q_values"
    np.testing.assert_allclose(policy.outputs(PHASES), expected, atol=0.05)


@pytest.mark.parametrize(("reward", "scale", "offset"), [(1e6, 1e-6, 0.0), (1e-6, 1.0, 1e4)])
def test_q_values_are_in_true_units_at_any_scale(reward, scale, offset):
    env = probe(reward_scale=reward, feature_scale=scale, feature_offset=offset)
    q_values = train(env).policy.outputs(PHASES * scale + offset)
    np.testing.assert_allclose(q_values / reward, TRUNCATED_Q, atol=0.05)


def test_q_values_are_the_mean_of_the_last_networks():
    policy = train(max_env_steps=400).policy
    weights, units = jax.device_get(policy.params)
    first, last = weights["Dense_0"], weights["Dense_1"]
    inputs = (PHASES - units.centre[:, None]) * units.gain[:, None]
    hidden = np.maximum(inputs @ first["kernel"] + first["bias"][:, None], 0)
    each = (hidden @ last["kernel"] + last["bias"][:, None]) * units.value[:, None, None]
    assert len(np.unique(each[:, 0, 0])) == 10
    np.testing.assert_allclose(policy.outputs(PHASES), each.mean(0), atol=1e-5)


def test_td3_finds_the_best_actions_within_lopsided_bounds():
    assert teacher(True).policy.head == "tanh"
    np.testing.assert_allclose(teacher(True).policy.act(PHASES), BEST_PUSHES, atol=0.3)


@pytest.mark.parametrize(("terminal_step", "expected"), [(99, TRUNCATED_Q), (2, TERMINATED_Q)])
def test_td3_bootstraps_through_truncation_only(terminal_step, expected):
    env = probe(True, terminal_step=terminal_step)
    agent = td3.advance(KEY, env, td3.init(KEY, env, TD3), TD3, 250).agent
    inputs = np.hstack([agent.units.standardise(PHASES), (BEST_PUSHES - 3) / 2])
    for critic in agent.critics.weights:
        values = forward(critic, inputs)[:, 0] * agent.units.value
        np.testing.assert_allclose(values, expected.max(1), atol=0.2)


def test_vmapped_seeds_match_single_runs():
    env, keys = probe(), jax.random.split(KEY, 2)

    def run(key):
        return averaged_dqn.advance(key, env, averaged_dqn.init(key, env, DQN), DQN, 6).agent

    together = jax.vmap(run)(keys).online.weights["Dense_1"]["kernel"]
    assert np.abs(together[0] - together[1]).max() > 1e-3
    for key, kernel in zip(keys, together, strict=True):
        np.testing.assert_allclose(run(key).online.weights["Dense_1"]["kernel"], kernel, atol=1e-4)


def test_grouping_rounds_differently_changes_nothing_and_compiles_nothing():
    env = probe()
    whole = averaged_dqn.advance(KEY, env, averaged_dqn.init(KEY, env, DQN), DQN, 12)
    compiled, state = rounds.advance._cache_size(), averaged_dqn.init(KEY, env, DQN)
    for count in (5, 7):
        state = averaged_dqn.advance(KEY, env, state, DQN, count)
    jax.tree.map(np.testing.assert_array_equal, whole, state)
    averaged_dqn.advance(KEY, env, state, DQN.replace(learning_rate=0.01, discount=0.9), 1)
    assert rounds.advance._cache_size() == compiled


def test_training_stops_at_its_target():
    trained = train(reward_target=4.0, evaluation_period=160)
    assert trained.reached_target is True
    assert trained.validation == (4, 4, 4)
    assert [mean >= 4 for _, mean in trained.history].index(True) == len(trained.history) - 1
    assert trained.env_steps == trained.history[-1][0] < 4000


def test_a_missed_target_is_reported_within_the_budget():
    trained = teacher(False)
    assert (trained.reward_target, trained.reached_target, trained.env_steps) == (5, False, 4000)


def test_the_best_checkpoint_is_kept_not_the_last():
    settings = dict(evaluation_period=160, exploration_steps=160, warmup_steps=16)
    long = train(**settings)
    best_step = max(long.history, key=lambda entry: entry[1])[0]
    short = train(**settings, reward_target=long.validation.mean)
    assert short.env_steps == best_step < long.env_steps
    jax.tree.map(np.testing.assert_array_equal, long.policy, short.policy)


@pytest.mark.parametrize(("target", "steps"), [(None, 800 + 320), (1.0, 800 + 3 * 320)])
def test_patience_starts_when_exploration_ends(target, steps):
    flat = probe(reward_scale=0.0)
    trained = train(flat, reward_target=target, evaluation_period=160, patience_steps=320)
    assert trained.env_steps == steps
    assert trained.reached_target is (None if target is None else False)


def test_documented_targets_hold_only_for_unchanged_environments():
    assert documented_target(make_env("MountainCar-v0")) == -110
    assert documented_target(make_env("gymnasium:MountainCar-v0", workers=1)) == -110
    assert documented_target(make_env("MountainCar-v0", max_episode_steps=50)) is None


class Interrupted(Exception):
    pass


def interrupt_after_saving(monkeypatch, saves):
    save, calls = checkpoints.save, []

    def save_then_stop(*arguments):
        calls.append(save(*arguments))
        if len(calls) == saves:
            raise Interrupted

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.0)
    monkeypatch.setattr(checkpoints, "save", save_then_stop)
    return calls


def host_probe(**options):
    return make_env(HostProbe(**options), max_episode_steps=3)


@pytest.mark.parametrize("build", [probe, host_probe])
def test_a_resumed_run_equals_an_unbroken_one(build, tmp_path, monkeypatch):
    path, settings = tmp_path / "checkpoint", dict(evaluation_period=480, max_env_steps=2400)
    unbroken = train(build(), **settings)
    calls = interrupt_after_saving(monkeypatch, 3)
    with pytest.raises(Interrupted):
        train(build(), path, **settings)
    with pytest.raises(MimicError, match="another seed, environment or settings"):
        train(build(), path, **settings, discount=0.4)
    assert_same(train(build(), path, **settings), unbroken)
    assert len(calls) == len(unbroken.history)
    assert not path.exists()


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"half a file")
    with pytest.raises(MimicError, match=r"Cannot read .*checkpoint"):
        train(checkpoint=tmp_path / "checkpoint")


@pytest.mark.parametrize(("terminal_step", "expected"), [(99, TRUNCATED_Q), (2, TERMINATED_Q)])
def test_dqn_learns_in_a_single_simulator(terminal_step, expected):
    simulator = HostProbe(terminal_step=terminal_step)
    trained = train(make_env(simulator, max_episode_steps=3))
    np.testing.assert_allclose(trained.policy.outputs(PHASES), expected, atol=0.05)
    assert min(simulator.seeds) >= FIRST_SEED


def test_td3_learns_in_a_pool_of_simulators():
    env = make_env(HostProbe, kwargs={"continuous": True}, workers=2, max_episode_steps=3)
    try:
        policy = td3.train(KEY, env, TD3).policy
    finally:
        env.close()
    np.testing.assert_allclose(policy.act(PHASES), BEST_PUSHES, atol=0.3)


@pytest.mark.parametrize("budget", [19, 100, 555])
def test_a_simulators_budget_covers_evaluation(budget):
    env = host_probe()
    trained = train(env, max_env_steps=budget, evaluation_period=160, reward_target=0.0)
    assert 0 < env.steps_taken == trained.env_steps <= budget


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: train(host_probe(), max_env_steps=18), "too small.*max_env_steps"),
        (lambda: train(learning_rate=1e30), "Averaged-DQN diverged.*learning_rate"),
        (lambda: td3.train(KEY, probe(True), TD3.replace(learning_rate=1e30)), "TD3 diverged"),
        (lambda: train(probe(reward_scale=np.nan)), "non-finite reward"),
        (lambda: train(probe(feature_offset=np.inf)), "non-finite observation"),
        (lambda: train(probe(True)), "needs discrete actions"),
        (lambda: td3.train(KEY, probe(), TD3), "needs continuous actions"),
    ],
)
def test_failures_name_their_cause(run, message):
    with pytest.raises(MimicError, match=message):
        run()


@pytest.mark.parametrize("continuous", [False, True])
def test_a_saved_teacher_loads_unchanged(continuous, tmp_path):
    saved.save_teacher(teacher(continuous), tmp_path / "élève")
    document = tmp_path / "élève" / "teacher.json"
    document.write_bytes(b"\xef\xbb\xbf" + document.read_bytes().replace(b"\n", b"\r\n"))
    loaded = saved.load_trained(tmp_path / "élève")
    assert_same(loaded, teacher(continuous))
    assert jnp.array_equal(loaded.policy.act(PHASES), teacher(continuous).policy.act(PHASES))


def test_a_bare_policy_is_not_saved_as_a_teacher(tmp_path):
    with pytest.raises(MimicError, match="whole result of train, not a Policy"):
        saved.save_teacher(teacher(False).policy, tmp_path)


@pytest.mark.parametrize("name", [saved.DOCUMENT, saved.WEIGHTS, saved.EXPERIENCE])
@pytest.mark.parametrize("missing", [False, True])
def test_a_damaged_file_is_named(name, missing, tmp_path):
    saved.save_teacher(teacher(False), tmp_path)
    path = tmp_path / name
    path.unlink() if missing else path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(MimicError, match=name):
        saved.load_trained(tmp_path)


def test_every_damaged_field_is_refused(tmp_path):
    saved.save_teacher(teacher(False), tmp_path)
    path = tmp_path / saved.DOCUMENT
    body = json.loads(path.read_text())
    damaged = [{**body, name: ["x"]} for name in body] + [{**body, "layers": n} for n in (1, 3)]
    damaged += [{k: v for k, v in body.items() if k != name} for name in body]
    for document in damaged:
        path.write_text(json.dumps(document))
        with pytest.raises(MimicError):
            saved.load_trained(tmp_path)
