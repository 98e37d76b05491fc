"""Settings of the built-in teachers."""

import dataclasses
from typing import Literal

from mimic_jax.config.base import Settings, setting


@dataclasses.dataclass(frozen=True)
class TrainingConfig(Settings):
    """What Averaged-DQN and TD3 share. Training goes in rounds: act, then learn."""

    reward_target: float | None = setting(None, traced=True)
    """Stop once the mean return is confidently this high. By default, the environment's
    documented target if it has one."""
    max_env_steps: int = setting(3_000_000, traced=True, at_least=1)
    """The step budget. In Gymnasium it covers evaluation as well as training."""
    patience_steps: int = setting(300_000, traced=True, at_least=1)
    """Stop after this many steps without a better evaluation, counted from the end of
    exploration. Three times as many are allowed while a reward target is unmet."""
    evaluation_period: int = setting(12_800, traced=True, at_least=1)
    """Training steps between evaluations."""
    period_episodes: int = setting(0, traced=True, at_least=0)
    """An evaluation also waits until this many training episodes have ended since the last."""
    test_episodes: int | None = setting(None, traced=True, at_least=1)
    """If given, an evaluation plays this many episodes and their mean alone decides whether the
    target is reached, with no confirmation."""
    confirmation_episodes: int | None = setting(None, traced=True, at_least=2)
    """The fewest fresh episodes that confirm the target: 1,024 in gymnax, 128 in Gymnasium."""
    hidden: tuple[int, ...] = setting((128, 128), at_least=1)
    """The width of each hidden layer."""
    optimiser: Literal["adam", "amsgrad"] = "adam"
    """Adam, or AdamW with AMSGrad as PyTorch computes it."""
    weight_decay: float = setting(0.01, traced=True, at_least=0)
    """The decoupled weight decay of "amsgrad"."""
    learning_rate: float = setting(1e-3, traced=True, above=0)
    """The first step size."""
    halving: Literal["steps", "target", "never"] = "steps"
    """The step size halves as steps pass, after each evaluation that meets the target, or never."""
    halving_steps: int = setting(100_000, traced=True, at_least=1)
    """The step size halves smoothly over this many steps, until it is an eighth of the first."""
    discount: float = setting(0.99, traced=True, at_least=0, at_most=1)
    """What a reward one step later is worth."""
    n_step: int = setting(5, at_least=1)
    """The most rewards that a target sums before it bootstraps."""
    streams: int = setting(8, at_least=1)
    """Environments played side by side; in Gymnasium, no more than there are simulators."""
    round_steps: int = setting(128, at_least=1)
    """Environment steps a round, over all streams."""
    round_updates: int = setting(16, at_least=1)
    """Gradient steps a round."""
    batch_size: int = setting(128, at_least=1)
    """Transitions a gradient step."""
    round_batches: int = setting(4, at_least=1)
    """Batches drawn and given targets each round; its gradient steps cycle through them."""
    replay_size: int = setting(64_000, at_least=1)
    """Transitions kept for replay; fewer where they would not fit in `replay_megabytes`."""
    replay_megabytes: int = setting(256, at_least=1)
    """The most memory that replayed observations may take."""
    warmup_steps: int = setting(2_000, traced=True, at_least=0)
    """Steps played before learning starts."""
    exploration: Literal["steps", "visits"] = "steps"
    """The share of random actions falls as steps pass, or in each state as it is visited."""
    visit_decay: float = setting(0.001, traced=True, at_least=0, at_most=1)
    """With "visits", what each visit takes off a state's share of random actions."""
    visit_cells: int = setting(1024, at_least=1, at_most=2**24)
    """With "visits", a state is a cell of an even grid that has at most this many."""
    exploration_steps: int = setting(60_000, traced=True, at_least=1)
    """Steps over which the share of random actions falls from 1 to `final_epsilon`."""
    final_epsilon: float = setting(0.05, traced=True, at_least=0, at_most=1)
    """The share of random actions from then on."""
    longest_hold: int = setting(50, traced=True, at_least=1)
    """A random action is held for up to this many steps. 1 gives plain epsilon-greedy."""


@dataclasses.dataclass(frozen=True)
class DQNConfig(TrainingConfig):
    """Averaged-DQN, for discrete actions."""

    averaged_networks: int = setting(10, at_least=1)
    """K: Q-values are the mean of the networks left by the last K rounds. 1 gives plain DQN."""


@dataclasses.dataclass(frozen=True)
class TD3Config(TrainingConfig):
    """TD3, for continuous actions."""

    policy_delay: int = setting(2, at_least=1)
    """Critic updates for each update of the actor."""
    target_rate: float = setting(0.2, traced=True, above=0, at_most=1)
    """How far the target networks move towards the learned ones each round."""
    action_noise: float = setting(0.1, traced=True, at_least=0)
    """The deviation of the noise on actions played, as a share of half their range."""
    target_noise: float = setting(0.2, traced=True, at_least=0)
    """The same for the actions that targets bootstrap from; clipped at 2.5 deviations."""


PAPER = DQNConfig(
    reward_target=None,
    max_env_steps=3_000_000,
    patience_steps=3_000_000,
    evaluation_period=512,
    period_episodes=100,
    test_episodes=100,
    confirmation_episodes=None,
    hidden=(128, 128),
    optimiser="amsgrad",
    weight_decay=0.01,
    learning_rate=5e-4,
    halving="never",
    halving_steps=100_000,
    discount=0.99,
    n_step=1,
    streams=8,
    round_steps=128,
    round_updates=16,
    batch_size=128,
    round_batches=4,
    replay_size=64_000,
    replay_megabytes=256,
    warmup_steps=2_000,
    exploration="visits",
    visit_decay=0.001,
    visit_cells=1024,
    exploration_steps=60_000,
    final_epsilon=0.05,
    longest_hold=1,
    averaged_networks=10,
)
"""Green and Sheppard's section IV-B. They add a reward target for each task."""
