"""Damaged files give a result or one message, never a traceback. Seeded."""

import json
import random
import shutil
from pathlib import Path

import pytest

import mimic_jax as mj
from mimic_jax import storage
from mimic_jax.cli import BAD_INPUT, main
from mimic_jax.experiments.cells import digest_of
from mimic_jax.pipeline.folder import RunFolder
from mimic_jax.teachers.description import Description
from tests.damage import random_place

FORMAT_1 = Path(__file__).parent / "format_1"
JSON_JUNK = [None, "x", "../x", -1, 0.5, 10**30, 1e308, [], {}, [[]], True, [None], {"mean": 1}]
TOML_JUNK = ['"x"', '""', "-1", "0.5", "1" + "0" * 30, "1e308", "nan", "-inf", "[]", "{}", "[[]]"]
TOML_JUNK += ["true", "[{}]", '["é"]', "{ min = [] }", "2027-01-01", '"\\u0000"', "[1, 2, 3]"]
GRID = """\
envs = [{ id = "CartPole-v1", kwargs = { gravity = 5 }, max_episode_steps = 50 }]
teachers = ["train"]
teacher_seeds = 1
methods = ["lmut", "dagger"]
seeds = [7, 3]
settings = { max_leaves = [16, "none"] }
lmut.epochs = [50, 100]
dagger = { noise = 0.1 }
dqn.hidden = [32, 32]"""
PRESET = """\
preset = "lmut-paper"
envs = ["CartPole-v1"]
repeats = 1
reward_target = 100
batch_sizes = [100]
own_methods = ["lmut"]"""
PROPERTIES = """\
[[property]]
name = "größe"
box = { velocity = [0.01, 0.02] }
others = "seen"
always = "push_right"
[[property]]
state = { position = -0.5, velocity = 0.03 }
radius = 0.001
unchanged = true"""
DESCRIPTION = """\
source = "teacher.json"
gives = "q_values"
observation_mean = [0.0, 0.5]
observation_std = [1, 2]
observation_clip = 10
time_limit = 200
action_mapping = "clip"
vecnormalize = "none"
feature_names = ["größe", "速度"]"""


def damaged_json(text, rng):
    if rng.random() < 0.1:
        return text[: rng.randrange(len(text) - 2)]
    holder, key = random_place(body := json.loads(text), rng, stop=0.3)
    holder[key] = rng.choice(JSON_JUNK)
    if rng.random() < 0.2:
        del holder[key]
    return json.dumps(body)


def damaged_tomls(text):
    """Each value replaced by each kind of junk, each line left out, and the file cut short."""
    lines = text.splitlines()
    for number, line in enumerate(lines):
        others = [f"{line.partition('=')[0]}= {junk}" for junk in TOML_JUNK if "=" in line]
        for other in ("", *others):
            yield "\n".join([*lines[:number], other, *lines[number + 1 :]])
    yield from (text[:end] for end in range(0, len(text), 13))
    yield "a = " + "[" * 100_000


def is_refused(read):
    try:
        read()
    except mj.MimicError as error:
        assert "\n" not in str(error) and len(str(error)) < 2000
        return True
    return False


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "größe")


def resume(folder):
    run = RunFolder(folder, "run", {"seed": 0}, ["student.json"], overwrite=False)
    if not run.is_finished():
        with run.working() as work:
            (work / "student.json").write_text("{}")


def sweep(folder):
    listing = mj.sweep(folder / "sweep.toml", folder / "sweep", dry_run=True)
    if all(row["status"] == "done" for row in listing.rows):
        mj.sweep(folder / "sweep.toml", folder / "sweep")


@pytest.mark.parametrize(
    ("name", "read", "trials"),
    [
        ("teacher.json", lambda folder: repr(mj.load_trained(folder)), 200),
        ("result.json", lambda folder: repr(mj.explain(folder)), 200),
        ("sweep/sweep.json", sweep, 50),
        ("sweep/cells/*/cell.json", sweep, 40),
        ("run/manifest.json", lambda folder: resume(folder / "run"), 60),
    ],
)
def test_damaged_documents(folder, name, read, trials):
    resume(folder / "run")
    path, rng = min(folder.glob(name)), random.Random(0)
    text = path.read_text("utf-8")
    if "values" in (body := json.loads(text)):
        text = json.dumps(body | {"checksum": digest_of(body["values"])})
    assert not is_refused(lambda: read(folder))
    for _ in range(trials):
        path.write_text(damaged_json(text, rng), "utf-8")
        is_refused(lambda: read(folder))


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (GRID, lambda path: mj.sweep(path, path.parent / "out", dry_run=True)),
        (PRESET, lambda path: mj.sweep(path, path.parent / "out", dry_run=True)),
        (PROPERTIES, lambda path: mj.verify(mj.Student.load(path.parent), path)),
        (DESCRIPTION, Description.read),
    ],
    ids=["grid", "preset", "properties", "description"],
)
def test_typed_files(folder, text, read):
    (path := folder / "geprüft.toml").write_text(text, "utf-8")
    clean = repr(read(path))
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert repr(read(path)) == clean
    path.write_text(text, "utf-16")
    with pytest.raises(mj.MimicError, match="save it as UTF-8"):
        read(path)
    refusals = []
    for damaged in damaged_tomls(text):
        path.write_text(damaged, "utf-8")
        refusals.append(is_refused(lambda: read(path)))
    assert sum(refusals) > len(refusals) / 2


@pytest.mark.parametrize("name", ["student.json", "teacher.json", "sweep/sweep.json"])
def test_a_newer_format_is_refused_and_left_as_it_is(folder, name, capsys):
    newer = (folder / name).read_text("utf-8").replace('"format_version": 1', '"format_version": 2')
    (folder / name).write_text(newer, "utf-8")
    words = ["evaluate", folder / name, "MountainCar-v0"]
    if "sweep" in name:
        words = ["sweep", folder / "sweep.toml", "--out", folder / "sweep"]
    assert main(list(map(str, words))) == BAD_INPUT
    assert "Upgrade mimic_jax" in capsys.readouterr().err
    assert (folder / name).read_text("utf-8") == newer


@pytest.mark.parametrize("read", [mj.Student.load, storage.read_toml, Description.read])
def test_a_file_without_end_or_far_too_large_is_refused(tmp_path, read):
    with (huge := tmp_path / "huge").open("wb") as file:
        file.truncate(2**33)
    for path in (huge, Path("/dev/zero")):
        with pytest.raises(mj.MimicError, match="over the limit"):
            read(path)
