"""Score one node's splits for constant leaves, by matmuls in place of sorting its rows."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mimic_jax.trees.blocks import spread_rows
from mimic_jax.trees.edit import midpoint
from mimic_jax.trees.splits import allowed_gains, centred, first_best, left_sums, quantile_edges

# In 256ths, and closer in the tails, where a few rows can hold much of the variance.
_QUANTILES = np.array([1, 2, 4, *range(8, 249, 10), 252, 254, 255, 256])
_CUTS = len(_QUANTILES)


def binned_variance(x: Array, y: Array, weights: Array, min_rows: Array) -> tuple[Array, Array]:
    """A `SplitScore`: try each feature's quantiles, then close in on the best cut of all."""
    live = weights > 0
    addends = jnp.concatenate([live[None], weights[None], centred(y.T, weights) * weights[None]])
    totals = addends.sum(1)[:, None, None]

    def gains_at(values: Array, edges: Array) -> Array:
        left = left_sums(values, edges, live, addends)
        return allowed_gains(left, totals - left, min_rows)

    edges = quantile_edges(x, live, _QUANTILES, 256)
    gains = gains_at(x, edges)
    cut, features = first_best(gains), jnp.arange(x.shape[1])
    gain, edge = gains[features, cut], edges[features, cut]
    best = first_best(gain)
    values = x[:, best]

    def untried(at: Array, tried: Array, among: Array) -> Array:
        """The rows between the cut at `at` and its neighbours."""
        below = tried.max(where=tried < at, initial=-jnp.inf)
        above = tried.min(where=tried > at, initial=jnp.inf)
        return among & (below < values) & (values < above) & (values != at)

    def close_in(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        _, at, near = carry
        tried = jnp.append(values[spread_rows(near, _CUTS - 1)[0]], at)
        gains = gains_at(values[:, None], tried[None])[0]
        at = tried[first_best(gains)]
        return gains.max(), at, untried(at, tried, near)

    start = gain[best], edge[best], untried(edge[best], edges[best], live & jnp.isfinite(values))
    most, at, _ = jax.lax.while_loop(lambda carry: carry[2].any(), close_in, start)
    lower = values.max(where=live & (values <= at), initial=-jnp.inf)
    upper = values.min(where=live & (values > at), initial=jnp.inf)
    return gain.at[best].set(most), edge.at[best].set(midpoint(lower, upper))
