"""Files that the first release wrote. Every later one must open them as they are."""

import json
import shutil
from pathlib import Path

import numpy as np

import mimic_jax as mj
from mimic_jax.experiments.cells import digest_of

FOLDER = Path(__file__).parent / "format_1"


def test_a_student_a_result_and_a_teacher():
    student, trained = mj.Student.load(FOLDER), mj.load_trained(FOLDER)
    known = json.loads((FOLDER / "known.json").read_text())
    np.testing.assert_array_equal(student.act(known["observations"]), known["student_actions"])
    outputs = trained.policy.outputs(np.array(known["observations"]))
    np.testing.assert_allclose(outputs, known["teacher_outputs"], rtol=1e-4)
    explained = str(mj.explain(FOLDER))
    assert "The costliest states" in explained
    # Its third action, coast, always scores 10 less than push_right in this leaf.
    assert "push_right if 540 * velocity - 11.5 > 0, else push_left" in explained


def test_a_sweep_is_still_finished_and_gives_its_tables_again(tmp_path):
    """A new setting would change every cell's identity, and so fail here."""
    out = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    listing = mj.sweep(FOLDER / "sweep.toml", out, dry_run=True)
    assert [row["status"] for row in listing.rows] == ["done", "done"]
    (out / "results.csv").unlink()
    mj.sweep(FOLDER / "sweep.toml", out)
    assert (out / "results.csv").read_text() == (FOLDER / "sweep/results.csv").read_text()
    assert [mj.Student.load(cell).leaves for cell in (out / "cells").iterdir()] == [1, 1]


def test_a_cell_whose_values_were_altered_is_run_again(tmp_path):
    out = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    for path, change in zip(out.glob("cells/*/cell.json"), (0, 1), strict=True):
        cell = json.loads(path.read_text())
        cell["checksum"] = digest_of(cell["values"])
        cell["values"]["leaves"] += change
        path.write_text(json.dumps(cell))
    listing = mj.sweep(FOLDER / "sweep.toml", out, dry_run=True)
    assert sorted(row["status"] for row in listing.rows) == ["done", "to do"]
