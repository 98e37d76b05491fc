"""Make a tree and change its shape. Models and statistics are other modules' work."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.trees.segments import running_count
from mimic_jax.trees.structure import MAX_DEPTH, MODEL_FIELDS, NODE_FIELDS, Tree


def empty(
    max_leaves: int, n_features: int, n_outputs: int, n_terms: int | None = None, dtype: Any = float
) -> Tree:
    """One leaf that predicts 0, with room to grow. Its terms are the first `n_terms` features."""
    n_terms = n_features if n_terms is None else n_terms
    blank = Tree.blank(2 * max_leaves - 1, n_features, n_outputs, n_terms, jnp.result_type(dtype))
    return jax.tree.map(jnp.asarray, blank)


def midpoint(lower: Array, upper: Array) -> Array:
    """A threshold that sends `lower` left and `upper` right, even when they are neighbours."""
    middle = lower / 2 + upper / 2
    return jnp.where((lower <= middle) & (middle < upper), middle, lower)


@jax.jit
def split(tree: Tree, wanted: Array, feature: Array, threshold: Array) -> tuple[Tree, Array]:
    """Split the `wanted` leaves; all three arguments have one entry a node.

    Children start with their parent's model. Leaves at the depth limit stay leaves. Also returns
    whether the tree was too full for some splits, in which case the earliest leaves got theirs.
    """
    wanted = wanted & tree.is_leaf & (tree.depth < MAX_DEPTH)
    left = tree.n_nodes + 2 * (running_count(wanted) - 1)
    done = wanted & (left + 1 < tree.capacity)
    children = jnp.stack([left, left + 1], axis=1)
    index = jnp.arange(tree.capacity, dtype=jnp.int32)
    slots = jnp.where(done[:, None], children, tree.capacity)
    source = index.at[slots].set(index[:, None], mode="drop")
    born = source != index
    grown = tree._replace(
        n_nodes=tree.n_nodes + 2 * done.sum(dtype=jnp.int32),
        parent=jnp.where(born, source, tree.parent),
        children=jnp.where(done[:, None], children, tree.children),
        depth=tree.depth[source] + born,
        feature=jnp.where(done, feature, tree.feature).astype(jnp.int32),
        threshold=jnp.where(done, threshold, tree.threshold),
        **{name: getattr(tree, name)[source] for name in MODEL_FIELDS},
    )
    return grown, (wanted & ~done).any()


@jax.jit
def collapse(tree: Tree, nodes: ArrayLike) -> Tree:
    """Turn the marked nodes into leaves, and close up the pool in the same order."""
    index = jnp.arange(tree.capacity, dtype=jnp.int32)
    inner = tree.is_inner & ~jnp.asarray(nodes)
    kept = jax.lax.fori_loop(
        0,
        tree.depth.max(),
        lambda _, kept: kept & ((index == 0) | (kept & inner)[tree.parent]),
        index < tree.n_nodes,
    )
    renumbered = running_count(kept) - 1
    tree = tree._replace(
        parent=jnp.where(index == 0, -1, renumbered[tree.parent]),
        children=renumbered[jnp.where(inner[:, None], tree.children, index[:, None])],
        **{
            name: jnp.where(inner, getattr(tree, name), 0)
            for name in ("feature", "second_feature", "slant", "threshold")
        },
    )
    _, n_outputs, n_terms = tree.slopes.shape
    blank = empty(tree.max_leaves, tree.low.shape[1], n_outputs, n_terms, tree.slopes.dtype)
    slots = jnp.where(kept, renumbered, tree.capacity)
    moved = [
        getattr(blank, name).at[slots].set(getattr(tree, name), mode="drop") for name in NODE_FIELDS
    ]
    return Tree(renumbered[-1] + 1, *moved)
