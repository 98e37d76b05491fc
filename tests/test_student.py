"""The student: its file, its size and its rounding."""

import json
import pickle
import random

import numpy as np
import pytest

from mimic_jax.errors import MimicError
from mimic_jax.student import Student
from mimic_jax.trees import plain
from mimic_jax.trees.rounding import shortest_within
from tests.built_students import built, leaf, split
from tests.damage import random_place
from tests.random_students import HEADS, random_student


def rows_for(student, count=2000):
    low, high = student.trees.low[0, 0], student.trees.high[0, 0]
    return np.random.default_rng(1).uniform(low, high, (count, len(low))).astype(np.float32)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("per_action", [False, True])
def test_a_saved_student_acts_the_same(head, per_action, tmp_path):
    options = dict(head=head, per_action=per_action, oblique=0.3, centres=True, hostile=True)
    student = random_student(**options)
    student.save(tmp_path / "student.json")
    loaded, x = Student.load(tmp_path), rows_for(student)
    assert (loaded.spaces, loaded.parameters) == (student.spaces, student.parameters)
    np.testing.assert_allclose(loaded.act(x), student.act(x), atol=1e-6)
    np.testing.assert_array_equal(loaded.act(x[7]), loaded.act(x)[7])


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("per_action", [False, True])
def test_one_observation_gets_the_action_that_it_gets_among_many(head, per_action):
    student = random_student(3, 12, head=head, oblique=0.5, per_action=per_action, centres=True)
    tree, rng = student.each_tree()[0], np.random.default_rng(0)
    x = rng.uniform(tree.low[0], tree.high[0], (300, 4))
    for row, node in enumerate(np.flatnonzero(tree.is_inner)):
        x[row, tree.feature[node]], x[row + 50, 1] = tree.threshold[node], (1e-40, 3e38)[row % 2]
    np.testing.assert_array_equal([student.act(row) for row in x], student.act(x), strict=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(student)).act(x[0]), student.act(x[0]))


def test_parameters_are_the_numbers_that_are_not_zero():
    student = built(
        split("x", 0.5, leaf((1, 0, 2), (0, 0, 0)), leaf((0, 0, 0), (0, 3, 0)), slant=2)
    )
    assert (student.leaves, student.parameters) == (2, 5)


def test_act_refuses_what_it_cannot_judge():
    with pytest.raises(MimicError, match="takes 4 features"):
        random_student().act([1, 2])
    with pytest.raises(MimicError, match="NaN"):
        random_student().act([1, 2, 3, np.nan])


def test_numbers_round_to_the_fewest_decimals_allowed():
    values, allowed = (
        np.array([1.2345, 1.2345, -0.004, 987.6, 0, 0.96, -9e-10]),
        [0.05, 0.005, 0.01, 20, 1, 0.05, 1e-3],
    )
    known = np.float32([1.2, 1.23, 0, 1000, 0, 1, 0])
    np.testing.assert_array_equal(shortest_within(values, allowed), known)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("head", ["logits", "clip", "tanh"])
def test_rounding_keeps_behaviour_with_few_digits(seed, head):
    exact = random_student(seed, head=head, oblique=0.3, centres=seed % 2)
    short = Student.from_trees(exact.trees, exact.spaces, head, rounded=True)
    x = rows_for(exact)
    scale = (
        1 if head == "logits" else np.subtract(exact.spaces.action_high, exact.spaces.action_low)
    )
    assert (np.abs(short.act(x) - exact.act(x)) <= 0.02 * scale).mean() > 0.97
    slopes = short.trees.slopes[short.trees.is_leaf].ravel()
    assert np.mean([np.float32(f"{slope:.3g}") == slope for slope in slopes]) > 0.95


def test_the_intercept_makes_up_for_a_rounded_slope():
    exact = built(leaf((1.004, 0, 0.3), centre=(50, 0)), head="clip", bounds=(-1e3, 1e3))
    trees = exact.trees._replace(low=exact.trees.low * 0 + 49, high=exact.trees.high * 0 + 51)
    short = Student.from_trees(trees, exact.spaces, "clip", rounded=True)
    assert short.trees.slopes[0, 0, 0, 0] == 1
    assert plain.outputs(short.trees, [[50, 0]]).item() == pytest.approx(0.3, abs=1e-4)


def saved(tmp_path):
    random_student(leaves=3, oblique=0.5).save(tmp_path / "student.json")
    return tmp_path / "student.json", json.loads((tmp_path / "student.json").read_text())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda body: body.update(format_version=2), "Upgrade"),
        (lambda body: body.update(head="softmax"), "head"),
        (lambda body: body.pop("spaces"), "missing"),
        (lambda body: body["trees"][0][0]["split"].update(children=[0, 1]), "children"),
        (lambda body: body["trees"][0][0]["split"].update(children=[1, 1]), "twice"),
        (lambda body: body["trees"][0][0]["split"].update(threshold=1e39), "not finite"),
        (lambda body: body["trees"][0].pop(), "children"),
    ],
)
def test_damage_is_named(damage, message, tmp_path):
    path, body = saved(tmp_path)
    damage(body)
    path.write_text(json.dumps(body))
    with pytest.raises(MimicError, match=message):
        Student.load(path)


def test_any_damage_is_refused_or_leaves_a_student_that_acts(tmp_path):
    path, body = saved(tmp_path)
    text, rng, refused = path.read_text(), random.Random(0), 0
    junk = [None, "x", -1, 0.5, 10**30, [], {}, [[]], True, [None], float("nan"), {"terms": 1}]
    for _ in range(600):
        holder, key = random_place(body := json.loads(text), rng, stop=0.2)
        holder[key] = rng.choice(junk)
        path.write_text(
            json.dumps(body) if rng.random() < 0.9 else text[: rng.randrange(len(text) - 2)]
        )
        try:
            student = Student.load(path)
        except MimicError:
            refused += 1
        else:
            assert 0 <= student.act(np.zeros(4)) < 3
    assert refused > 400


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_opens(encoding, tmp_path):
    path, body = saved(tmp_path)
    before = Student.load(path)
    path.write_text(json.dumps(body, indent=1), encoding=encoding, newline="\r\n")
    np.testing.assert_array_equal(Student.load(path).trees.slopes, before.trees.slopes)
