"""Functions, Flax modules and policies as teachers, and their TOML descriptions."""

import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx
from gymnasium import spaces
from teacher_support import IMAGE, MIXED, TORQUES, VECTOR, act, noise_env, samples

from mimic_jax import rollout
from mimic_jax.envs import make_env
from mimic_jax.envs.layout import layout_of
from mimic_jax.errors import MimicError
from mimic_jax.policy import Policy
from mimic_jax.stats import Interval
from mimic_jax.teachers import native
from mimic_jax.teachers.load import explaining_failures, load_teacher, teacher_files
from mimic_jax.teachers.networks import Network, mean_output
from mimic_jax.teachers.saved import save_teacher
from mimic_jax.teachers.scaling import Units
from mimic_jax.teachers.trained import Experience, Trained

WEIGHTS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
ROWS = samples(VECTOR)[1]
BEST = (ROWS @ WEIGHTS).argmax(1)
KEY = jax.random.key(0)

outputs = jax.jit(Policy.outputs)


def calls_back(teacher):
    return "pure_callback" in str(jax.make_jaxpr(Policy.outputs)(teacher, ROWS))


@pytest.mark.parametrize(
    ("function", "options", "head", "hosted"),
    [
        (lambda x: x @ WEIGHTS, {"gives": "q_values"}, "q_values", True),
        (lambda x: jnp.dot(x, WEIGHTS), {"gives": "logits"}, "logits", False),
        (lambda w, x: x @ w, {"gives": "logits", "params": WEIGHTS}, "logits", False),
        (lambda x: int(np.argmax(x @ WEIGHTS)), {}, "choice", True),
        (lambda x: int(jnp.argmax(x @ WEIGHTS)), {}, "choice", True),
        (lambda x: jnp.argmax(x.at[0].add(0) @ WEIGHTS), {}, "choice", False),
        (lambda x: float((x @ WEIGHTS).argmax()), {"gives": "actions"}, "choice", True),
        (lambda x: (x @ WEIGHTS).argmax(1), {"batched": True}, "choice", True),
        (lambda x: jnp.argmax(x @ WEIGHTS, 1), {"batched": True}, "choice", False),
        (lambda x: ((x @ WEIGHTS).argmax(), None), {}, "choice", True),
        (lambda x: (x @ WEIGHTS, x.sum()), {"gives": "logits"}, "logits", True),
        (lambda x: tuple(x @ WEIGHTS), {"gives": "logits"}, "logits", True),
        (lambda x: {"v": x[:3], "q": x @ WEIGHTS}, {"gives": "logits", "output": "q"}, None, True),
    ],
)
def test_ways_to_write_one_agent(function, options, head, hosted):
    teacher = load_teacher(function, noise_env(), **options)
    assert (teacher.head, calls_back(teacher)) == (head or "logits", hosted)
    expected = np.eye(3)[BEST] if head == "choice" else ROWS @ WEIGHTS
    np.testing.assert_allclose(outputs(teacher, ROWS), expected, atol=1e-5)


def test_python_that_would_trace_differently_is_not_traced():
    def agent(x):
        try:
            return 1 if x[0] > 0 else 2
        except TypeError:
            return 0

    teacher = load_teacher(agent, noise_env())
    np.testing.assert_array_equal(act(teacher, ROWS), np.where(ROWS[:, 0] > 0, 1, 2))


@pytest.mark.parametrize(
    "space",
    [
        IMAGE,
        MIXED,
        spaces.Discrete(5, start=-2),
        spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), MIXED]),
    ],
    ids=["image", "dict", "discrete", "nested"],
)
def test_a_function_gets_observations_in_their_own_form(space):
    seen = []
    teacher = load_teacher(lambda x: seen.append(x) or 0, noise_env(space))
    seen.clear()
    observations, rows = samples(space)
    act(teacher, rows).block_until_ready()
    assert all(space.contains(each) for each in seen)
    np.testing.assert_equal(seen, observations)


