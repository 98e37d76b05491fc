"""Run a command as a user would, and judge its policy in plain Gymnasium."""

import functools
import json
import os
import runpy
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np


def remembered(path, work):
    """`work()`, kept as JSON so that a table can be finished over several sittings."""
    if not path.exists():
        result = work()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def run_process(*words, limit=None, **environment):
    """The output, wall and CPU seconds (workers included) and the largest process's memory.

    After `limit` seconds the process is stopped, and the result says so.
    """
    start, line = time.perf_counter(), list(map(str, words))
    child = subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | environment
    )
    (timer := threading.Timer(limit or threading.TIMEOUT_MAX, child.kill)).start()
    output = child.stdout.read().decode()
    stopped = bool(limit and time.perf_counter() - start >= limit)
    timer.cancel()
    _, status, usage = os.wait4(child.pid, 0)
    if status and not stopped:
        raise subprocess.CalledProcessError(status, line)
    return {
        "output": output,
        "stopped": stopped,
        "wall": time.perf_counter() - start,
        "cpu": usage.ru_utime + usage.ru_stime,
        "gigabytes": usage.ru_maxrss / 2**20,
    }


def run_command(*words, **environment):
    return run_process(sys.executable, "-m", "mimic_jax", *words, **environment)


def distill(folder, *words):
    def work():
        cost = run_command("distill", *words, "--out", folder, "--overwrite")
        return cost | json.loads((folder / "result.json").read_text())

    return remembered(folder / "benchmark.json", work)


def judge(env_id, act, episodes):
    """The mean return on Gymnasium's reset seeds 0, 1, ..., which mimic_jax itself never uses."""
    env, total = gymnasium.make(env_id), 0.0
    discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
    for seed in range(episodes):
        (observation, _), step, over = env.reset(seed=seed), 0, False
        while not over:
            action = act(observation, step)
            action = int(action) if discrete else np.asarray(action, np.float32)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, step, over = total + float(reward), step + 1, terminated or truncated
    return total / episodes


def judge_folder(folder, env_id, episodes=100):
    act = runpy.run_path(folder / "policy.py")["act"]
    work = functools.partial(judge, env_id, lambda observation, _: act(observation), episodes)
    return remembered(folder / "judged.json", work)


def zoo_agent(name):
    return next(Path(os.environ["MIMIC_JAX_ZOO"]).glob(f"{name}-v*"))


def teacher_in(env, path):
    """The teacher at `path`, as a function of observations and step numbers."""
    import jax

    import mimic_jax as mj

    return functools.partial(jax.jit(mj.Policy.act), mj.load_teacher(path, env))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))


def listed(values, form=".5g"):
    return ", ".join(format(value, form) for value in values)
