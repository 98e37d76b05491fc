"""Stable-Baselines3 zips and live models, against their own `predict`."""

import base64
import functools
import io
import json
import os
import pickle
import zipfile

import jax
import numpy as np
import pytest
from gymnasium import spaces
from teacher_support import CHOICES, IMAGE, MIXED, TORQUES, VECTOR, Noise, act, noise_env, samples

from mimic_jax.errors import MimicError
from mimic_jax.policy import Policy
from mimic_jax.teachers.load import load_teacher, teacher_files
from mimic_jax.teachers.sb3 import archive
from mimic_jax.teachers.sb3.network import ACTIVATIONS, ApplyNetwork

torch = pytest.importorskip("torch")
sb3 = pytest.importorskip("stable_baselines3")
contrib = pytest.importorskip("sb3_contrib")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
wrappers = pytest.importorskip("sb3_contrib.common.wrappers")
layers = pytest.importorskip("stable_baselines3.common.torch_layers")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def build(name, env, policy=None, use_sde=False, **policy_kwargs):
    """An untrained model whose weights are large enough for every layer to matter."""
    algorithm = getattr(sb3, name, None) or getattr(contrib, name)
    several = isinstance(env.observation_space, spaces.Dict)
    options = {"use_sde": True} if use_sde else {}
    if issubclass(algorithm, sb3.common.off_policy_algorithm.OffPolicyAlgorithm):
        options["buffer_size"] = 10
    model = algorithm(
        policy or ("MultiInputPolicy" if several else "MlpPolicy"),
        env,
        policy_kwargs={"net_arch": [8, 6]} | policy_kwargs,
        seed=0,
        device="cpu",
        **options,
    )
    for weights in model.policy.parameters():
        fan_in = weights[0].numel() if weights.ndim > 1 else 50
        torch.nn.init.normal_(weights, std=2 / fan_in**0.5)
    return model


def saved(model, path):
    model.save(path)
    return path


def assert_acts_like(teacher, model, seen, prepare=lambda observation: observation):
    observations, rows = samples(seen)
    expected = [model.predict(prepare(each), deterministic=True)[0] for each in observations]
    np.testing.assert_allclose(act(teacher, rows), expected, atol=2e-5)


def rewritten(path, **members):
    """Replace members of a zip; `data` is a function that edits the parsed JSON."""
    with zipfile.ZipFile(path) as old:
        content = {name: old.read(name) for name in old.namelist()}
    if edit := members.pop("data", None):
        edit(data := json.loads(content["data"]))
        content["data"] = json.dumps(data)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, member in (content | members).items():
            new.writestr(name, member)
    return path


def normalised(env, **options):
    wrapper = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: env]), clip_obs=1.5, **options)
    wrapper.seed(0)
    wrapper.reset()
    for _ in range(5):
        wrapper.step(np.array([env.action_space.sample()]))
    return wrapper


