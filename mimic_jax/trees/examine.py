"""Fit one node's model to a sample of its rows, and find its best split."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from mimic_jax.trees.blocks import one_block
from mimic_jax.trees.edit import empty
from mimic_jax.trees.leaves import fit_blocks
from mimic_jax.trees.linear import inverse_or_zero
from mimic_jax.trees.links import Link
from mimic_jax.trees.newton import newton_blocks
from mimic_jax.trees.partition import Partition
from mimic_jax.trees.routing import tested
from mimic_jax.trees.splits import (
    SplitScore,
    centred,
    first_best,
    linear_fit,
    standardise,
    weighted_mean,
)
from mimic_jax.trees.structure import MODEL_FIELDS, Tree

MAX_FEATURES = 32
"""Of more features than this, each node shortlists those most correlated with its targets."""
NEWTON_STEPS = 6
OBLIQUE_PREMIUM = 1.1
"""A split on two features must gain this many times what the best split on one does."""
ROUNDING = 1e-6
"""A gain under this share of a node's sum of squares is none."""
_PARTNERS = 4
_SLANTS = (-2.5, -1.0, -0.5, -0.2, 0.2, 0.5, 1.0, 2.5)  # between standardised features


class Recipe(NamedTuple):
    """The static part of a fit."""

    capacity: int
    score: SplitScore | None
    """None where histograms find the splits."""
    link: Link | None
    split_rows: int
    split_features: tuple[int, ...]
    leaf_features: tuple[int, ...]
    oblique: bool

    @property
    def n_terms(self) -> int:
        return min(len(self.leaf_features), MAX_FEATURES)


class Cut(NamedTuple):
    gain: Array
    feature: Array
    threshold: Array
    second_feature: Array
    slant: Array


class Limits(NamedTuple):
    """The traced part of a fit."""

    max_leaves: Any
    min_rows: Any
    max_err: Any
    ridge: Any


class Examined(NamedTuple):
    model: dict[str, Array]
    """The node's fields."""
    cut: Cut
    """Of gain 0 where the node should stay a leaf."""
    memory: Any = None


class Examiner(Protocol):
    """Finds models and splits for growth, which carries the examiner's memory for it."""

    def start(self, n_nodes: int, /) -> Any: ...

    def examine(self, memory: Any, parts: Partition, node: Array, /) -> Examined: ...

    def goes_left(self, cut: Cut) -> Callable[[Array], Array]:
        """A test of row numbers."""

    def after_split(
        self, memory: Any, parts: Partition, node: Array, children: Array, /
    ) -> Any: ...


class Samples(NamedTuple):
    """An `Examiner` that gives a split score evenly spaced rows of each node."""

    x: Array
    y: Array
    weights: Array
    limits: Limits
    recipe: Recipe

    def start(self, _: int) -> None:
        return None

    def after_split(self, *_: Any) -> None:
        return None

    def goes_left(self, cut: Cut) -> Callable[[Array], Array]:
        def test(rows: Array) -> Array:
            first, second = self.x[rows, cut.feature], self.x[rows, cut.second_feature]
            return tested(first, cut.slant, second) <= cut.threshold

        return test

    def examine(self, _: None, parts: Partition, node: Array) -> Examined:
        rows, real = parts.sample(node, self.recipe.split_rows)
        weights = jnp.where(real, self.weights[rows], 0)
        min_rows = jnp.ceil(self.limits.min_rows * (real.sum() / parts.n_rows[node]))
        limits = self.limits._replace(min_rows=min_rows.astype(jnp.int32))
        model, cut = _examine(self.x[rows], self.y[rows], weights, limits, self.recipe)
        gain = cut.gain * (parts.weight[node] * inverse_or_zero(weights.sum()))
        fields = {name: getattr(model, name)[0] for name in MODEL_FIELDS}
        return Examined(fields, cut._replace(gain=gain))


