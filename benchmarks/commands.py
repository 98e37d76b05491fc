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


def time_twice(label, *words):
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (run_command(*words, JAX_COMPILATION_CACHE_DIR=cache) for _ in range(2))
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
    for size, student in ((env, small), ("512 leaves", out / "large")):
        time_twice(f"explain, {size}", "explain", student)
        for form in ("python", "c", "onnx", "dot", "csv"):
            shutil.rmtree(folder := out / "exports", ignore_errors=True)
            words = (student, "--to", form, "--out", folder / f"policy.{form}")
            time_twice(f"export --to {form}, {size}", "export", *words)


if __name__ == "__main__":
    tyro.cli(main)
