"""DAgger's learning step: add a labelled batch to the dataset and refit. Pure."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mimic_jax.config.base import register_pytree
from mimic_jax.config.dagger import DAggerConfig
from mimic_jax.learners.dagger.labels import Batch, Form
from mimic_jax.spaces import Spaces
from mimic_jax.trees.examine import MAX_FEATURES
from mimic_jax.trees.grow import fit, refit
from mimic_jax.trees.routing import predict_few
from mimic_jax.trees.sparse import Sparsity
from mimic_jax.trees.splits import SplitScore
from mimic_jax.trees.structure import Tree
from mimic_jax.trees.variance import weighted_variance

register_pytree(DAggerConfig)

MAX_DATASET_NUMBERS = 2**26
"""Past this many observed values, the oldest batch makes way for the newest."""
LEAST_REMEMBERED = 0.12
"""It does so too once its weight has faded below this."""
SPLIT_ROWS = 2048
MANY_TERMS = 3500
"""In a tree with room for more, the price of a term grows with the root of their number."""


class State(NamedTuple):
    dataset: Batch
    """Room for a whole number of batches; unused rows have weight 0."""
    n_batches: Array
    tree: Tree


def init(spaces: Spaces, config: DAggerConfig, form: Form, batch_rows: int, capacity: int) -> State:
    """An empty dataset, and a tree with room for `capacity` leaves."""
    affordable = max(MAX_DATASET_NUMBERS // (batch_rows * spaces.n_features), 1)
    remembered = sum(config.memory**age >= LEAST_REMEMBERED for age in range(config.rounds))
    rows = batch_rows * min(remembered, affordable)
    shapes = [(rows, spaces.n_features), (rows, spaces.n_actions), (rows,), (rows,)]
    dataset = Batch(*jax.device_put([np.zeros(shape, np.float32) for shape in shapes]))
    terms = form.leaf_features[:MAX_FEATURES]
    tree = Tree.blank(2 * capacity - 1, spaces.n_features, spaces.n_actions, len(terms), np.float32)
    tree.terms[:] = terms
    return State(dataset, *jax.device_put((np.int32(0), tree)))


def update(
    state: State,
    batch: Batch,
    config: DAggerConfig,
    form: Form,
    grow_to: ArrayLike | None = None,
    emphasis: ArrayLike = 0.0,
    split_score: SplitScore | None = None,
    anchor: Tree | None = None,
) -> State:
    """Refit the leaves; with `grow_to`, first grow a new tree of at most that many.

    A row counts for its weight times its stakes to the power `emphasis`. The leaves stay near
    an `anchor`, as `config.caution` says.
    """
    state = add(state, batch, config.memory)
    return state._replace(tree=fitted(state, config, form, grow_to, emphasis, split_score, anchor))


def fitted(
    state: State,
    config: DAggerConfig,
    form: Form,
    grow_to: ArrayLike | None,
    emphasis: ArrayLike,
    split_score: SplitScore | None,
    anchor: Tree | None,
) -> Tree:
    if grow_to is not None:
        tree = fit(
            state.dataset.observations,
            state.dataset.targets,
            _weigh(state.tree, state.dataset, emphasis, form, config.outliers),
            max_leaves=grow_to,
            leaves="linear" if form.leaf_features else "constant",
            ridge=config.ridge,
            link=form.link,
            # Asks for nothing, but shares its compiled code with the refit below.
            sparsity=Sparsity(_price(state.tree, 0.0)) if form.leaf_features else None,
            oblique=form.oblique,
            split_features=form.split_features,
            leaf_features=form.leaf_features,
            # The published methods grow ordinary regression trees, which try every midpoint.
            split_score=split_score or (None if form.leaf_features else weighted_variance),
            split_rows=SPLIT_ROWS,
            capacity=state.tree.max_leaves,
        )
        state = state._replace(tree=tree)
    return refit_leaves(state.tree, state.dataset, config, form, emphasis, anchor)


def refit_leaves(
    tree: Tree,
    dataset: Batch,
    config: DAggerConfig,
    form: Form,
    emphasis: ArrayLike,
    anchor: Tree | None = None,
    steps: int = 2,
) -> Tree:
    return refit(
        tree,
        dataset.observations,
        dataset.targets if anchor is None else _blend(anchor, dataset, config.caution, form),
        _weigh(tree, dataset, emphasis, form, config.outliers),
        ridge=config.ridge,
        link=form.link,
        sparsity=Sparsity(_price(tree, config.term_price), form.max_terms)
        if form.leaf_features
        else None,
        steps=steps,
    )


@jax.jit
def _price(tree: Tree, price: Array) -> Array:
    terms = tree.n_leaves * math.prod(tree.slopes.shape[1:])
    return price * jnp.maximum(terms / MANY_TERMS, 1) ** 0.5


@jax.jit
def add(state: State, batch: Batch, memory: Array) -> State:
    size, dataset = len(batch.weights), state.dataset
    start = state.n_batches % (len(dataset.weights) // size) * size
    dataset = jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new.astype(old.dtype), start, 0),
        dataset._replace(weights=dataset.weights * memory),
        batch,
    )
    return State(dataset, state.n_batches + 1, state.tree)


@functools.partial(jax.jit, static_argnames="form")
def _blend(anchor: Tree, dataset: Batch, share: Array, form: Form) -> Array:
    return (1 - share) * dataset.targets + share * _as_targets(anchor, dataset.observations, form)


def _as_targets(tree: Tree, x: Array, form: Form) -> Array:
    outputs = predict_few(tree, x)
    return form.link.mean(outputs) if form.link else outputs


@functools.partial(jax.jit, static_argnames=("form", "outliers"))
def _weigh(tree: Tree, dataset: Batch, emphasis: Array, form: Form, outliers: str) -> Array:
    """Row weights. Where outliers are damped, a large error costs its size, not its square.

    A small tree cannot follow the teacher everywhere. Least squares would spend it on the wild
    states after a stumble, which are lost anyway, at the cost of the states that prevent one.
    """
    x, y, weights, stakes = dataset
    weights *= stakes**emphasis
    if outliers == "keep" or form.head == "logits":
        return weights
    errors = ((_as_targets(tree, x, form) - y) ** 2).mean(-1) + 1e-6
    typical = jnp.exp(jnp.average(jnp.log(errors), weights=weights))
    return jnp.where(tree.visits[0] > 0, weights / jnp.sqrt(1 + errors / typical), weights)
