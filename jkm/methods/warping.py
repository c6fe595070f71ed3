"""Smooth monotone maps that bring skewed and heavy-tailed columns close to normal."""

import statistics

import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.tracing import safe_divide, safe_sqrt

# The map is chosen on this many rows.
CHOSEN_ROWS = 512
# The scales that are tried, in median absolute deviations.
SCALES = 0.01, 0.05, 0.25, 1.0, 4.0
# A column stays as it is unless a map at least halves its distance from the normal scores.
KEEP = 0.5


def warp(x: Array) -> tuple[Array, Array]:
    """Return `asinh((x - origin)/scale)` for each column, standardised, and its mean log slope.

    The origin is the least value, the median or the greatest, so the map can be a logarithm in
    either tail or in both. Ranks would serve too, but they make a smooth function of x rough.
    The rows must be in random order.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    ordered = jnp.sort(x[:CHOSEN_ROWS], axis=0).at[0].set(low).at[-1].set(high)
    n, median = len(ordered), ordered[len(ordered) // 2]
    deviations = jnp.abs(ordered - median)
    spread = jnp.sort(deviations, axis=0)[n // 2]
    spread = jnp.where(spread > 0, spread, deviations.mean(axis=0))
    # The first candidate is so wide that it is the identity.
    origins = jnp.vstack([median, jnp.repeat(jnp.stack([low, median, high]), len(SCALES), axis=0)])
    scales = jnp.vstack([1e3 * (high - low), np.tile(SCALES, 3).astype(x.dtype)[:, None] * spread])

    normal = np.array([statistics.NormalDist().inv_cdf((i + 0.5) / n) for i in range(n)], x.dtype)
    candidates = unit_columns(jnp.arcsinh(safe_divide(ordered[:, None] - origins, scales)))[0]
    distances = 1 - jnp.tensordot(normal / normal.std(), candidates, 1) / n
    best = distances.at[0].set(KEEP * distances[0] - 1 / n).argmin(axis=0)[None]
    origin, scale = (jnp.take_along_axis(a, best, axis=0)[0] for a in (origins, scales))

    ratios = safe_divide(x - origin, scale)
    warped, deviation = unit_columns(jnp.arcsinh(ratios))
    slopes = safe_divide(1.0, jnp.hypot(1, ratios) * scale * deviation)
    return warped, jnp.log(jnp.where(slopes > 0, slopes, 1)).mean(axis=0)


def unit_columns(x: Array) -> tuple[Array, Array]:
    """Return columns of moderate size with mean 0 and variance 1, and their deviations."""
    x = x - x.mean(axis=0)
    deviation = safe_sqrt(jnp.square(x).mean(axis=0))
    return safe_divide(x, deviation), deviation
