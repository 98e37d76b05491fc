"""`plain.act` for one observation at a time, as a control loop calls it. Imports no JAX."""

from typing import Any

import numpy as np

from mimic_jax.spaces import Head, Spaces
from mimic_jax.trees import plain
from mimic_jax.trees.structure import Tree


class Controller:
    def __init__(self, trees: list[Tree], head: Head, spaces: Spaces) -> None:
        self._trees = [_nodes(plain.without_subnormals(tree)) for tree in trees]
        self._head = plain.head_function(head, spaces)

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, x: np.ndarray) -> Any:
        """The action for `x`, which is finite and has been through `plain.as_float32`."""
        outputs = []
        for splits, models in self._trees:
            node = 0
            while split := splits[node]:
                feature, second, slant, threshold, left, right = split
                value = x[feature]
                if slant and abs(value := value + slant * x[second]) < plain.SMALLEST:
                    value = 0
                node = left if value <= threshold else right
            terms, centre, slopes, intercept = models[node]
            outputs.append(intercept + (slopes * (x[terms] - centre)).sum(-1))
        return self._head(plain.as_float32(np.concatenate(outputs)))[()]


def _nodes(tree: Tree) -> tuple[list[Any], list[Any]]:
    """Each node's split, or None, and its model."""
    features = tree.feature.tolist(), tree.second_feature.tolist()
    splits = zip(*features, tree.slant, tree.threshold, *tree.children.T.tolist(), strict=True)
    models = zip(tree.terms.astype(np.intp), tree.centre, tree.slopes, tree.intercept, strict=True)
    inner = zip(splits, tree.is_inner, strict=True)
    return [split if is_inner else None for split, is_inner in inner], list(models)
