"""The student: trees, the spaces they act in and a head. Reading one needs no JAX."""

import dataclasses
import functools
import os
import typing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mimic_jax import storage
from mimic_jax.errors import MimicError
from mimic_jax.spaces import DISCRETE_HEADS, Head, Spaces
from mimic_jax.trees import plain, rounding, serial
from mimic_jax.trees.controller import Controller
from mimic_jax.trees.structure import Tree

if TYPE_CHECKING:
    from mimic_jax.policy import Policy

FILE_NAME = "student.json"


@dataclasses.dataclass(frozen=True, eq=False)
class Student:
    """A policy made of trees. Their outputs, side by side, pass through the head."""

    trees: Tree
    """Stacked, in float32 NumPy arrays: one tree for all outputs, or one tree an action."""
    spaces: Spaces
    head: Head

    @classmethod
    def from_trees(cls, trees: Tree, spaces: Spaces, head: Head, *, rounded: bool = False) -> Self:
        """Make a student of one fitted tree or a stack. `rounded` keeps only digits that matter."""
        arrays = [np.asarray(a)[None] if trees.n_nodes.ndim == 0 else np.asarray(a) for a in trees]
        stack = Tree(*(a.astype(np.float32 if a.dtype.kind == "f" else np.int32) for a in arrays))
        cls(stack, spaces, head)._check()
        if head == "logits" and len(stack.n_nodes) == 1:
            stack = _with_fewest_scores(stack)
        if not rounded:
            return cls(rounding.fold_centres(stack), spaces, head)
        half_ranges = np.subtract(spaces.action_high, spaces.action_low) / 2
        scale = {"clip": half_ranges.reshape(len(stack.n_nodes), 1, -1), "tanh": 1.0}
        return cls(rounding.rounded(stack, scale.get(head, np.inf)), spaces, head)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read `student.json`, given the file or its folder."""
        file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
        body = storage.read_document(file, "student")
        try:
            spaces = storage.spaces_from_json(body["spaces"])
            student = cls(serial.from_json(body["trees"], spaces.n_features), spaces, body["head"])
            student._check()
        except KeyError as error:
            raise MimicError(f"{file} is damaged: {error} is missing.") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise MimicError(f"{file} is damaged: {str(error).rstrip('.')}.") from error
        return student

    def save(self, path: str | os.PathLike[str]) -> None:
        body = {
            "head": self.head,
            "spaces": storage.spaces_to_json(self.spaces),
            "trees": [serial.to_json(tree) for tree in self.each_tree()],
        }
        storage.write_document(Path(path), "student", body, indent=None)

    def each_tree(self) -> list[Tree]:
        return [Tree(*fields) for fields in zip(*self.trees, strict=True)]

    @property
    def leaves(self) -> int:
        """Summed over trees."""
        return int(self.trees.n_leaves.sum())

    @property
    def parameters(self) -> int:
        """The non-zero numbers in splits and leaves."""
        trees = self.trees
        centres = trees.centre * trees.slopes.any(-2)
        in_leaves = (a[trees.is_leaf] for a in (trees.slopes, trees.intercept, centres))
        in_splits = (a[trees.is_inner] for a in (trees.threshold, trees.slant))
        return sum(int(np.count_nonzero(a)) for a in (*in_leaves, *in_splits))

    @functools.cached_property
    def policy(self) -> "Policy":
        """The student as a JAX policy, for rollouts, `jit` and `vmap`."""
        import jax

        from mimic_jax.policy import Policy
        from mimic_jax.trees.routing import predict_stacked

        # Playing needs no node's ranges, which are most of a tree with many features.
        trees = self.trees._replace(low=self.trees.low[:, :1], high=self.trees.high[:, :1])
        with jax.ensure_compile_time_eval():
            return Policy(jax.device_put(trees), predict_stacked, self.head, self.spaces)

    def act(self, observations: Any) -> np.ndarray:
        """The action for one flat observation, or the actions for [..., features]."""
        x = plain.as_float32(observations)
        if x.shape[-1:] != (self.spaces.n_features,):
            raise MimicError(f"The student takes {self.spaces.n_features} features, not {x.shape}.")
        if not np.isfinite(x).all():
            raise MimicError("An observation holds NaN or infinity.")
        if x.ndim == 1:
            return self._controller(x)
        actions = plain.act(self.trees, self.head, self.spaces, x.reshape(-1, x.shape[-1]))
        return actions.reshape((*x.shape[:-1], *actions.shape[1:]))[()]

    @functools.cached_property
    def _controller(self) -> Controller:
        return Controller(self.each_tree(), self.head, self.spaces)

    def _repr_html_(self) -> str:
        from mimic_jax.explain.drawing import tree_html

        return tree_html(self)

    def __repr__(self) -> str:
        return (
            f"Student({self.leaves} leaves, {self.parameters} parameters, {self.spaces.describe()})"
        )

    def _check(self) -> None:
        if self.head not in typing.get_args(Head):
            raise MimicError(f"The head {self.head!r} is unknown.")
        n_trees, _, n_outputs = self.trees.intercept.shape
        fits = (
            n_trees * n_outputs == self.spaces.n_actions
            and 1 in (n_trees, n_outputs)
            and self.trees.low.shape[-1] == self.spaces.n_features
            and (self.head in DISCRETE_HEADS) == self.spaces.discrete
        )
        if not fits:
            raise MimicError(
                f"{n_trees} trees of {n_outputs} outputs and {self.trees.low.shape[-1]} features, "
                f"with a {self.head!r} head, do not fit {self.spaces.describe()}."
            )
        bounds = [*self.spaces.action_low, *self.spaces.action_high]
        if self.head == "tanh" and not np.isfinite(bounds).all():
            raise MimicError("A 'tanh' head needs finite action bounds.")
        if not all(np.isfinite(array).all() for array in self.trees):
            raise MimicError("The trees hold a number that is not finite in float32.")


def _with_fewest_scores(trees: Tree) -> Tree:
    """Only differences between scores matter: one can be 0, and a fixed choice needs one 1."""
    numbers = np.concatenate([trees.intercept[..., None], trees.slopes], -1)
    sparsest = np.count_nonzero(numbers, axis=-1).argmin(-1)
    numbers = numbers - np.take_along_axis(numbers, sparsest[..., None, None], -2)
    fixed = ~numbers[..., 1:].any((-2, -1))
    numbers[fixed, :, 0] = np.eye(numbers.shape[-2])[trees.intercept[fixed].argmax(-1)]
    return trees._replace(intercept=numbers[..., 0], slopes=numbers[..., 1:])
