"""The baseline: plain DAgger with a scikit-learn tree, on our default method's data budget."""

import itertools

import gymnasium
import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

BETA_DECAY = 0.5


def rounds(env_id, teacher, leaves, streams, steps, seed):
    """Without end: the tree fitted after each round, and what that round earned an episode.

    `teacher` maps observations and step numbers to actions.
    """
    envs = _simulators(env_id, streams)
    discrete = isinstance(envs.single_action_space, gymnasium.spaces.Discrete)
    kind = DecisionTreeClassifier if discrete else DecisionTreeRegressor
    rng, seen, labels, tree = np.random.default_rng(seed), [], [], None
    for number in itertools.count():
        observations, _ = envs.reset(seed=int(rng.integers(10_000, 2**30)))
        clock, earned, episodes = np.zeros(streams, np.int32), 0.0, streams
        for _ in range(steps):
            seen.append(np.float32(observations))
            labels.append(np.asarray(teacher(seen[-1], clock)))
            actions, own = labels[-1].copy(), rng.random(streams) >= BETA_DECAY**number
            if own.any():
                actions[own] = tree.predict(seen[-1][own]).reshape(actions[own].shape)
            observations, rewards, terminated, truncated, _ = envs.step(actions)
            clock = np.where(terminated | truncated, 0, clock + 1).astype(np.int32)
            earned, episodes = earned + rewards.sum(), episodes + terminated.sum()
        tree = kind(max_leaf_nodes=leaves, random_state=seed)
        yield tree.fit(np.concatenate(seen), np.concatenate(labels)), earned / episodes


def learn(env_id, teacher, leaves, n_rounds, streams, steps, seed):
    """The tree of the round whose own steps earned most, as a function of one observation."""
    made = itertools.islice(rounds(env_id, teacher, leaves, streams, steps, seed), n_rounds)
    scores = [(earned, tree) for (tree, _), (_, earned) in itertools.pairwise(made)]
    # In the later half, the teacher takes under 1% of the steps.
    _, best = max(scores[n_rounds // 2 - 1 :], key=lambda pair: pair[0])
    return as_policy(env_id, best)


def as_policy(env_id, tree):
    shape = gymnasium.make(env_id).action_space.shape
    return lambda seen, _: tree.predict(np.float32(seen)[None], check_input=False).reshape(shape)


def mean_return(env_id, tree, episodes):
    envs = _simulators(env_id, episodes)
    (seen, _), running, total = envs.reset(seed=10_000 + episodes), np.ones(episodes, bool), 0.0
    while running.any():
        actions = tree.predict(np.float32(seen), check_input=False)
        seen, rewards, fell, ended, _ = envs.step(actions.reshape(envs.action_space.shape))
        total, running = total + rewards[running].sum(), running & ~(fell | ended)
    return total / episodes


def _simulators(env_id, count):
    return gymnasium.make_vec(env_id, count, "sync", vector_kwargs={"autoreset_mode": "SameStep"})