def test_a_dict_keeps_its_order_in_jax_and_can_be_had_flat():
    rows, env = samples(MIXED)[1], noise_env(MIXED)
    teacher = load_teacher(lambda x: jnp.hstack(list(x.values())), env, gives="logits")
    expected = np.column_stack([rows[:, :2], rows[:, 2:].argmax(1)])
    np.testing.assert_array_equal(outputs(teacher, rows), expected)
    teacher = load_teacher(lambda x: x[2:], env, gives="logits", flat=True)
    np.testing.assert_array_equal(outputs(teacher, rows), rows[:, 2:])


def test_a_gymnax_observation_keeps_its_nesting():
    box = spaces.Box(-np.inf, np.inf, (2, 3))
    space = spaces.Tuple([spaces.Dict(eye=box, gear=spaces.Discrete(3)), box])
    env = dataclasses.replace(make_env("CartPole-v1"), layout=layout_of(space))
    assert native.observation_space(env) == space


def test_actions_are_numbered_as_the_environment_numbers_them():
    teacher = load_teacher(lambda x: -1, noise_env(VECTOR, spaces.Discrete(3, start=-1)))
    assert not act(teacher, ROWS).any()


def test_a_numpy_teacher_plays_in_compiled_code_and_under_vmap():
    env = make_env("CartPole-v1", max_episode_steps=20)

    def lean(x):
        return x[2] + x[3] > 0

    hosted, traced = load_teacher(lean, env), load_teacher(lambda x: jnp.asarray(lean(x)), env)
    for teacher in (hosted, traced):
        assert (rollout.play(KEY, env, teacher, 4).returns == 20).all()
    stacked = jax.jit(jax.vmap(hosted.act))(ROWS.reshape(2, 8, 4))
    np.testing.assert_array_equal(stacked.ravel(), lean(ROWS.T))


