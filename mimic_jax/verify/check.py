"""From a student and its properties to verdicts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mimic_jax.errors import MimicError
from mimic_jax.student import Student
from mimic_jax.trees import plain
from mimic_jax.verify.choices import Choice, SameChoice
from mimic_jax.verify.jumps import Jump
from mimic_jax.verify.leaves import Leaves
from mimic_jax.verify.properties import (
    Among,
    Between,
    Box,
    Property,
    Smooth,
    Steady,
    read_properties,
)
from mimic_jax.verify.ranges import Change, Range
from mimic_jax.verify.search import Claim, search
from mimic_jax.verify.verdicts import Verdict, Verification

SECONDS = 60.0


def verify(
    student: Student | str | os.PathLike[str],
    properties: str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    seconds: float = SECONDS,
) -> Verification:
    """Decide each property for the JAX tree and its Python, C and ONNX exports at once.

    `properties` is a TOML file, its content as a dict, a list of properties or one property.
    One that takes over `seconds` is left undecided.
    """
    if not seconds > 0:
        raise MimicError(f"The time budget must be above 0 seconds, not {seconds}.")
    if not isinstance(student, Student):
        student = Student.load(student)
    stated, leaves = read_properties(properties, student), Leaves(student)
    claims = [_claim(leaves, one) for one in stated]
    verdicts = (_decide(claim, one, seconds) for claim, one in zip(claims, stated, strict=True))
    return Verification(tuple(verdicts), student.spaces)


def _claim(leaves: Leaves, stated: Property) -> Claim:
    claim = stated.claim
    if isinstance(claim, Among):
        return Choice(leaves, claim.allowed)
    if isinstance(claim, Between):
        return Range(leaves, claim.low, claim.high)
    if isinstance(claim, Smooth):
        return Jump(leaves, stated.box, claim.jump)
    if not np.isfinite(plain.outputs(leaves.student.trees, claim.state[None])).all():
        raise MimicError(f"In {stated.name!r}: the tree overflows float32 at this state.")
    if leaves.student.spaces.discrete:
        return SameChoice(leaves, claim.state)
    return Change(leaves, claim.state, claim.change)


def _decide(claim: Claim, stated: Property, seconds: float) -> Verdict:
    boxes = _boxes(claim.leaves, stated.box)
    if isinstance(stated.claim, Steady):  # however it is rounded, a state agrees with itself
        boxes = [box for box in boxes if (np.array(box) != stated.claim.state).any()]
    outcome = search(claim, boxes, seconds)
    if outcome.counterexample:
        return Verdict(stated.name, "refuted", "", outcome.counterexample)
    if outcome.out_of_time:
        detail = f"out of time after {seconds:g} s; give it more seconds or a smaller box"
        return Verdict(stated.name, "undecided", detail)
    if outcome.doubt is not None:
        detail = "it holds or fails within float32 rounding; leave some room, or bound the box"
        return Verdict(stated.name, "undecided", detail, near=outcome.doubt)
    return Verdict(stated.name, "proved", stated.assumption)


def _boxes(leaves: Leaves, box: Box) -> list[Box]:
    """Boxes that cover the observations in `box`."""
    if leaves.student.spaces.one_hot:
        states = np.eye(leaves.n_features, dtype=np.float32)
        return [Box(state, state) for state in states[box.holds(states)]]
    # A counterexample tells more where the tree has been, so that part is searched first.
    outside = (box.high < leaves.seen.low) | (leaves.seen.high < box.low)
    reach = np.where(outside, leaves.span, 0) * np.array([[-1], [1]])
    familiar = Box(*plain.as_float32(np.clip(np.clip(leaves.seen, *box) + reach, *box)))
    return [box] if np.array_equal(familiar, box) else [familiar, box]
