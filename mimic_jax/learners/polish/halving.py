"""Starts with a split that imitation had no reason to make, but that tuning may find a use for."""

from collections.abc import Sequence

import numpy as np

from mimic_jax.student import Student
from mimic_jax.trees import plain
from mimic_jax.trees.edit import split
from mimic_jax.trees.leaves import record_rows

FEATURES = 2


def halved(student: Student, x: np.ndarray, features: Sequence[int]) -> list[Student]:
    """The same policy, its busiest leaf cut at the median of each of the features it heeds most."""
    (tree,) = student.each_tree()
    leaves = plain.find_leaves(tree, x)
    leaf = np.bincount(leaves).argmax()
    rows, heeded = x[leaves == leaf], np.zeros(x.shape[1])
    np.add.at(heeded, tree.terms[leaf], np.abs(tree.slopes[leaf]).sum(0))
    medians, heeded = np.median(rows, 0), heeded * rows.std(0)
    usable = [feature for feature in features if medians[feature] < rows[:, feature].max()]
    students = []
    for feature in sorted(usable, key=lambda feature: -heeded[feature])[:FEATURES]:
        cut = (np.full(tree.capacity, value) for value in (feature, medians[feature]))
        grown, _ = split(tree, np.arange(tree.capacity) == leaf, *cut)
        grown = record_rows(grown, x, plain.outputs(student.trees, x))
        students.append(Student.from_trees(grown, student.spaces, student.head))
    return students
