"""LMUT a batch at a time (Green and Sheppard, III-B and IV-C): gather, fit, split, fit again."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.config.base import register_pytree
from mimic_jax.config.lmut import LMUTConfig
from mimic_jax.errors import MimicError
from mimic_jax.learners.lmut.forest import plant, uproot
from mimic_jax.spaces import Spaces
from mimic_jax.trees.blocks import group_rows, packed_rows
from mimic_jax.trees.expand import GroupScore, eligible, score_wanted, split_best
from mimic_jax.trees.leaves import fit_blocks, record_rows
from mimic_jax.trees.linear import RIDGE
from mimic_jax.trees.routing import descend, find_leaves, predict_at
from mimic_jax.trees.segments import group_sums, order_by_value
from mimic_jax.trees.sgd import MAX_TERMS, mean_squares, sgd_groups
from mimic_jax.trees.structure import Tree
from mimic_jax.trees.variance import score_groups

register_pytree(LMUTConfig)

GROWN_LEAVES = 512
"""Room to grow before pruning by play, so `max_leaves` keeps the best splits, not the first."""
SMALL_WEIGHT = 0.01
"""A reset draws each weight uniformly between 0 and this."""
# A round's children have consecutive numbers, and drawing for every unused node is slow.
_DISTINCT_RESETS = 256
_SHORTER = 3


class Batch(NamedTuple):
    """Transitions with the teacher's labels."""

    observations: Array  # [rows, features]
    actions: Array  # [rows]; the action taken
    q_values: Array  # [rows, actions]
    weights: Array  # [rows]; 0 for padding


class Rows(NamedTuple):
    """Transitions as the trees see them."""

    x: Array  # [rows, features]
    y: Array  # [rows, outputs]
    weights: Array  # [rows]
    root: Array  # [rows]; which tree learns from the row


class State(NamedTuple):
    forest: Tree
    """All trees in one pool of nodes, whose first nodes are the roots. `trees_of` parts them."""
    rows: Rows
    leaf: Array
    """[rows]: where each row is now."""
    shuffle: Array
    """[rows]: the nth transition is kept in row `shuffle[n]`, and SGD takes rows in order."""
    n_seen: Array


class Info(NamedTuple):
    leaves: Array
    """Summed over trees."""
    error: Array
    """The mean squared error in Q over all rows so far."""
    full: Array
    """Some splits found no room."""
    diverged: Array
    """SGD diverged in some leaf, which kept its earlier weights."""
    non_finite: Array
    """Some transitions were left out for holding NaN, infinity or an action out of range."""
    overflowed: Array
    """Some transitions were left out for coming after the last batch of `config.transitions`."""


def n_trees(n_actions: int, config: LMUTConfig) -> int:
    return n_actions if config.partition == "per_action" else 1


def check_spaces(spaces: Spaces, config: LMUTConfig) -> None:
    if not spaces.discrete:
        raise MimicError("LMUT needs discrete actions. For continuous ones use --method dagger.")
    if spaces.n_features > MAX_TERMS:
        raise MimicError(
            f"LMUT puts every feature in every leaf and takes at most {MAX_TERMS}, but the "
            f"observation has {spaces.n_features}. Use --method dagger, which shortlists features."
        )
    if config.max_leaves < n_trees(spaces.n_actions, config):
        raise MimicError(
            f"A tree per action needs max_leaves of at least {spaces.n_actions}, "
            f"not {config.max_leaves}."
        )


