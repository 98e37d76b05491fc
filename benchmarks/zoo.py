"""Distil published agents (RL Baselines3 Zoo, in MIMIC_JAX_ZOO), and judge them in Gymnasium.

python benchmarks/zoo.py mimic --out DIR      the default objective
python benchmarks/zoo.py baselines --out DIR  one linear leaf, and scikit-learn under plain DAgger
python benchmarks/zoo.py dense --out DIR      the default objective with every term kept
python benchmarks/zoo.py return --out DIR     --objective return
"""

import functools
from pathlib import Path
from statistics import median
from typing import Literal

import tyro
from judging import (
    distill,
    judge,
    judge_folder,
    listed,
    print_header,
    print_row,
    remembered,
    teacher_in,
    zoo_agent,
)

import mimic_jax as mj

# Agent, environment, leaves.
MIMIC = [
    ("sac/Pendulum", "Pendulum-v1", 16),
    ("ppo/LunarLander", "LunarLander-v3", 4),
    ("ppo/LunarLanderContinuous", "LunarLanderContinuous-v3", 4),
    ("sac/Swimmer", "Swimmer-v5", 4),
    ("ppo/Hopper", "Hopper-v5", 16),
    ("tqc/Hopper", "Hopper-v5", 64),
    ("sac/Walker2d", "Walker2d-v5", 64),
    ("sac/HalfCheetah", "HalfCheetah-v5", 64),
    ("ppo/BipedalWalker", "BipedalWalker-v3", 16),
]
RETURN = [
    ("dqn/CartPole", "CartPole-v1", 1),
    ("dqn/MountainCar", "MountainCar-v0", 2),
    ("dqn/Acrobot", "Acrobot-v1", 2),
    ("sac/Pendulum", "Pendulum-v1", 4),
    ("sac/MountainCarContinuous", "MountainCarContinuous-v0", 2),
    ("ppo/LunarLander", "LunarLander-v3", 2),
    ("ppo/LunarLanderContinuous", "LunarLanderContinuous-v3", 2),
    ("ppo/Hopper", "Hopper-v5", 4),
]
TIMED = ("ppo/BipedalWalker", 16, 0)
FLAGS = {"dense": ("--dagger.term-price", 0), "return": ("--objective", "return")}


def episodes_for(env):
    """BipedalWalker's returns vary most, so it gets more."""
    return 200 if env.startswith("Bipedal") else 100


def judged_run(out, table, agent, env, leaves, seed):
    folder = out / f"{table}-{agent.replace('/', '-')}-{leaves}-{seed}"
    words = ("--teacher", zoo_agent(agent), "--max-leaves", leaves, "--seed", seed)
    # Reporting changes no student and the judge follows, so only the dearest run pays for it.
    words += () if (agent, leaves, seed) == TIMED else ("--episodes", 2)
    run = distill(folder, env, *words, *FLAGS.get(table, ()))
    run["judged"] = run["one_leaf"] = judge_folder(folder, env, episodes_for(env))
    if table == "return" and run["leaves"] > 1:
        act = mj.Student.load(folder / "sizes" / "1.json").act
        work = functools.partial(judge, env, lambda seen, _: act(seen), episodes_for(env))
        run["one_leaf"] = remembered(folder / "one-leaf.json", work)
    return run


def worst_late_iterate(run):
    """In the last half of the rounds, the least return as a share of the best before it."""
    returns = [point["return"] for point in run["learning_curve"]]
    return min(returns[i] / max(returns[: i + 1]) for i in range(len(returns) // 2, len(returns)))


def print_runs(out, table, rows, seeds):
    last = "One leaf" if table == "return" else "Worst late iterate"
    print_header(
        *(
            "Agent",
            "Its return",
            "Leaves",
            "Parameters",
            "Return by seed",
            "Median",
            "Agreement",
            last,
        ),
        *("Most CPU s", "Most GB"),
    )
    for agent, env, leaves in rows:
        runs = [judged_run(out, table, agent, env, leaves, seed) for seed in seeds]
        if table == "return":
            extra = f"{median(run['one_leaf'] for run in runs):.1f}"
        elif runs[0]["teacher_return"]["mean"] > 0:
            extra = f"{min(map(worst_late_iterate, runs)):.0%}"
        else:
            extra = ""
        print_row(
            agent,
            f"{teachers_return(out, agent, env):.1f}",
            *(listed(run[size] for run in runs) for size in ("leaves", "parameters")),
            listed((run["judged"] for run in runs), ".1f"),
            f"{median(run['judged'] for run in runs):.1f}",
            f"{median(run['agreement'] for run in runs):.0%}",
            extra,
            f"{max(run['cpu'] for run in runs):.0f}",
            f"{max(run['gigabytes'] for run in runs):.1f}",
        )


def teachers_return(out, agent, env_id):
    def work():
        act = teacher_in(mj.make_env(f"gymnasium:{env_id}", workers=1), zoo_agent(agent))
        return judge(env_id, act, episodes_for(env_id))

    return remembered(out / f"teacher-{agent.replace('/', '-')}.json", work)


def peers_return(agent, env_id, leaves, seed):
    import sklearn_dagger

    env, config = mj.make_env(f"gymnasium:{env_id}", workers=1), mj.DAggerConfig()
    act = teacher_in(env, zoo_agent(agent))
    shape = mj.dagger.round_shape(env, config)
    peer = sklearn_dagger.learn(env_id, act, leaves, config.rounds, *shape, seed)
    return judge(env_id, peer, episodes_for(env_id))


def print_baselines(out, rows, seeds):
    print_header("Agent", "Teacher", "One linear leaf", "scikit-learn, same leaves")
    for agent, env, leaves in rows:
        linear = [judged_run(out, "mimic", agent, env, 1, seed)["judged"] for seed in seeds]
        peers = [
            remembered(
                out / f"peer-{agent.replace('/', '-')}-{seed}.json",
                functools.partial(peers_return, agent, env, leaves, seed),
            )
            for seed in seeds
        ]
        teacher, peer = teachers_return(out, agent, env), median(peers)
        print_row(agent, *(f"{value:.1f}" for value in (teacher, median(linear), peer)))


def main(
    table: Literal["mimic", "baselines", "dense", "return"],
    /,
    out: Path,
    seeds: tuple[int, ...] = (0, 1, 2),
    agents: tuple[str, ...] = (),
) -> None:
    rows = RETURN if table == "return" else MIMIC
    rows = [row for row in rows if not agents or row[0] in agents]
    if table == "baselines":
        print_baselines(out, rows, seeds)
    else:
        print_runs(out, table, rows, seeds)


if __name__ == "__main__":
    tyro.cli(main)
