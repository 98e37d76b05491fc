"""The student as a Python module that needs only the standard library."""

import functools
import keyword
from collections.abc import Iterator

from mimic_jax.export.source import INDENT, Syntax, flushed, identifiers, nested_ifs
from mimic_jax.formulas import Notation, fixed_choice
from mimic_jax.student import Student
from mimic_jax.trees.structure import Tree

_SYNTAX = Syntax("{name} = values[{index}]", "if {tested} <= {threshold}:", "else:")
_TAKEN = ("max", "min", "observation", "scores", "tanh", "values", *keyword.kwlist)

_MODULE = '''\
"""A tree policy made by mimic_jax. Call act(observation) with the raw features, flat."""

from array import array
from math import {imports}

FEATURE_NAMES = {features}
ACTION_NAMES = {actions}


def act(observation):
    """{returns}"""
    values = _read(observation)
{body}


def _read(observation):
    """The features as the tree was fitted and tested: in float32, with subnormals as 0."""
{one_hot}\
    values = array("f", list(observation))
    if len(values) != len(FEATURE_NAMES) or not all(map(isfinite, values)):
        raise ValueError(f"expected {{len(FEATURE_NAMES)}} finite numbers, got {{observation!r}}")
    return [value if abs(value) >= 2.0**-126 else 0.0 for value in values]
'''

_ONE_HOT = """\
    if getattr(observation, "ndim", 1) == 0 or not hasattr(observation, "__len__"):
        observation = [observation]
    if len(observation) == 1:  # a state's position, from 0
        if observation[0] not in range(len(FEATURE_NAMES)):
            raise ValueError(f"there is no state {observation[0]!r}")
        observation = [float(observation[0] == i) for i in range(len(FEATURE_NAMES))]
"""


def to_python(student: Student) -> str:
    student = flushed(student)
    spaces, trees = student.spaces, student.each_tree()
    notation = Notation(identifiers(spaces.feature_names, _TAKEN), str)
    if len(trees) == 1:
        at_leaf = functools.partial(_action, student, trees[0], notation)
        lines = nested_ifs(trees[0], notation, _SYNTAX, at_leaf)
    else:
        lines = _combine_trees(student, notation)
    return _MODULE.format(
        imports="isfinite, tanh" if student.head == "tanh" else "isfinite",
        features=ascii(list(spaces.feature_names)),
        actions=ascii(list(spaces.action_names)),
        returns="The action, as an index into ACTION_NAMES."
        if spaces.discrete
        else "The action, as one float for each of ACTION_NAMES.",
        body="\n".join(lines),
        one_hot=_ONE_HOT if spaces.one_hot else "",
    )


def _action(student: Student, tree: Tree, notation: Notation, leaf: int) -> list[str]:
    n_actions = student.spaces.n_actions
    if student.spaces.discrete and (choice := fixed_choice(tree, leaf)) is not None:
        return [f"return {choice}"]
    if student.spaces.discrete and n_actions == 2:
        return [f"return 1 if {notation.preference(tree, leaf)} > 0 else 0"]
    outputs = [notation.output(tree, leaf, i) for i in range(n_actions)]
    return _apply_head(student, outputs, notation)


def _apply_head(student: Student, outputs: list[str], notation: Notation) -> list[str]:
    if student.spaces.discrete:
        listed = (f"{INDENT}{output}," for output in outputs)
        return ["scores = [", *listed, "]", "return scores.index(max(scores))"]
    actions = (f"{INDENT}{_bounded(student, i, out, notation)}," for i, out in enumerate(outputs))
    return ["return [", *actions, "]"]


def _bounded(student: Student, index: int, output: str, notation: Notation) -> str:
    action = notation.squashed(student, index, output)
    centred = student.spaces.action_low[index] == -student.spaces.action_high[index]
    # Shifting a tanh rounds, and could step just past a bound.
    overshoots = student.head == "tanh" and not centred
    return notation.clipped(student, index, action) if overshoots else action


def _combine_trees(student: Student, notation: Notation) -> Iterator[str]:
    calls = [f"_tree_{i}(values)" for i in range(student.spaces.n_actions)]
    yield from (INDENT + line for line in _apply_head(student, calls, notation))
    for call, tree in zip(calls, student.each_tree(), strict=True):
        yield f"\n\ndef {call}:"
        yield from nested_ifs(tree, notation, _SYNTAX, functools.partial(_score, tree, notation))


def _score(tree: Tree, notation: Notation, leaf: int) -> list[str]:
    return [f"return {notation.output(tree, leaf, 0)}"]