class Linear(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.Dense(3, use_bias=False)(x), x.sum()


def test_flax_modules():
    env, params = noise_env(), {"Dense_0": {"kernel": WEIGHTS}}
    module = nnx.Linear(4, 3, use_bias=False, kernel_init=lambda *_: WEIGHTS, rngs=nnx.Rngs(0))
    teachers = [
        load_teacher(Linear(), env, params={"params": params}, gives="q_values"),
        load_teacher((Linear(), params), env, gives="q_values"),
        load_teacher(module, env, gives="q_values"),
    ]
    for teacher in teachers:
        assert not calls_back(teacher)
        np.testing.assert_allclose(outputs(teacher, ROWS), ROWS @ WEIGHTS, atol=1e-5)
    assert teachers[0].apply == teachers[1].apply
    with pytest.raises(MimicError, match="needs its parameters"):
        load_teacher(Linear(), env)


def test_a_trained_teacher_and_its_folder(tmp_path):
    env, ones = noise_env(), np.ones((1, 4), np.float32)
    layer = {"kernel": WEIGHTS[None], "bias": 0 * ones[:, :3]}
    network = Network({"Dense_0": layer}, Units(0 * ones, ones, ones[:, 0]))
    policy = Policy(network, mean_output, "q_values", env.spaces)
    trained = Trained(policy, None, None, Interval(0, 0, 0), (), 0, Experience(ones, ones))
    save_teacher(trained, tmp_path)
    for source in (trained, tmp_path, tmp_path / "teacher.json"):
        np.testing.assert_array_equal(act(load_teacher(source, env), ROWS), BEST)
    assert teacher_files(tmp_path) == [tmp_path / "teacher.json"]


def test_a_policy_is_checked_and_renamed():
    env = noise_env(VECTOR, TORQUES)
    policy = Policy((), lambda _, x, steps: x[:, :2], "clip", env.spaces)
    teacher = load_teacher(policy, env, action_names=["hip", "knee"])
    assert teacher == dataclasses.replace(policy, spaces=env.spaces.renamed(None, ["hip", "knee"]))
    for other, options, message in [
        (noise_env(), {}, "2 continuous actions"),
        (noise_env(VECTOR, spaces.Box(-1, 1, (2,))), {}, "acts from"),
        (env, {"action_scale": 2}, "action_scale cannot be set"),
        (env, {"gives": "logits"}, "it gives actions"),
    ]:
        with pytest.raises(MimicError, match=message):
            load_teacher(policy, other, **options)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x[:3], {}, 'gives = "q_values" or "logits"'),
        (lambda x: x, {"gives": "q_values"}, r"shape \(4,\).*needs 3 q_values"),
        (lambda x: 0.5, {}, "an action as an integer"),
        (lambda x: 0.5, {"gives": "actions"}, "0.5, which is not an action from 0 to 2"),
        (lambda x: 3, {}, "3, which is not an action"),
        (lambda x: jnp.int32(-1), {}, "-1, which is not an action"),
        (lambda x: None, {}, "gave None"),
        (lambda x: x[:3] * np.nan, {"gives": "logits"}, "not finite"),
        (lambda x: x[:, 0], {}, "IndexError.*batched = true"),
        (lambda x: sys.exit(3), {}, "SystemExit"),
        (lambda x: x[0, :3], {"gives": "logits", "batched": True}, "for 2 observations"),
        (lambda x: x[:, :3] - x.mean(), {"gives": "logits", "batched": True}, "alone"),
        (lambda x: (x[:3], x[1:]), {"gives": "logits"}, "output = 0"),
        (lambda x: {"q": x[:3]}, {"output": "pi"}, "no output 'pi'"),
        (lambda x: 0, {"gives": "q"}, "gives must be one of"),
        (lambda x: 0, {"batch": True}, "Did you mean 'batched'"),
        (lambda x: 0, {"action_scale": 2}, "discrete actions"),
        (lambda x: 0, {"observation_mean": [1, 2]}, "normalises 2 inputs"),
        (lambda x: 0, {"observation_std": 0}, "above 0"),
        (lambda x: 0, {"time_feature": True}, "time_limit = 1000"),
        (3, {}, "not callable"),
        (Linear, {}, "is a class"),
    ],
)
def test_faults_show_on_loading(function, options, message):
    with pytest.raises(MimicError, match=message):
        load_teacher(function, noise_env(), **options)


def breaks_later(fault):
    broken = []

    def agent(x):
        return fault() if broken else 0

    teacher = load_teacher(agent, noise_env())
    broken.append(True)
    return teacher


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: 7, "not an action"), (list, r"shape \(0,\)")],
)
def test_a_later_fault_names_its_cause(fault, message):
    teacher = breaks_later(fault)
    with pytest.raises(MimicError, match=f"agent failed on.*{message}"), explaining_failures():
        rollout.play(KEY, noise_env(), teacher, 1)
    with pytest.raises(MimicError), pytest.warns(RuntimeWarning, match=message):
        rollout.play(KEY, noise_env(), teacher, 1)


def test_ctrl_c_inside_a_teacher_stays_ctrl_c():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), explaining_failures():
        rollout.play(KEY, noise_env(), breaks_later(interrupt), 1)


def test_a_failure_on_one_row_spoils_no_other():
    teacher = load_teacher(lambda x: int(1 / float(x[0]) > 0), noise_env())
    with explaining_failures():
        actions = np.asarray(act(teacher, np.float32([[0] * 4, [1] * 4])))
    assert actions.tolist() == [-1, 1]