def _examine(
    x: Array, y: Array, weights: Array, limits: Limits, recipe: Recipe
) -> tuple[Tree, Cut]:
    """The model is a tree of one leaf."""
    assert recipe.score is not None
    _, min_rows, max_err, ridge = limits
    terms = _shortlist(x, y, weights, recipe.leaf_features)
    inputs, link = x[:, terms], recipe.link
    model = empty(1, len(terms), y.shape[1], dtype=x.dtype)
    if link:
        model = newton_blocks(model, inputs, y, one_block(weights), link, ridge, NEWTON_STEPS)
    elif not len(terms):
        model = model._replace(intercept=weighted_mean(y.T, weights)[None])
    else:
        model = fit_blocks(model, inputs, y, one_block(weights), ridge)
    # One model serves every row, so a matmul spares the gathers of `predict_at`.
    offsets = inputs - model.centre
    outputs = model.intercept + jnp.matmul(offsets, model.slopes[0].T, precision="highest")
    errors = y - (link.mean(outputs) if link else outputs)
    rows = y, weights, min_rows
    if link:
        # The second-order view of the loss: a least-squares problem that any score can read.
        curvature = link.curvature(outputs).mean(-1) + 0.02
        rows = errors / curvature[:, None], weights * curvature, min_rows

    score, features = recipe.score, jnp.array(recipe.split_features, jnp.int32)
    if score is linear_fit:
        score = functools.partial(linear_fit, regressors=inputs)
        features = _shortlist(x, y, weights, recipe.split_features)
    gains, thresholds = score(x if len(features) == x.shape[1] else x[:, features], *rows)
    best = first_best(gains)
    cut = Cut(gains[best], features[best], thresholds[best], jnp.int32(0), jnp.zeros((), x.dtype))
    if recipe.oblique and len(features) > 1:
        others = jnp.maximum(gains, 0).at[best].set(-1)
        partners = features[jax.lax.top_k(others, min(_PARTNERS, len(features) - 1))[1]]
        cut = _slanted(cut, partners, x, rows, score)

    rounding = ROUNDING * weights.sum() * weighted_mean(centred(y.T, weights) ** 2, weights).sum()
    inexact = weighted_mean(errors.T**2, weights).mean() >= max_err
    worthwhile = (cut.gain > rounding) & (rounding > 0) & inexact
    return model._replace(terms=terms[None]), cut._replace(gain=jnp.where(worthwhile, cut.gain, 0))


def _slanted(
    plain: Cut, partners: Array, x: Array, rows: tuple[Array, Array, Array], score: SplitScore
) -> Cut:
    """The best tilt of `plain` towards one of `partners`, if that pays for its extra number."""
    scale = standardise(x.T, rows[1])[1]
    second = jnp.repeat(partners, len(_SLANTS))
    slants = jnp.tile(jnp.array(_SLANTS, x.dtype), len(partners))
    slants *= scale[plain.feature] * inverse_or_zero(scale[second])
    gains, thresholds = score(x[:, plain.feature, None] + slants[None] * x[:, second], *rows)
    best = first_best(gains)
    tilted = Cut(gains[best], plain.feature, thresholds[best], second[best], slants[best])
    pays = tilted.gain > OBLIQUE_PREMIUM * plain.gain
    return Cut(*(jnp.where(pays, *pair) for pair in zip(tilted, plain, strict=True)))


def _shortlist(x: Array, y: Array, weights: Array, allowed: tuple[int, ...]) -> Array:
    features = jnp.array(allowed, jnp.int32)
    if len(allowed) <= MAX_FEATURES:
        return features
    targets = centred(y.T, weights) * weights[None]
    covariance = jnp.matmul(standardise(x.T, weights)[0], targets.T, precision="highest")
    strength = (covariance**2).sum(1)[features]
    return features[jnp.sort(jax.lax.top_k(strength, MAX_FEATURES)[1])]
