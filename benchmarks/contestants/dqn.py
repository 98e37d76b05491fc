"""dqn.py LIBRARY ENV TARGET SEED: train SB3's or SBX's DQN until it reaches the target.

It is tried on 5 episodes now and then, and on the paper's 100 when those pass. The time that this
takes is reported apart, and not held against it.
"""

import importlib
import sys
import time

import gymnasium
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from timing import report

# From hyperparams/dqn.yml in the RL Baselines3 Zoo.
NAMES = (
    *("learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"),
    *("target_update_interval", "train_freq", "gradient_steps"),
    *("exploration_fraction", "exploration_final_eps", "steps"),
)
ZOO = {
    "CartPole-v1": (2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04, 50_000),
    "MountainCar-v0": (4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07, 120_000),
    "Acrobot-v1": (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1, 100_000),
}
PERIOD = 2500


class UntilTarget(BaseCallback):
    def __init__(self, env_id, target):
        super().__init__()
        self.envs, self.target = make_vec_env(env_id, 5, seed=10_000), target
        self.mean, self.judging = None, 0.0

    def _on_step(self):
        if self.num_timesteps % PERIOD:
            return True
        start = time.perf_counter()
        for episodes in (5, 100):
            self.mean = evaluate_policy(self.model, self.envs, episodes)[0]
            if self.mean < self.target:
                break
        self.judging += time.perf_counter() - start
        report(excused=self.judging, quality=self.mean, reached=bool(self.mean >= self.target))
        sys.stdout.flush()
        return self.mean < self.target


if __name__ == "__main__":
    library, env_id, target, seed = sys.argv[1:]
    settings = dict(zip(NAMES, ZOO[env_id], strict=True))
    steps, shape = settings.pop("steps"), {"net_arch": [256, 256]}
    if settings["gradient_steps"] < 0:
        settings["gradient_steps"] = settings["train_freq"]
    agent = importlib.import_module(library).DQN(
        "MlpPolicy", gymnasium.make(env_id), seed=int(seed), policy_kwargs=shape, **settings
    )
    agent.learn(steps, UntilTarget(env_id, float(target)))