class Touch:
    """Unpickling it creates a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


class Doubling(layers.BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, space.shape[0])

    def forward(self, observations):
        return 2 * observations


@pytest.fixture
def ppo_zip(tmp_path):
    (tmp_path / "Noise-v0_1/Noise-v0").mkdir(parents=True)
    return saved(build("PPO", Noise()), tmp_path / "Noise-v0_1/Noise-v0.zip")


@pytest.mark.parametrize(
    ("name", "seen", "taken", "settings", "head"),
    [
        ("DQN", VECTOR, CHOICES, {}, "q_values"),
        ("QRDQN", VECTOR, CHOICES, {"n_quantiles": 5}, "q_values"),
        ("PPO", VECTOR, CHOICES, {}, "logits"),
        ("PPO", VECTOR, TORQUES, {"net_arch": {"pi": [8, 6], "vf": [3]}}, "clip"),
        ("PPO", VECTOR, TORQUES, {"use_sde": True, "squash_output": True}, "tanh"),
        ("PPO", VECTOR, TORQUES, {"share_features_extractor": False}, "clip"),
        ("A2C", VECTOR, CHOICES, {"net_arch": []}, "logits"),
        ("TRPO", VECTOR, TORQUES, {"activation_fn": torch.nn.ELU}, "clip"),
        ("SAC", VECTOR, TORQUES, {}, "tanh"),
        ("SAC", VECTOR, TORQUES, {"use_sde": True, "clip_mean": 0.5}, "tanh"),
        ("SAC", VECTOR, TORQUES, {"use_sde": True, "clip_mean": 0.0}, "tanh"),
        ("TQC", VECTOR, TORQUES, {"use_sde": True}, "tanh"),
        ("TD3", VECTOR, TORQUES, {"net_arch": [4] * 6}, "tanh"),
        ("DDPG", VECTOR, TORQUES, {}, "tanh"),
        ("DQN", spaces.Discrete(4), CHOICES, {}, "q_values"),
        ("PPO", spaces.MultiDiscrete([2, 3]), CHOICES, {}, "logits"),
        ("PPO", spaces.MultiBinary(4), CHOICES, {}, "logits"),
        ("PPO", spaces.Box(-1, 1, (2, 2)), CHOICES, {}, "logits"),
        ("SAC", MIXED, TORQUES, {}, "tanh"),
        ("SAC", IMAGE, TORQUES, {}, "tanh"),
    ],
)
def test_a_zip_acts_like_its_model(tmp_path, name, seen, taken, settings, head):
    model = build(name, Noise(seen, taken), **settings)
    teacher = load_teacher(saved(model, tmp_path / "agent.zip"), noise_env(seen, taken))
    assert teacher.head == head
    assert_acts_like(teacher, model, seen)


def test_quantiles_become_their_mean(tmp_path):
    model, (_, rows) = build("QRDQN", Noise(), n_quantiles=5), samples(VECTOR)
    teacher = load_teacher(saved(model, tmp_path / "agent.zip"), noise_env())
    expected = model.quantile_net(torch.tensor(rows)).mean(1).detach()
    np.testing.assert_allclose(jax.jit(Policy.outputs)(teacher, rows), expected, atol=1e-5)


def test_activations_match_torch():
    x = np.linspace(-25, 25, 201, dtype=np.float32)
    ours = jax.jit(lambda x: {name: f(x) for name, f in ACTIVATIONS.items()})(x)
    for name, values in ours.items():
        expected = getattr(torch.nn, name)()(torch.tensor(x))
        np.testing.assert_allclose(values, expected, atol=1e-5, err_msg=name)


def test_a_dict_is_matched_by_key_not_by_order(tmp_path):
    model = build("SAC", Noise(MIXED, TORQUES))
    path, swapped = saved(model, tmp_path / "a.zip"), spaces.Dict(list(MIXED.items())[::-1])
    assert_acts_like(load_teacher(path, noise_env(swapped, TORQUES)), model, swapped)
    other = spaces.Dict(pace=MIXED["speed"], gear=MIXED["gear"])
    with pytest.raises(MimicError, match="keys"):
        load_teacher(path, noise_env(other, TORQUES))


def test_teachers_of_one_architecture_share_compiled_code(tmp_path):
    traces = []
    run = jax.jit(lambda policy, rows: traces.append(0) or policy.act(rows))
    for name in ("PPO", "A2C"):
        path = saved(build(name, Noise()), tmp_path / f"{name}.zip")
        run(load_teacher(path, noise_env()), samples(VECTOR)[1])
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("seen", "options"),
    [(VECTOR, {}), (VECTOR, {"norm_obs": False}), (MIXED, {"norm_obs_keys": ["speed"]})],
)
def test_vecnormalize_is_applied(tmp_path, seen, options):
    wrapper = normalised(Noise(seen, TORQUES), **options)
    model, env = build("SAC", wrapper), noise_env(seen, TORQUES)
    wrapper.save(tmp_path / "stats.pkl")
    path = saved(model, tmp_path / "agent.zip")
    from_zip = load_teacher(path, env, vecnormalize=tmp_path / "stats.pkl")
    for teacher in (from_zip, load_teacher(model, env)):
        assert_acts_like(teacher, model, seen, wrapper.normalize_obs)


@pytest.mark.parametrize("protocol", [3, 5])
def test_the_zoo_layout_gives_time_feature_and_statistics(tmp_path, protocol):
    timed = wrappers.TimeFeatureWrapper(Noise(VECTOR, TORQUES), max_steps=40)
    wrapper, folder = normalised(timed), tmp_path / "Noise-v0_1/Noise-v0"
    model = build("PPO", wrapper)
    folder.mkdir(parents=True)
    (folder / "vecnormalize.pkl").write_bytes(pickle.dumps(wrapper, protocol))
    (folder / "config.yml").write_text(
        "\ufeff!!python/object/apply:collections.OrderedDict\r\n- - - env_wrapper\r\n"
        "    - - sb3_wrappers.TimeFeatureWrapper\r\n"
        "  - - normalize\r\n    - '{''norm_obs'': True, ''norm_reward'': False}'\r\n",
        encoding="utf-8",
    )
    path = saved(model, folder.parent / "best_model.zip")
    teacher = load_teacher(folder.parent, noise_env(VECTOR, TORQUES, max_episode_steps=40))
    rows, steps = samples(VECTOR)[1], np.arange(16) * 2
    inputs = wrapper.normalize_obs(np.column_stack([rows, 1 - steps / 40]))
    expected = model.predict(inputs, deterministic=True)[0]
    np.testing.assert_allclose(act(teacher, rows, steps), expected, atol=2e-5)
    assert teacher_files(folder.parent) == [
        path,
        folder / "config.yml",
        folder / "vecnormalize.pkl",
    ]


def test_a_model_that_lost_its_statistics_is_refused(tmp_path):
    model = build("A2C", normalised(Noise())).learn(5)
    path = saved(model, tmp_path / "agent.zip")
    for source in (path, sb3.A2C.load(path)):
        with pytest.raises(MimicError, match="trained with VecNormalize"):
            load_teacher(source, noise_env())
    assert_acts_like(load_teacher(path, noise_env(), vecnormalize="none"), model, VECTOR)


def test_an_off_policy_model_is_not_mistaken_for_a_normalised_one(tmp_path):
    model = build("DQN", Noise()).learn(5)
    teacher = load_teacher(saved(model, tmp_path / "agent.zip").with_suffix(""), noise_env())
    assert_acts_like(teacher, model, VECTOR)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("normalize: true", "vecnormalize.pkl"),
        ("frame_stack: 4", "frame stacking"),
        ("env_wrapper: [{rl_zoo3.wrappers.HistoryWrapper: {horizon: 2}}]", "HistoryWrapper"),
        ("vec_env_wrapper: my.Wrapper", "my.Wrapper"),
        ("env_wrapper: {a.TimeFeatureWrapper: {test_mode: true}}", "test_mode"),
        ("env_wrapper: a.TimeFeatureWrapper", "takes 4 features.*a time feature is added"),
        ("[unclosed", "not an RL Zoo config"),
    ],
)
def test_zoo_settings_that_cannot_be_honoured(ppo_zip, config, message):
    (ppo_zip.with_suffix("") / "config.yml").write_text(config)
    with pytest.raises(MimicError, match=message):
        load_teacher(ppo_zip, noise_env(max_episode_steps=10))


def test_a_zoo_run_that_normalised_only_rewards_needs_no_statistics(ppo_zip):
    (ppo_zip.with_suffix("") / "config.yml").write_text("normalize: {norm_obs: false}")
    assert load_teacher(ppo_zip, noise_env()).params.preparation.normalisation is None


BIG_IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
LEAKY = functools.partial(torch.nn.LeakyReLU, 0.5)


@pytest.mark.parametrize(
    ("name", "seen", "taken", "settings", "message"),
    [
        ("PPO", VECTOR, TORQUES, {"features_extractor_class": Doubling}, "Doubling"),
        ("DQN", VECTOR, CHOICES, {"activation_fn": torch.nn.PReLU}, "PReLU"),
        ("QRDQN", VECTOR, CHOICES, {"activation_fn": LEAKY}, "partial"),
        ("PPO", BIG_IMAGE, CHOICES, {"policy": "CnnPolicy"}, "CNN"),
        ("SAC", spaces.Dict(eye=BIG_IMAGE, gear=CHOICES), TORQUES, {}, "CNN"),
        ("CrossQ", VECTOR, TORQUES, {}, "crossq"),
        ("MaskablePPO", VECTOR, CHOICES, {}, "maskable"),
    ],
)
def test_what_a_zip_cannot_give_a_live_model_can(tmp_path, name, seen, taken, settings, message):
    model, env = build(name, Noise(seen, taken), **settings), noise_env(seen, taken)
    with pytest.raises(MimicError, match=f"{message}.*live model"):
        load_teacher(saved(model, tmp_path / "agent.zip"), env)
    assert_acts_like(load_teacher(model, env), model, seen)


def test_a_live_model_is_lifted_unless_it_was_altered():
    model, env = build("SAC", Noise(VECTOR, TORQUES)), noise_env(VECTOR, TORQUES)
    assert isinstance(load_teacher(model, env).apply, ApplyNetwork)
    model.actor.latent_pi[1] = torch.nn.Tanh()
    assert_acts_like(load_teacher(model.policy, env), model, VECTOR)


@pytest.mark.parametrize("settings", [{}, {"features_extractor_class": Doubling}])
def test_further_training_leaves_a_loaded_teacher_alone(settings):
    model = build("A2C", Noise(VECTOR, TORQUES), **settings).learn(5)
    teacher, rows = load_teacher(model, noise_env(VECTOR, TORQUES)), samples(VECTOR)[1]
    expected = model.predict(rows, deterministic=True)[0]
    model.policy.action_net.weight.data.neg_()
    model.policy.action_net.bias.data += 1
    np.testing.assert_allclose(act(teacher, rows), expected, atol=2e-5)


def test_a_models_predict_stands_for_the_model():
    model = build("PPO", Noise())
    assert_acts_like(load_teacher(model.predict, noise_env()), model, VECTOR)


def test_recurrent_policies_are_refused(tmp_path):
    model = build("RecurrentPPO", Noise(), "MlpLstmPolicy", lstm_hidden_size=4)
    for source in (model, saved(model, tmp_path / "agent.zip")):
        with pytest.raises(MimicError, match="recurrent"):
            load_teacher(source, noise_env())


@pytest.mark.parametrize(
    ("seen", "taken", "message"),
    [
        (spaces.Box(-1, 1, (3,)), TORQUES, "takes 4 features.*has 3.*TimeFeatureWrapper"),
        (spaces.Box(-1, 1, (2,)), TORQUES, "stacked frames"),
        (VECTOR, spaces.Discrete(2), "2 continuous actions"),
        (VECTOR, spaces.Box(-2, 2, (2,)), r"acts from \[-2.0, 0.0\] to \[2.0, 0.3\]"),
    ],
)
def test_a_zip_for_another_environment(tmp_path, seen, taken, message):
    path = saved(build("TD3", Noise(VECTOR, TORQUES)), tmp_path / "agent.zip")
    with pytest.raises(MimicError, match=message):
        load_teacher(path, noise_env(seen, taken))


def test_no_code_runs_from_any_file(ppo_zip, tmp_path):
    marker = tmp_path / "marker"
    payload = pickle.dumps(Touch(marker), 2)

    def plant(data):
        for entry in data.values():
            if isinstance(entry, dict) and ":serialized:" in entry:
                entry[":serialized:"] = base64.b64encode(payload).decode()

    config = f"x: !!python/object/apply:os.mkdir [{json.dumps(str(marker))}]"
    (ppo_zip.with_suffix("") / "config.yml").write_text(config, encoding="utf-8")
    assert load_teacher(rewritten(ppo_zip, data=plant), noise_env()).head == "logits"
    (tmp_path / "stats.pkl").write_bytes(payload)
    with pytest.raises(MimicError, match="mkdir"):
        load_teacher(ppo_zip, noise_env(), vecnormalize=tmp_path / "stats.pkl")
    torch.save({"weight": Touch(marker)}, weights := io.BytesIO())
    with pytest.raises(MimicError, match="mkdir, which is no part of a set of tensors"):
        load_teacher(rewritten(ppo_zip, **{"policy.pth": weights.getvalue()}), noise_env())
    assert not marker.exists()


def test_sizes_are_bounded(ppo_zip, monkeypatch):
    torch.save({"weight": torch.zeros(1).expand(2**20, 2**20)}, weights := io.BytesIO())
    with pytest.raises(MimicError, match="over the limit"):
        load_teacher(rewritten(ppo_zip, **{"policy.pth": weights.getvalue()}), noise_env())
    monkeypatch.setattr(archive, "MAX_WEIGHT_BYTES", 2**20)
    with pytest.raises(MimicError, match="over the limit of 1 MiB"):
        load_teacher(rewritten(ppo_zip, **{"policy.pth": bytes(2**21)}), noise_env())


def test_non_finite_weights(tmp_path):
    model = build("PPO", Noise())
    model.policy.action_net.bias.data[0] = np.nan
    with pytest.raises(MimicError, match="non-finite weights"):
        load_teacher(saved(model, tmp_path / "agent.zip"), noise_env())


def test_statistics_for_another_environment(ppo_zip, tmp_path):
    normalised(Noise(spaces.Box(-1, 1, (7,)))).save(tmp_path / "stats.pkl")
    with pytest.raises(MimicError, match="normalises 7 inputs"):
        load_teacher(ppo_zip, noise_env(), vecnormalize=tmp_path / "stats.pkl")


@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_teacher_or_a_message(ppo_zip, tmp_path):
    random, env, stats = np.random.default_rng(0), noise_env(), tmp_path / "stats.pkl"
    normalised(Noise()).save(stats)
    refused = 0
    for path in (stats, ppo_zip):
        whole = path.read_bytes()
        for trial in range(60):
            at = random.integers(len(whole))
            path.write_bytes(whole[:at] + (random.bytes(2) + whole[at + 2 :] if trial % 3 else b""))
            try:
                load_teacher(ppo_zip, env, vecnormalize=stats)
            except MimicError as error:
                assert path.name in str(error)
                refused += 1
        path.write_bytes(whole)
    assert refused >= 40