@pytest.fixture
def agent_module(tmp_path, monkeypatch):
    path = tmp_path / "my_agent.py"
    path.write_text("def policy(x):\n    return x[[0, -1]]\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield path
    sys.modules.pop("my_agent", None)


@pytest.mark.parametrize(
    ("mapping", "to_action"),
    [
        ("clip", lambda y: y),
        ("rescale", lambda y: y * [2, 0.15] + [0, 0.15]),
        ("tanh", lambda y: np.tanh(y) * [2, 0.15] + [0, 0.15]),
    ],
)
def test_a_description_prepares_scales_and_names(agent_module, mapping, to_action):
    config = agent_module.with_suffix(".toml")
    config.write_text(
        "\ufefftime_feature = true\r\nobservation_mean = [1, 0, 0, 0, 0.5]\r\n"
        "observation_std = 2\r\nobservation_clip = 1.5\r\naction_scale = [0.5, 2]\r\n"
        f'action_offset = 0.1\r\naction_mapping = "{mapping}"\r\n'
        'feature_names = ["θ", "höhe", "c", "d"]\r\n',
        encoding="utf-8",
    )
    env, steps = noise_env(VECTOR, TORQUES, max_episode_steps=20), np.arange(16)
    teacher = load_teacher("my_agent:policy", env, description=config)
    seen = np.clip(np.column_stack([ROWS[:, 0] - 1, 0.5 - steps / 20]) / 2, -1.5, 1.5)
    expected = np.clip(to_action(seen * [0.5, 2] + 0.1), TORQUES.low, TORQUES.high)
    np.testing.assert_allclose(act(teacher, ROWS, steps), expected, atol=1e-6)
    assert teacher.spaces.feature_names == ("θ", "höhe", "c", "d")
    assert teacher_files("my_agent:policy", description=config) == [config, agent_module]


@pytest.mark.parametrize("name", ["Pendulum-v1", "gymnasium:Pendulum-v1"])
def test_shorter_episodes_leave_the_time_feature_alone(name):
    env = make_env(name, max_episode_steps=10, workers=1)
    for limit, expected in [(None, 1 - 5 / 200), (50, 1 - 5 / 50)]:
        teacher = load_teacher(lambda x: x[-1], env, time_feature=True, time_limit=limit)
        np.testing.assert_allclose(act(teacher, np.zeros(3), 5), expected, rtol=1e-6)


def test_a_file_cannot_name_code(agent_module):
    config = agent_module.with_suffix(".toml")
    config.write_text('source = "my_agent:policy"')
    for path in (config, config.name):
        with pytest.raises(MimicError, match="--teacher my_agent:policy --teacher-config"):
            load_teacher(path, noise_env())
    assert "my_agent" not in sys.modules


@pytest.mark.parametrize(
    ("source", "toml", "message"),
    [
        ("my_agent:polcy", "", "Did you mean 'policy'"),
        ("no_such_agent:policy", "", "Cannot import the module 'no_such_agent'"),
        ("my_agent.py", "", "module:function"),
        ("b.toml", "", "Cannot read b.toml"),
        ("my_agent.zip", "", "no teacher at my_agent.zip. Did you mean 'my_agent.py'"),
        ("a.toml/b.zip", "", "no teacher at"),
        (".", "", "holds neither"),
        ("a.toml", "", "names no teacher"),
        ("a.toml", 'source = "a.toml"', "Cannot load"),
        ("a.toml", 'source = "none"', "no teacher at"),
        ("a.toml", "source = 3", "a.toml.*source must be"),
        ("a.toml", 'givs = "logits"', "a.toml.*Did you mean 'gives'"),
        ("a.toml", "gives = logits", "a.toml.*line 1"),
        ("a.toml", "observation_mean = [nan]", "finite number"),
    ],
)
def test_bad_sources(agent_module, source, toml, message):
    (agent_module.parent / "a.toml").write_text(toml)
    with pytest.raises(MimicError, match=message):
        load_teacher(source, noise_env())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to choose its cores")
def test_a_python_teacher_labels_many_rows_on_one_core():
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, numpy as np, mimic_jax as mj
teacher = mj.load_teacher(lambda seen: int(seen[2] > 0), mj.make_env("gymnasium:CartPole-v1"))
x = np.random.default_rng(0).normal(size=(3, 7001, 4))
assert (jax.jit(jax.vmap(teacher.act))(x) == (x[..., 2] > 0)).all()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
