"""imitating.py WHO ENV TEACHER TARGET SEED: from a teacher's file to a tree that reaches TARGET.

Both read the teacher through mimic_jax, and stop on episodes of their own. Size does not count:
ours has 64 dense leaves, and scikit-learn's grows in full. The tree is then judged on Gymnasium's
reset seeds 0 to 99, and that time is excused.
"""

import functools
import sys
import time
from pathlib import Path

import jax
import numpy as np
from timing import report

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from judging import judge, teacher_in

import mimic_jax as mj
from mimic_jax.envs import GymnaxEnv

LEAVES, SCREEN, CONFIRM = 64, 8, 64


def ours(env_id, path, target, seed):
    env = mj.make_env(env_id)
    # A simulator plays as many episodes as it does for the peer; gymnax, its default number.
    screen = None if isinstance(env, GymnaxEnv) else SCREEN
    config = mj.DAggerConfig(term_price=0.0, screen_episodes=screen)
    size = {"smallest": LEAVES, "max_leaves": LEAVES}
    key, teacher = jax.random.key(seed), mj.load_teacher(path, env)
    student, met, *_ = mj.dagger.learn(key, env, teacher, config, target_return=target, **size)
    return lambda observation, _: student.act(observation), student.leaves, met


def scikit_learn(env_id, path, target, seed):
    import sklearn_dagger

    env = mj.make_env(f"gymnasium:{env_id}", workers=1)
    act = teacher_in(env, path)
    shape = mj.dagger.round_shape(env, mj.DAggerConfig())
    for tree, _ in sklearn_dagger.rounds(env_id, act, None, *shape, seed):
        play = functools.partial(sklearn_dagger.mean_return, env_id, tree)
        if play(SCREEN) >= target and play(CONFIRM) >= target:
            return sklearn_dagger.as_policy(env_id, tree), tree.get_n_leaves(), True


if __name__ == "__main__":
    who, env_id, path, target, seed = sys.argv[1:]
    act, leaves, reached = globals()[who](env_id, path, float(target), int(seed))
    start = time.perf_counter()
    mean = judge(env_id, lambda observation, step: act(np.float32(observation), step), 100)
    report(excused=time.perf_counter() - start, quality=mean, leaves=leaves, reached=reached)
