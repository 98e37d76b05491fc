"""mimic_jax beside its peers, each in a process of its own on the same cores.

python benchmarks/speed.py --out DIR [--tables fit predict ...]

It needs the `bench` extra and MIMIC_JAX_ZOO, and installs linear-tree in an environment under DIR.
Finished runs are kept there, so use a new folder to time afresh.
"""

import functools
import json
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Literal

import speed_data
import tyro
from judging import print_header, print_row, remembered, run_command, run_process, zoo_agent

CONTESTANTS = Path(__file__).with_name("contestants")
PAPER_TARGETS = {"CartPole-v1": 500, "MountainCar-v0": -150, "Acrobot-v1": -80}
Table = Literal["fit", "predict", "play", "lmut", "train", "imitate"]


class Contest:
    def __init__(self, out, patience):
        self.out, self.patience = out.resolve(), patience
        self.warm = {
            "JAX_COMPILATION_CACHE_DIR": str(self.out / "compiled"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }

    def fit(self):
        for name, data in self._datasets():
            for work, outputs, leaves, peer in (
                ("constant", 6, 64, "scikit_learn"),
                ("constant", 1, 64, "lightgbm"),
                ("linear", 6, 64, "lightgbm"),
                ("linear", 6, 64, "lightgbm_binned_once"),
                ("linear", 6, 8, "linear_tree"),
            ):
                label = f"Fit {leaves} {work} leaves, {outputs} out, {name}"
                self._in_process(label, peer, "fitting", work, data, outputs, leaves)

    def predict(self):
        for name, data in self._datasets():
            for work, source in (("predict", "JAX"), ("predict-numpy", "NumPy")):
                label = f"Predict 1,000,000 rows from {source}, {name}"
                self._in_process(label, "scikit_learn", "fitting", work, data, 6, 64)

    def play(self):
        for agent, env in (("dqn/CartPole", "CartPole-v1"), ("sac/Pendulum", "Pendulum-v1")):
            data = speed_data.saved(self.out, env, functools.partial(speed_data.taught, agent, env))
            self._in_process(f"Play 1,000 episodes, {env}", "scikit_learn", "playing", env, data)

    def lmut(self):
        for env in PAPER_TARGETS:
            teacher = zoo_agent(f"dqn/{env.split('-')[0]}")
            self._in_process(f"`paper` LMUT fit, {env}", "numpy", "lmut", env, teacher)

    def train(self, seeds=range(5)):
        for env, target in PAPER_TARGETS.items():

            def ours(seed, cache, env=env, target=target):
                with tempfile.TemporaryDirectory() as folder:
                    words = (env, "--reward-target", target, "--seed", seed, "--out", folder)
                    run = run_command("train", *words, **cache)
                    teacher = json.loads(Path(folder, "teacher.json").read_text())
                return run | {
                    "quality": teacher["validation"]["mean"],
                    "reached": teacher["reached_target"],
                }

            own = self._whole(f"train-{env}", ours, seeds)
            for peer in ("stable_baselines3", "sbx"):
                theirs = self._peers_runs(own, seeds, "dqn", peer, env, target)
                _print(f"Train to {target}, {env}", peer, own, theirs)

    def imitate(self, seeds=range(3)):
        for agent, env in (("sac/Pendulum", "Pendulum-v1"), ("ppo/Hopper", "Hopper-v5")):
            target = speed_data.imitation_target(self.out, agent, env)
            words = (env, zoo_agent(agent), target)

            def ours(seed, cache, words=words):
                return _contend(sys.executable, "imitating", "ours", *words, seed, **cache)

            own = self._whole(f"imitate-{env}", ours, seeds)
            theirs = self._peers_runs(own, seeds, "imitating", "scikit_learn", *words)
            _print(f"Teacher file to {target:.1f}, {env}", "scikit_learn", own, theirs)

    def _datasets(self):
        walking = functools.partial(speed_data.taught, "sac/Walker2d", "Walker2d-v5")
        for name, make in (("Walker2d", walking), ("synthetic", speed_data.synthetic)):
            yield name, speed_data.saved(self.out, name, make)

    def _kept(self, *names, work):
        name = "-".join(Path(str(part)).name for part in names)
        return remembered(self.out / "runs" / f"{name}.json", work)

    def _in_process(self, label, peer, script, *words):
        """Cold is the first call, with no compiled code on disk; warm, the median of the rest."""
        runs = []
        for who in ("ours", peer):
            python = self._own_environment() if who == "linear_tree" else sys.executable
            work = functools.partial(_contend, python, script, who, *words, **_NO_CACHE)
            runs.append(self._kept(script, who, *words, work=work))
        _print(label, peer, *runs)

    def _whole(self, name, run, seeds):
        """Whole processes. The first seed runs twice: cold, which fills the cache, then warm."""
        cold = self._kept(name, "cold", work=lambda: run(seeds[0], self.warm))
        warm = [self._kept(name, s, work=functools.partial(run, s, self.warm)) for s in seeds]
        if missed := [seed for seed, run in zip(seeds, warm, strict=True) if not run["reached"]]:
            print(f"{name}: we fell short of the target with the seeds {missed}.")
        return _middle(warm) | {"cold": _seconds(cold)}

    def _peers_runs(self, own, seeds, script, *words):
        """A run that is stopped, or ends short of its target, counts as longer than any other."""
        limit, runs = min(self.patience * own["warm"], 900), []
        for seed in seeds:
            line = (sys.executable, script, *words, seed)
            work = functools.partial(_contend, *line, limit=limit, **self.warm)
            runs.append(self._kept(*line[1:], work=work))
            if len(unfinished := [run for run in runs if not run.get("reached")]) > len(seeds) / 2:
                least = min(map(_seconds, unfinished))
                return _middle(unfinished) | {"warm": least, "at_least": True}
        return _middle(runs)

    def _own_environment(self):
        if not (python := self.out / "linear-tree" / "bin" / "python").exists():
            run_process(sys.executable, "-m", "venv", python.parents[1])
            run_process(python, "-m", "pip", "install", "linear-tree", "scikit-learn<1.6")
        return python


_NO_CACHE = {"JAX_ENABLE_COMPILATION_CACHE": "false"}


def _contend(python, script, *words, **options):
    run = run_process(python, CONTESTANTS / f"{script}.py", *words, **options)
    lines = run.pop("output").splitlines()
    return run | (json.loads(lines[-1]) if lines else {})


def _seconds(run):
    return run["wall"] - run.get("excused", 0)


def _middle(runs):
    ranked = sorted(
        runs, key=lambda run: (run.get("reached") is False or run["stopped"], _seconds(run))
    )
    middle = {
        "warm": _seconds(ranked[len(runs) // 2]),
        "gigabytes": max(r["gigabytes"] for r in runs),
    }
    for name in ("quality", "leaves"):
        if values := [run[name] for run in runs if name in run]:
            middle[name] = median(values)
    return middle


def _print(label, peer, own, theirs):
    def described(run):
        quality = f"{run['quality']:.4g}" if "quality" in run else "none"
        return quality + (f" ({run['leaves']:,.0f})" if "leaves" in run else "")

    over = "over " * theirs.get("at_least", False)
    print_row(
        label,
        peer,
        f"{own['cold']:.3g}, {own['warm']:.3g}",
        f"{over}{theirs['warm']:.3g}",
        f"{over}{theirs['warm'] / own['warm']:.1f}x",
        f"{described(own)}; {described(theirs)}",
        f"{own['gigabytes']:.1f}; {theirs['gigabytes']:.1f}",
    )


def main(
    out: Path,
    tables: tuple[Table, ...] = ("fit", "predict", "play", "lmut", "train", "imitate"),
    patience: float = 100,
) -> None:
    """A peer's process is stopped after `patience` times our own time, or 15 minutes."""
    out.mkdir(parents=True, exist_ok=True)
    print_header(
        *("Work", "Peer", "Our seconds: cold, warm", "Its seconds", "Speed-up"),
        *("Error or return (leaves): ours; its", "GB: ours; its"),
    )
    for table in tables:
        getattr(Contest(out, patience), table)()


if __name__ == "__main__":
    tyro.cli(main)