@functools.partial(jax.jit, static_argnames="spaces")
def init(key: Array, spaces: Spaces, config: LMUTConfig) -> State:
    """Trees of one leaf that predicts 0, and room for `config.transitions` in whole batches."""
    check_spaces(spaces, config)
    count = n_trees(spaces.n_actions, config)
    n_outputs = spaces.n_actions // count
    n_rows = -(-config.transitions // config.batch_size) * config.batch_size
    nowhere = jnp.zeros(n_rows, jnp.int32)
    x, y = jnp.zeros((n_rows, spaces.n_features)), jnp.zeros((n_rows, n_outputs))
    return State(
        plant(count, _room(config), spaces.n_features, n_outputs),
        Rows(x, y, jnp.zeros(n_rows), nowhere),
        nowhere,
        order_by_value(nowhere, jax.random.uniform(key, (n_rows,)), 1),
        jnp.int32(0),
    )


@functools.partial(jax.jit, static_argnames="score")
def update(
    key: Array, state: State, batch: Batch, config: LMUTConfig, score: GroupScore = score_groups
) -> tuple[State, Info]:
    """One round. `score` finds each leaf's best split, by default by weighted variance."""
    state, non_finite = _gather(state, batch, config)
    forest, rows, leaf = state.forest, state.rows, state.leaf
    forest, error, diverged = _fit(forest, rows, leaf, config)

    n_weights = 1 + rows.x.shape[1]
    wanted = eligible(
        forest, rows.weights, leaf, error, config.split_rows_per_weight * n_weights, config.max_err
    )
    targets = _split_targets(rows.y, config)
    min_rows = config.child_rows_per_weight * n_weights
    splits = score_wanted(rows.x, targets, rows.weights, leaf, wanted, min_rows, score)
    grown, full = split_best(forest, splits, _room(config) - forest.is_leaf.sum())

    born = grown.is_leaf & ~forest.is_leaf
    leaf = descend(grown, leaf, rows.x)
    if config.leaf_fit == "sgd" and config.children == "reset":
        grown = _reset(key, grown, born)
    moved = rows._replace(weights=jnp.where(born[leaf], rows.weights, 0))
    grown, child_error, child_diverged = _fit_few(grown, moved, leaf, config)

    error = jnp.where(born, child_error, error)
    shares = group_sums(rows.weights, leaf, grown.capacity) / rows.weights.sum()
    info = Info(
        leaves=grown.is_leaf.sum(),
        error=jnp.where(shares > 0, error * shares, shares).sum(),
        full=full,
        diverged=diverged | child_diverged,
        non_finite=non_finite,
        overflowed=state.n_seen > len(leaf),
    )
    return state._replace(forest=grown, leaf=leaf), info


def trees_of(state: State, spaces: Spaces) -> Tree:
    """The trees so far, unpruned and stacked: one, or one for each action."""
    return record(uproot(state.forest, spaces.n_actions // state.rows.y.shape[1]), state.rows)


@jax.jit
def record(trees: Tree, rows: Rows) -> Tree:
    """Set each node's visits, variance and ranges from the rows of its tree."""
    shares = weights_by_tree(rows, len(trees.n_nodes))
    return jax.lax.map(lambda one: record_rows(one[0], rows.x, rows.y, one[1]), (trees, shares))


def weights_by_tree(rows: Rows, count: int) -> Array:
    """[trees, rows]: each row's weight for its own tree, and 0 for the others."""
    return jnp.where(rows.root[None] == jnp.arange(count)[:, None], rows.weights[None], 0)


def rows_of(batch: Batch, config: LMUTConfig) -> Rows:
    actions = batch.actions.astype(jnp.int32)
    if config.partition == "shared":
        return Rows(batch.observations, batch.q_values, batch.weights, jnp.zeros_like(actions))
    taken = jnp.take_along_axis(batch.q_values, actions[:, None], axis=1)
    return Rows(batch.observations, taken, batch.weights, actions)


def small_weights(key: Array, forest: Tree) -> Array:
    """[nodes, outputs, 1 + features]: the intercept and slopes that a reset gives each node."""
    n_nodes, n_outputs, n_terms = forest.slopes.shape
    shape = (min(n_nodes, _DISTINCT_RESETS), n_outputs, 1 + n_terms)
    drawn = jax.random.uniform(key, shape, forest.slopes.dtype, maxval=SMALL_WEIGHT)
    return drawn[jnp.arange(n_nodes) % len(drawn)]


def _room(config: LMUTConfig) -> int:
    return max(config.max_leaves, GROWN_LEAVES) if config.postprune == "play" else config.max_leaves


def _gather(state: State, batch: Batch, config: LMUTConfig) -> tuple[State, Array]:
    """Keep the batch's rows, and say whether any were unusable."""
    new = rows_of(batch, config)
    if (new.x.shape[1:], new.y.shape[1:]) != (state.rows.x.shape[1:], state.rows.y.shape[1:]):
        raise MimicError(
            f"The batch has observations {batch.observations.shape} and Q-values "
            f"{batch.q_values.shape}, which do not fit the spaces and settings given to init."
        )
    finite = jnp.isfinite(jnp.column_stack([new.x, new.y, new.weights])).all(1)
    usable = finite & (new.root >= 0) & (new.weights > 0)
    non_finite = (~usable & (new.weights != 0)).any()
    new = Rows(*(jax.vmap(jnp.where)(usable, field, jnp.zeros_like(field)) for field in new))
    numbers = state.n_seen + jnp.arange(len(usable), dtype=jnp.int32)
    places = state.shuffle.at[numbers].get(mode="fill", fill_value=len(state.shuffle))
    rows, leaf = jax.tree.map(
        lambda kept, more: kept.at[places].set(more.astype(kept.dtype), mode="drop"),
        (state.rows, state.leaf),
        (new, find_leaves(state.forest, new.x, new.root)),
    )
    return state._replace(rows=rows, leaf=leaf, n_seen=numbers[-1] + 1), non_finite


def _fit(forest: Tree, rows: Rows, leaf: Array, config: LMUTConfig) -> tuple[Tree, Array, Array]:
    """Fit the leaves that have rows; also their mean squared errors, and whether any diverged."""
    x, y, weights, _ = rows
    if config.leaf_fit == "sgd":
        recipe = (config.learning_rate, config.epochs, config.minibatch_size)
        # Every leaf's terms are all the features in order, so `x` holds their values.
        forest, info = sgd_groups(forest, x, y, weights, leaf, *recipe, standardise=False)
        return forest, info.error, info.diverged.any()
    forest = ridge_nodes(forest, x, y, weights, leaf)
    error = mean_squares(y - predict_at(forest, leaf, x), weights, leaf, forest.capacity)
    return forest, error, jnp.array(False)


def _fit_few(
    forest: Tree, rows: Rows, leaf: Array, config: LMUTConfig
) -> tuple[Tree, Array, Array]:
    """As `_fit`, but quicker when few rows have weight, as they then go into shorter arrays."""
    live, size = rows.weights > 0, -(-len(leaf) // _SHORTER)

    def fit_packed() -> tuple[Tree, Array, Array]:
        at, weights = packed_rows(live, rows.weights, size)
        return _fit(forest, Rows(rows.x[at], rows.y[at], weights, rows.root[at]), leaf[at], config)

    return jax.lax.cond(live.sum() <= size, fit_packed, lambda: _fit(forest, rows, leaf, config))


def ridge_nodes(tree: Tree, x: Array, y: Array, weights: Array, nodes: Array) -> Tree:
    """Fit exactly the model of each node that has rows; no node may lie below another."""
    blocks = group_rows(nodes, weights, tree.capacity, tree.max_leaves)
    return fit_blocks(tree, x, y, blocks, jnp.asarray(RIDGE, x.dtype))


def _split_targets(q_values: Array, config: LMUTConfig) -> Array:
    if config.split_on == "q_values" or config.partition == "per_action":
        return q_values
    return q_values - q_values.mean(1, keepdims=True)


def _reset(key: Array, forest: Tree, nodes: Array) -> Tree:
    small = small_weights(key, forest)
    return forest._replace(
        intercept=jnp.where(nodes[:, None], small[..., 0], forest.intercept),
        slopes=jnp.where(nodes[:, None, None], small[..., 1:], forest.slopes),
    )
