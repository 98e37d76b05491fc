"""Time every command as a whole process, cold and warm, on a small and a large input.

python benchmarks/commands.py --out DIR

The teachers come from MIMIC_JAX_ZOO. Cold is with an empty compilation cache.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import tyro
from judging import print_header, print_row, run_process, zoo_agent

sys.path.insert(0, str(ROOT := Path(__file__).resolve().parents[1]))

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
PROPERTY = """
[[property]]
box = {}
others = "seen"
range = [-1000, 1000]
"""
COMMAND, NOTEBOOK = ("-m", "mimic_jax"), ("-c", "from nbclient.cli import main; main()")


def time_twice(label, *words, fresh=None, program=COMMAND):
    """`fresh` is a folder to remove before each run."""

    def run(cache):
        if fresh:
            shutil.rmtree(fresh, ignore_errors=True)
        settings = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        return run_process(
            sys.executable, *program, *words, JAX_COMPILATION_CACHE_DIR=cache, **settings
        )

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = run(cache), run(cache)
    print_row(label, f"{cold['wall']:.3g}", f"{warm['wall']:.3g}", f"{cold['gigabytes']:.1f}")


def time_playing(out, env):
    time_twice(
        f"distill {env}, training its teacher",
        "distill",
        env,
        "--out",
        out / "first",
        "--overwrite",
    )
    time_twice(f"train {env}", "train", env, "--out", out / "teacher", "--overwrite")
    time_twice(f"evaluate, {env}", "evaluate", out / env, env)
    (grid := out / "grid.toml").write_text(GRID.format(env=env, teacher=zoo_agent(CLASSIC[env])))
    time_twice(f"sweep of 8 cells, {env}", "sweep", grid, "--out", out / "grid", fresh=out / "grid")
    notebook = shutil.copy(ROOT / "notebooks" / "1-quick-start.ipynb", out)
    time_twice("The quick-start notebook", notebook, program=NOTEBOOK)


def time_reading(out):
    time_twice("--help", "--help")
    time_twice("distill --help", "distill", "--help")
    (properties := out / "properties.toml").write_text(PROPERTY)
    for leaves in (8, 512):
        made = random_student(leaves=leaves, head="tanh", n_features=17, n_actions=6, oblique=0.3)
        made.save(student := out / f"{leaves}.json")
        time_twice(f"explain, {leaves} leaves", "explain", student)
        time_twice(f"verify, {leaves} leaves", "verify", student, properties)
        for form in ("python", "c", "onnx", "dot", "csv"):
            words = (student, "--to", form, "--out", out / "exports" / f"policy.{form}")
            time_twice(
                f"export --to {form}, {leaves} leaves", "export", *words, fresh=out / "exports"
            )


def main(out: Path, envs: tuple[str, ...] = tuple(CLASSIC)) -> None:
    """Each of `envs` is distilled from the Zoo's agent; the other commands play the first."""
    out.mkdir(parents=True, exist_ok=True)
    print_header("Command", "Cold seconds", "Warm seconds", "GB")
    time_reading(out)
    for env in envs:
        words = (env, "--teacher", zoo_agent(CLASSIC[env]), "--out", out / env, "--overwrite")
        time_twice(f"distill {env}", "distill", *words)
    time_playing(out, envs[0])


if __name__ == "__main__":
    tyro.cli(main)
