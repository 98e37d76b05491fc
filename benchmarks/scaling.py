"""Warm times of the public functions at a usual size and at ten times that, a process for each.

python benchmarks/scaling.py [--works fit-rows ...]
"""

import json
import sys
import tempfile
from pathlib import Path

import tyro
from contestants.timing import report, timed
from judging import print_header, print_row, run_process
from speed_data import synthetic

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import mimic_jax as mj
from tests.random_students import random_student


def fitting(rows=100_000, features=17, leaves=64, kind="linear"):
    x, y = synthetic(rows, features)
    return lambda: mj.trees.fit(x, y, max_leaves=leaves, leaves=kind).slopes.block_until_ready()


def pruning(rows):
    tree, (x, y) = _student(64).each_tree()[0], synthetic(rows)
    return lambda: mj.trees.prune(tree, x, y).slopes.block_until_ready()


def evaluating(episodes):
    import jax

    env, student = mj.make_env("Pendulum-v1"), _student(16, 3, 1)
    return lambda: mj.evaluate(jax.random.key(0), env, student, episodes).returns


def acting(leaves):
    student, (x, _) = _student(leaves), synthetic(1000)
    return lambda: [student.act(row) for row in x]


def explaining(leaves):
    student, (x, _) = _student(leaves), synthetic(10_000)
    return lambda: (str(mj.explain(student, observations=x)), str(mj.explain(student, x[0])))


def sweeping(cells):
    """Tiny cells, so that the engine's own cost shows."""
    grid = {
        "envs": ["MountainCar-v0"],
        "teachers": [Path(__file__).resolve().parents[1] / "tests" / "format_1" / "teacher.json"],
        "seeds": cells,
        "settings": {"max_leaves": 1, "episodes": 16, "check_teacher": False},
        "dagger": {"rounds": 1, "round_steps": 500},
    }

    def sweep():
        with tempfile.TemporaryDirectory() as out:
            assert not mj.sweep(grid, out).failed

    return sweep


def _student(leaves, features=17, actions=6):
    return random_student(leaves=leaves, head="tanh", n_features=features, n_actions=actions)


WORKS = {
    "fit-rows": (100_000, lambda size: fitting(rows=size)),
    "fit-leaves": (64, lambda size: fitting(leaves=size)),
    "fit-features": (17, lambda size: fitting(features=size)),
    "constant-fit-rows": (100_000, lambda size: fitting(rows=size, kind="constant")),
    "prune-rows": (100_000, pruning),
    "evaluate-episodes": (1000, evaluating),
    "act-1000-times-leaves": (64, acting),
    "explain-leaves": (64, explaining),
    "sweep-cells": (20, sweeping),
}


def main(works: tuple[str, ...] = tuple(WORKS), size: int | None = None) -> None:
    """With `size`, time the one work in this process."""
    if size:
        return report(**timed(WORKS[works[0]][1](size), 1)[1])
    print_header("Work", "Usual size", "Seconds", "At ten times", "GB", "At ten times")
    for work in works:
        usual, line = WORKS[work][0], (sys.executable, __file__, "--works", work, "--size")
        runs = [run_process(*line, size) for size in (usual, 10 * usual)]
        seconds = (f"{json.loads(run['output'])['warm']:.3g}" for run in runs)
        print_row(work, f"{usual:,}", *seconds, *(f"{run['gigabytes']:.1f}" for run in runs))
    return None


if __name__ == "__main__":
    tyro.cli(main)
