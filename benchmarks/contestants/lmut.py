"""lmut.py WHO ENV TEACHER: a `paper` LMUT fit, ours or the plain NumPy one that the tests trust.

Both fit the same Active Play transitions with the same shuffle and starting weights. Gathering
the transitions is not timed.
"""

import sys
from pathlib import Path

import jax
import numpy as np
from timing import report, timed

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import mimic_jax as mj
from tests import lmut_oracle
from tests.lmut_draws import random_draws


def main(who, env_id, teacher):
    config, env = mj.lmut.PRESETS["paper"], mj.make_env(env_id)
    data_key, key = jax.random.split(jax.random.key(0))
    data = mj.lmut.active_play(data_key, env, mj.load_teacher(teacher, env), config)
    if who == "ours":
        (_, infos), seconds = timed(lambda: mj.lmut.grow(key, env.spaces, data, config), 7)
        return report(**seconds, quality=infos[-1].error, leaves=infos[-1].leaves)

    x, q_values = np.asarray(data.observations, float), np.asarray(data.q_values, float)
    actions = np.asarray(data.actions)
    draws = random_draws(key, mj.lmut.init(key, env.spaces, config), config)
    roots, seconds = timed(lambda: lmut_oracle.fit(x, actions, q_values, config, *draws), 1)
    squares = [
        (q_values[rows, action] - leaf.weights[0] - x[rows] @ leaf.weights[1:]) ** 2
        for action, root in enumerate(roots)
        for leaf, rows in lmut_oracle.route(root, x, np.flatnonzero(actions == action))
        if not leaf.children
    ]
    leaves = sum(map(lmut_oracle.count_leaves, roots))
    return report(**seconds, quality=np.concatenate(squares).mean(), leaves=leaves)


if __name__ == "__main__":
    main(*sys.argv[1:])
