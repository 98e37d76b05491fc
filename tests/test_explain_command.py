"""Disagreements with a teacher, and `mimic-jax explain`, which shows them without one."""

import json
import subprocess
import sys

import numpy as np
import pytest

import mimic_jax as mj
from mimic_jax import storage
from mimic_jax.cli import main
from mimic_jax.report.evidence import Evidence
from tests.built_students import built, leaf, split
from tests.random_students import random_student

STUDENT = built(split("x", 0, leaf(1, 0), leaf(0, 1)))
TEACHER = built(leaf(0, (0, 10, 0)))
ROWS = np.array([[-1, -0.5], [-1, 0.25], [-1, 0.5], [1, 0.5], [3, -0.125], [-1, 0.375]])
STEPS = [0, 1, 2, 0, 1, 0]


@pytest.fixture(scope="module")
def found():
    return mj.explain.disagreements(STUDENT, TEACHER.policy, ROWS, STEPS)


@pytest.fixture
def folder(tmp_path, found):
    evidence = Evidence(mj.explain.influence(STUDENT, ROWS), found, None, {}, ROWS, {})
    result = {"tuned": True, "evidence": evidence.to_json()}
    storage.write_document(tmp_path / "result.json", "result", result)
    STUDENT.save(tmp_path / "student.json")
    return tmp_path


@pytest.fixture
def explain(capsys, monkeypatch):
    monkeypatch.setattr("mimic_jax.cli.process.keep_compiled_code", lambda: None)

    def run(*words):
        code = main(["explain", *map(str, words)])
        printed = capsys.readouterr()
        return code, printed.err if code else printed.out

    return run


def test_disagreements_are_counted_and_priced_by_leaf(found):
    assert (found.states, found.count, found.outside, found.total_cost) == (6, 4, 1, 12.5)
    assert found.leaves == [(0, 1, 4, 3, 2.5 + 5 + 3.75), (0, 2, 2, 1, 1.25)]
    # The first episode's second-worst state, at 2.5, is left out.
    assert [state.cost for state in found.costliest] == [5, 3.75, 1.25]
    assert found.costliest[0] == (0, 1, 2, [-1, 0.5], 0, 1, 5)


def test_continuous_actions_disagree_past_a_tenth_of_their_range_in_the_tree_at_fault():
    student = built(leaf(0), split("x", 0, leaf(0), leaf(0.5)), head="clip")
    teacher = built(leaf((0, 0.6, 0), 0), head="clip")
    rows = [[-1, 0.3], [-1, 1], [1, 0]]
    found = mj.explain(student, teacher=teacher, observations=rows).disagreements
    assert found.count == 2
    costliest = [(state.tree, state.leaf, state.cost) for state in found.costliest]
    assert costliest == [(0, 0, pytest.approx(0.3)), (1, 2, 0.25)]


def test_a_teacher_for_other_spaces_is_refused():
    with pytest.raises(mj.MimicError, match="teacher is for 4 features"):
        mj.explain.disagreements(STUDENT, random_student(), ROWS)


def test_the_command_shows_a_runs_findings_without_jax(folder, found):
    code = (
        "import sys; from mimic_jax.cli import main; main(sys.argv[1:]); "
        "main([*sys.argv[1:], '--observation', '-1', '0']); "
        "assert not {'jax', 'matplotlib', 'scipy'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, "explain", folder]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for part in (mj.explain.rules(STUDENT), repr(found), "not an account of", "Action: a"):
        assert part in printed
    assert "estimate" not in printed


def test_findings_about_another_student_are_not_shown(folder, explain):
    built(split("x", 0.5, leaf(1, 0), leaf(0, 1))).save(folder / "other.json")
    code, printed = explain(folder / "other.json")
    assert code == 0 and "about another student" in printed and "costliest" not in printed


def test_saving_a_student_keeps_its_fingerprint(tmp_path):
    from mimic_jax.explain.explanation import fingerprint

    student = random_student(per_action=True, oblique=0.5, centres=True)
    student.save(tmp_path / "student.json")
    assert fingerprint(mj.Student.load(tmp_path)) == fingerprint(student)


@pytest.mark.parametrize("damage", [{"leaves": [{"leaf": 9}]}, {"states": 0}, {"cost_kind": "?"}])
def test_damaged_findings_cost_only_themselves(folder, explain, damage):
    result = json.loads((folder / "result.json").read_text())
    result["evidence"]["disagreements"] |= damage
    (folder / "result.json").write_text(json.dumps(result))
    code, printed = explain(folder)
    assert code == 0 and "result.json is damaged" in printed and "if x <= 0" in printed


def test_every_way_to_give_an_observation_gives_one_answer(folder, explain):
    np.save(folder / "état.npy", [-0.5, -0.001])
    (folder / "saved.txt").write_bytes(b"\xef\xbb\xbf-0.5\r\n-1E-3\r\n")
    (folder / "saved.json").write_text("[[-0.5, -0.001]]")
    typed = [["-0.5", "-1e-3"], ["-0.5,-0.001"], ["[-0.5 -0.001]"], ["y=-0.001", "x=-.5"]]
    answers = {explain(folder, "--observation", *words) for words in typed}
    for name in ("état.npy", "saved.txt", "saved.json"):
        answers.add(explain(folder, "--observation-file", folder / name))
    assert answers == {(0, f"{mj.explain(STUDENT, [-0.5, -0.001])}\n")}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--observation", "1", "two"], "'two' is not a number"),
        (["--observation", "x=1", "x=2"], "each feature once"),
        (["--observation", "1", "2", "--by", "0"], "above 0"),
        (["--observation-file", "absent.npy"], "Cannot read absent.npy"),
        (["--pixels", "frame.png"], "needs a frame"),
        (["--limit", "-1"], "0 or more"),
    ],
)
def test_bad_input_gets_one_line(folder, explain, words, message):
    code, printed = explain(folder, *words)
    assert code == 2 and message in printed and printed.count("\n") == 1


def test_a_pickled_array_is_not_loaded(folder, explain):
    np.save(folder / "objects.npy", np.array([0, 0], object))
    assert explain(folder, "--observation-file", folder / "objects.npy")[0] == 2


def test_pixels_are_drawn_and_never_over_a_file(tmp_path, explain):
    built(leaf(0, (1, 2, 0)), shape=(1, 2)).save(tmp_path / "student.json")
    words = tmp_path, "--observation", "0", "1", "--pixels", tmp_path / "frame.png"
    assert explain(*words)[0] == 0
    assert (tmp_path / "frame.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in explain(*words)[1]
