"""The RL Zoo's agents in MIMIC_JAX_ZOO, against actions recorded beside them."""

import json
import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from teacher_support import act

from mimic_jax.envs import make_env
from mimic_jax.teachers.load import load_teacher

ZOO = os.environ.get("MIMIC_JAX_ZOO")
PUBLISHED = sorted(Path(ZOO).glob("*/*/expected.json")) if ZOO else []


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_published_agents_give_their_recorded_actions(path):
    expected = json.loads(path.read_bytes())
    try:
        simulator = gymnasium.make(expected["env"])
    except gymnasium.error.DependencyNotInstalled as error:
        pytest.skip(str(error))
    rows, steps, actions = (
        np.array([sample[key] for sample in expected["samples"]])
        for key in ("observation", "step", "action")
    )
    teacher = load_teacher(path.parent, make_env(simulator))
    np.testing.assert_allclose(act(teacher, rows, steps), actions, atol=1e-4)
