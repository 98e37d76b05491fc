"""Examine nodes for constant leaves from histograms of all their rows. This suits a CPU.

Features are binned once. Of two siblings, only the one with fewer rows is summed: the other is
their parent less that. A histogram names the best feature and about where to cut it, and a finer
one of that place settles the cut.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.trees.blocks import spread_rows
from mimic_jax.trees.edit import midpoint
from mimic_jax.trees.examine import ROUNDING, Cut, Examined, Limits
from mimic_jax.trees.linear import inverse_or_zero
from mimic_jax.trees.partition import Partition
from mimic_jax.trees.routing import UNCHECKED, take
from mimic_jax.trees.segments import sort_floats
from mimic_jax.trees.splits import allowed_gains, first_best

_BINS, _EDGE_ROWS = 256, 2048
_FEW_BINS = 4
"""Where a node's rows fill no more of a feature's bins, the best cut may well be inside one."""
_DROWNED = 1e-4
"""A node with under this share of an ancestor's error or weight is lost in its rounding."""
_CANCELLED = 1e-2
"""An error under this share of the squares that it came from is summed again, about the mean."""
_MANY_ROWS = 2**14
_MOST_NUMBERS, _MOST_ROWS = 2**25, 2**24  # Past that many rows, float32 cannot count them.


def can_hold(n_rows: int, n_features: int, n_outputs: int, max_leaves: int) -> bool:
    numbers = 2 * max_leaves * n_features * _BINS * (2 + n_outputs)
    return numbers <= _MOST_NUMBERS and n_rows <= _MOST_ROWS


class _Memory(NamedTuple):
    sums: Array  # [nodes, 2 + outputs, features, bins]: rows, weights and weighted targets
    centre: Array  # [nodes, outputs]: taken off the targets
    scale: Array  # [nodes, 2]: the error and weight of the last ancestor that was summed afresh


