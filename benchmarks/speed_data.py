"""The rows that the contestants of `speed.py` share, made once."""

import numpy as np
from judging import judge, remembered, teacher_in, zoo_agent

ROWS, TEST_ROWS, FEATURES, OUTPUTS = 100_000, 20_000, 17, 6


def synthetic(rows, features=FEATURES):
    """Waves, kinks and steps in features of which some are skewed, with noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, features)).astype(np.float32)
    x[:, ::4] = np.exp(x[:, ::4])
    mixing = rng.normal(size=(4, OUTPUTS)).astype(np.float32)
    parts = [np.sin(2 * x[:, 1]), np.abs(x[:, 2] + x[:, 3]), x[:, 5] * (x[:, 4] > 1.3), x[:, 6]]
    return x, np.stack(parts, 1) @ mixing + rng.normal(0, 0.1, (rows, OUTPUTS)).astype(np.float32)


def taught(agent, env_id, rows):
    """The teacher's own play in whole streams, with its actions; discrete ones are one-hot."""
    import jax

    import mimic_jax as mj

    env = mj.make_env(env_id)
    teacher = mj.load_teacher(zoo_agent(agent), env)
    played = mj.rollout.collect(jax.random.key(0), env, teacher, rows // 1000, 1000)
    actions = played.actions
    if env.spaces.discrete:
        actions = np.eye(env.spaces.n_actions, dtype=np.float32)[actions]
    return played.observations.reshape(rows, -1), actions.reshape(rows, -1)


def saved(out, name, make):
    """A file of what `make(rows)` gives, its last rows held out."""
    if not (path := out / f"{name}.npz").exists():
        x, y = make(ROWS + TEST_ROWS)
        np.savez(path, x=x[:ROWS], y=y[:ROWS], test_x=x[ROWS:], test_y=y[ROWS:])
    return path


def imitation_target(out, agent, env_id, share=0.98):
    """The return that keeps this share of the teacher's advantage, on the judge's seeds."""

    def work():
        import gymnasium

        import mimic_jax as mj

        env = mj.make_env(f"gymnasium:{env_id}", workers=1)
        act = teacher_in(env, zoo_agent(agent))
        (space := gymnasium.make(env_id).action_space).seed(0)
        taught, random = (judge(env_id, each, 100) for each in (act, lambda *_: space.sample()))
        return random + share * (taught - random)

    return remembered(out / f"target-{env_id}.json", work)
