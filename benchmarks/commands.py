"""Time every command as a whole process, cold and warm, on a small and a large input.

python benchmarks/commands.py --out DIR

The teachers come from MIMIC_JAX_ZOO. Cold is with an empty compilation cache.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import tyro
from judging import print_header, print_row, run_command, zoo_agent

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.random_students import random_student

CLASSIC = {
    "CartPole-v1": "dqn/CartPole",
    "MountainCar-v0": "dqn/MountainCar",
    "Acrobot-v1": "dqn/Acrobot",
    "Pendulum-v1": "sac/Pendulum",
}
GRID = """
envs = ["{env}"]
teachers = ['{teacher}']
methods = ["dagger", "lmut"]
seeds = 2
settings.max_leaves = [4, 16]
"""


def time_twice(label, *words, fresh=None):
    def run(cache):
        if fresh:
            shutil.rmtree(fresh, ignore_errors=True)
        return run_command(*words, JAX_COMPILATION_CACHE_DIR=cache)

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = run(cache), run(cache)
    print_row(label, f"{cold['wall']:.2f}", f"{warm['wall']:.2f}", f"{cold['gigabytes']:.1f}")


def main(out: Path, envs: tuple[str, ...] = tuple(CLASSIC), reading: bool = True) -> None:
    print_header("Command", "Cold seconds", "Warm seconds", "GB")
    for env in envs:
        words = (env, "--teacher", zoo_agent(CLASSIC[env]), "--out", out / env, "--overwrite")
        time_twice(f"distill {env}", "distill", *words)
    if not reading:
        return
    time_twice("--help", "--help")
    time_twice("distill --help", "distill", "--help")
    large = random_student(leaves=512, head="tanh", n_features=17, n_actions=6, oblique=0.3)
    large.save(out / "large" / "student.json")
    small = out / (env := envs[0])
    time_twice(f"evaluate, {env}", "evaluate", small, env)
    time_twice(f"train {env}", "train", env, "--out", out / "teacher", "--overwrite")
    (grid := out / "grid.toml").write_text(GRID.format(env=env, teacher=zoo_agent(CLASSIC[env])))
    time_twice(f"sweep of 8 cells, {env}", "sweep", grid, "--out", out / "grid", fresh=out / "grid")
    for size, student in ((env, small), ("512 leaves", out / "large")):
        time_twice(f"explain, {size}", "explain", student)
        for form in ("python", "c", "onnx", "dot", "csv"):
            words = (student, "--to", form, "--out", out / "exports" / f"policy.{form}")
            time_twice(f"export --to {form}, {size}", "export", *words, fresh=out / "exports")


if __name__ == "__main__":
    tyro.cli(main)
