"""What a short run does not import, each in a fresh process."""

import subprocess
import sys

PLAY = """
import sys, jax, mimic_jax as mj, mimic_jax.teachers.sb3.load
env = mj.make_env("CartPole-v1")
mj.evaluate(jax.random.key(0), env, mj.policy.RandomPlay(env.spaces), 8).returns
assert not {"torch", "seaborn", "pandas", "matplotlib.pyplot", "scipy.stats"} & set(sys.modules)

import gymnax
pong, params = gymnax.make("Pong-misc")
image = pong.render(pong.reset(jax.random.key(0), params)[1], params)
assert image.axes and sys.modules["seaborn"].__file__
"""


def test_playing_loads_no_plotting_library_and_gymnax_can_still_draw(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    subprocess.run([sys.executable, "-c", PLAY], check=True)