class Histograms:
    """An `Examiner`."""

    def __init__(
        self, x: Array, y: Array, weights: Array, limits: Limits, features: tuple[int, ...]
    ) -> None:
        self._y, self._weights, self._limits = y, weights, limits
        self._features = jnp.array(features, jnp.int32)
        sample, real = spread_rows(weights > 0, _EDGE_ROWS)
        ranks = np.arange(1, _BINS - 1) * real.sum() // (_BINS - 1)

        def binned(feature: Array) -> tuple[Array, ...]:
            column = jnp.where(weights > 0, x[:, feature], x[sample[0], feature])
            quantiles = sort_floats(jnp.where(real, column[sample], jnp.inf))[ranks]
            # An edge is its bin's greatest value. Without the extremes, a rare flag could hide.
            edges = jnp.concatenate([column.min()[None], quantiles, column.max()[None]])
            bins = _bins_of(column, edges)
            return column, edges, bins.astype(jnp.uint8), (take(edges, bins) != column).any()

        self._columns, self._edges, self._bins, self._blurred = jax.lax.map(binned, self._features)

    def start(self, n_nodes: int) -> _Memory:
        n_outputs, dtype = self._y.shape[1], self._y.dtype
        sums = jnp.zeros((n_nodes, 2 + n_outputs, *self._edges.shape), dtype)
        return _Memory(
            sums, jnp.zeros((n_nodes, n_outputs), dtype), jnp.full((n_nodes, 2), jnp.inf, dtype)
        )

    def after_split(
        self, memory: _Memory, parts: Partition, node: Array, children: Array
    ) -> _Memory:
        sums, centre, scale = memory
        fewer = parts.n_rows[children].argmin()
        own = self._summed(parts, children[fewer], centre[node])
        both = jnp.stack([jnp.where(fewer == side, own, sums[node] - own) for side in range(2)])
        return _Memory(
            jax.lax.dynamic_update_slice_in_dim(sums, both, children[0], 0),
            centre.at[children].set(centre[node][None]),
            scale.at[children].set(scale[node][None]),
        )

    def goes_left(self, cut: Cut) -> Callable[[Array], Array]:
        column = self._columns[(self._features == cut.feature).argmax()]
        return lambda rows: take(column, rows) <= cut.threshold

    def examine(self, memory: _Memory, parts: Partition, node: Array) -> Examined:
        mean, error = self._spread(parts, node)
        inexact = (error > 0) & (error >= self._limits.max_err * parts.weight[node] * len(mean))
        scale = jnp.stack([error, parts.weight[node]])
        sums, *_ = own = jax.lax.cond(
            inexact & (scale < _DROWNED * memory.scale[node]).any(),
            lambda _: (self._summed(parts, node, mean), mean, scale),
            lambda inherited: inherited,
            tuple(field[node] for field in memory),
        )
        memory = _Memory(*(old.at[node].set(new) for old, new in zip(memory, own, strict=True)))
        gains, filled = self._gains(sums), sums[0] > 0
        narrow = self._blurred & (filled.sum(1) <= _FEW_BINS)

        def look_closer(carry: tuple[Array, Cut]) -> tuple[Array, Cut]:
            waiting, best = carry
            at = waiting.argmax()
            near = _around_best(self._edges[at], gains[at], filled[at])
            ends = jax.lax.cond(
                narrow[at], lambda: self._range(parts, node, at, near[1]), lambda: near
            )
            # A sharp step among many rows is worth placing to the row.
            looks = 1 + ((parts.n_rows[node] > _MANY_ROWS) & (gains[at].max() > error / 2))
            cut, _ = jax.lax.fori_loop(
                0,
                looks,
                lambda _, last: self._fine_cut(parts, node, at, last[1], mean),
                (best, ends),
            )
            better = first_best(jnp.stack([best.gain, cut.gain])) == 1
            return waiting.at[at].set(False), jax.tree.map(partial(jnp.where, better), cut, best)

        zero = jnp.zeros_like(error)
        waiting = narrow.at[first_best(gains.max(1))].set(True) & inexact
        start = waiting, Cut(zero, jnp.int32(0), zero, jnp.int32(0), zero)
        cut = jax.lax.while_loop(lambda carry: carry[0].any(), look_closer, start)[1]
        gain = jnp.where(cut.gain > ROUNDING * error, cut.gain, 0)
        return Examined({"intercept": mean}, cut._replace(gain=gain), memory)

    def _spread(self, parts: Partition, node: Array) -> tuple[Array, Array]:
        """The targets' mean, and their squared error about it: exactly 0 where they are equal."""

        def about(last: tuple[Array, ...]) -> tuple[Array, ...]:
            anchor, _, _, passes = last

            def add(sums: Array, rows: Array, real: Array) -> Array:
                offsets = jnp.where(real[None], take(self._y, rows).T - anchor[:, None], 0)
                powers = jnp.concatenate([offsets, offsets**2])
                return sums + jnp.matmul(powers, take(self._weights, rows), precision="highest")

            sums, squares = jnp.split(parts.fold(node, add, jnp.tile(jnp.zeros_like(anchor), 2)), 2)
            shift = sums * inverse_or_zero(parts.weight[node])
            error = jnp.maximum((squares - shift * sums).sum(), 0)
            # About an outlier, the error is a small difference of large sums.
            return anchor + shift, error, error < _CANCELLED * squares.sum(), passes + 1

        first = jnp.where(parts.n_rows[node] > 0, self._y[parts.order[parts.start[node]]], 0)
        start: tuple[Array, ...] = first, jnp.zeros((), first.dtype), jnp.array(True), jnp.int32(0)
        mean, error, _, _ = jax.lax.while_loop(lambda last: last[2] & (last[3] < 3), about, start)
        return mean, error

    def _summed(self, parts: Partition, node: Array, centre: Array) -> Array:
        features = jnp.arange(len(self._bins), dtype=jnp.uint32)[:, None]

        def add(sums: Array, rows: Array, real: Array) -> Array:
            bins = self._bins.at[:, rows.astype(jnp.uint32)].get(**UNCHECKED)
            addends = self._addends(rows, real, centre)
            each = jnp.broadcast_to(addends, (len(bins), *addends.shape))
            return sums.at[features * _BINS + bins].add(each, **UNCHECKED)

        nothing = jnp.zeros((self._edges.size, 2 + len(centre)), self._y.dtype)
        return _by_addend(parts.fold(node, add, nothing))

    def _range(self, parts: Partition, node: Array, at: Array, inner: Array) -> Array:
        """A feature's least and greatest values in the node, with `inner` between them."""
        column = self._columns[at]

        def add(extremes: Array, rows: Array, real: Array) -> Array:
            return jnp.maximum(extremes, _signed(take(column, rows), real).max(0))

        high, minus_low = parts.fold(node, add, jnp.full(2, -jnp.inf, column.dtype))
        return jnp.stack(
            [-minus_low, jnp.where(inner < high, inner, high / 2 - minus_low / 2), high]
        )

    def _fine_cut(
        self, parts: Partition, node: Array, at: Array, ends: Array, mean: Array
    ) -> tuple[Cut, Array]:
        """The best of even steps between each two of three `ends`; and the ends around that."""
        column, share = self._columns[at], np.linspace(0, 1, _BINS // 2, dtype=ends.dtype)[None]
        edges = (ends[:-1, None] * (1 - share) + ends[1:, None] * share).ravel()

        def add(so_far: tuple[Array, Array], rows: Array, real: Array) -> tuple[Array, Array]:
            (sums, extremes), values = so_far, take(column, rows)
            bins = _bins_of(values, edges)
            return (
                sums.at[bins].add(self._addends(rows, real, mean), **UNCHECKED),
                extremes.at[bins].max(_signed(values, real), **UNCHECKED),
            )

        nothing = jnp.zeros((_BINS, 2 + len(mean)), mean.dtype)
        sums, extremes = parts.fold(node, add, (nothing, nothing[:, :2] - jnp.inf))
        gains, filled = self._gains(_by_addend(sums))[0], sums[:, 0] > 0
        is_left = jnp.arange(_BINS) <= first_best(gains)
        lower = extremes[:, 0].max(where=is_left, initial=-jnp.inf)
        upper = -extremes[:, 1].max(where=~is_left, initial=-jnp.inf)
        upright = jnp.int32(0), jnp.zeros_like(lower)
        cut = Cut(gains.max(), self._features[at], midpoint(lower, upper), *upright)
        return cut, _around_best(edges, gains, filled)

    def _addends(self, rows: Array, real: Array, centre: Array) -> Array:
        weights = take(self._weights, rows)[:, None]
        addends = [jnp.ones_like(weights), weights, weights * (take(self._y, rows) - centre[None])]
        return jnp.where(real[:, None], jnp.concatenate(addends, 1), 0)

    def _gains(self, sums: Array) -> Array:
        """Of the cut above each bin. Each side has its own sums, or a heavy row would drown one."""
        after = jnp.pad(sums[..., 1:], ((0, 0), (0, 0), (0, 1)))
        left, right = jax.lax.cumsum(sums, 2), jax.lax.cumsum(after, 2, reverse=True)
        return allowed_gains(left, right, self._limits.min_rows)


def _around_best(edges: Array, gains: Array, filled: Array) -> Array:
    """The best cut, between the far edges of the filled bins on either side of it."""
    index = jnp.arange(_BINS)
    best = jnp.maximum(jnp.where(filled, gains, -jnp.inf).argmax(), filled.argmax())
    following = index.min(where=filled & (index > best), initial=_BINS - 1)
    return edges[jnp.stack([jnp.maximum(best - 1, 0), best, following])]


def _signed(values: Array, real: Array) -> Array:
    """[rows, 2], so that one maximum finds both extremes."""
    return jnp.where(real[:, None], jnp.stack([values, -values], 1), -jnp.inf)


def _bins_of(values: Array, edges: Array) -> Array:
    """`searchsorted`, in one fused loop."""
    at = jnp.zeros(len(values), jnp.uint32)
    for step in (_BINS >> halvings for halvings in range(1, _BINS.bit_length())):
        at = jnp.where(values > take(edges, at + step - 1), at + step, at)
    return at


def _by_addend(sums: Array) -> Array:
    """From [features x bins, addends] to [addends, features, bins]."""
    return sums.T.reshape(sums.shape[1], -1, _BINS)
