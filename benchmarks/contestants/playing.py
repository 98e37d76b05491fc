"""playing.py WHO ENV TREE.npz: play 1,000 episodes with a 16-leaf tree fitted to these rows."""

import sys

import numpy as np
from timing import report, timed

EPISODES, LEAVES, SIMULATORS = 1000, 16, 100


def ours(env_id, x, scores):
    import jax

    import mimic_jax as mj

    env = mj.make_env(env_id)
    tree = mj.trees.fit(
        x, scores, max_leaves=LEAVES, leaves="constant", split_score=mj.trees.weighted_variance
    )
    student = mj.Student.from_trees(tree, env.spaces, "logits" if env.spaces.discrete else "clip")
    return timed(lambda: mj.evaluate(jax.random.key(0), env, student, EPISODES).returns.mean, 5)


def scikit_learn(env_id, x, scores):
    import gymnasium
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, random_state=0).fit(x, scores)
    envs = gymnasium.make_vec(
        env_id, SIMULATORS, "sync", vector_kwargs={"autoreset_mode": "SameStep"}
    )
    discrete = isinstance(envs.single_action_space, gymnasium.spaces.Discrete)

    def play():
        (seen, _), left, total = envs.reset(seed=0), np.full(SIMULATORS, EPISODES // SIMULATORS), 0
        while (left > 0).any():
            outputs = tree.predict(seen, check_input=False).reshape(SIMULATORS, -1)
            seen, rewards, fell, ended, _ = envs.step(outputs.argmax(1) if discrete else outputs)
            total, left = total + rewards[left > 0].sum(), left - (fell | ended)
        return total / EPISODES

    return timed(play, 0)


if __name__ == "__main__":
    who, env_id, path = sys.argv[1:]
    rows = np.load(path)
    mean, seconds = globals()[who](env_id, rows["x"], rows["y"])
    report(**seconds, quality=mean)
