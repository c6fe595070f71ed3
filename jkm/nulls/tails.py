"""Tail probabilities of a weighted sum of chi-squares, matched to three exact moments."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import log_ndtr

from jkm.base.tracing import safe_divide, safe_sqrt

# With less skewness than this, the distribution is normal for every purpose.
LEAST_SKEWNESS = 0.02
# That of one chi-square. More comes from rare large values, and says nothing of the bulk.
MOST_SKEWNESS = 8**0.5
# With fewer degrees of freedom, the skewness comes from a few large entries, not from the weights.
LEAST_FREEDOM = 0.5
BISECTIONS = 40


class Null(NamedTuple):
    """A statistic less its null mean, its second and third moments, and the shape of its tail.

    The shape is `Σ weights·χ²`, with each weight repeated `counts` times.
    """

    excess: Array
    variance: Array
    third: Array
    weights: Array
    counts: Array

    def times(self, factor: Array) -> Null:
        """Return the null of a multiple of the statistic."""
        moments = factor * self.excess, factor**2 * self.variance, factor**3 * self.third
        return Null(*moments, factor * self.weights, self.counts)


def sum_of(nulls: Sequence[Null]) -> Null:
    """Return the null of a sum of independent statistics."""
    excess, variance, third, weights, counts = map(jnp.hstack, zip(*nulls, strict=True))
    return Null(excess.sum(), variance.sum(), third.sum(), weights, counts)


def log_tail(null: Null) -> Array:
    """Return the logarithm of `P(statistic ≥ observed)`, by the saddlepoint approximation.

    The degrees of freedom of the chi-squares are chosen to match the skewness. They tend to 1 as n
    grows, which is the limiting distribution. Where the skewness is beyond any such limit, the tail
    at the limit counts if it is larger, and so does that of a single chi-square where the weights
    do not explain the skewness. A statistic that cannot vary has probability 1.
    """
    deviation = safe_sqrt(null.variance)
    z = safe_divide(null.excess, deviation)
    skewness = safe_divide(safe_divide(null.third, null.variance), deviation)
    both = jnp.clip(skewness, LEAST_SKEWNESS, jnp.array([MOST_SKEWNESS, jnp.inf], z.dtype))
    ratios = safe_divide(null.weights, null.weights.max())
    is_explained = _freedom(ratios, null.counts, both[1]) >= LEAST_FREEDOM
    shapes = jnp.stack([ratios, jnp.where(is_explained, ratios, 1)])
    of_shapes = jax.vmap(_saddlepoint, (0, None, None, None))
    logs = jax.vmap(of_shapes, (None, None, None, 0))(shapes, null.counts, z, both)
    return jnp.where(deviation == 0, 0, jnp.nanmax(logs))


def _freedom(ratios: Array, counts: Array, skewness: Array) -> Array:
    """Return the degrees of freedom of each chi-square that give their sum this skewness."""
    second, third = ((counts * ratios**power).sum() for power in (2, 3))
    return 8 * (third / second) ** 2 / (second * skewness**2)


def _saddlepoint(ratios: Array, counts: Array, z: Array, skewness: Array) -> Array:
    """Return the log tail at z of a sum of chi-squares, standardised and with this skewness."""
    freedom = counts * _freedom(ratios, counts, skewness)
    top = lax.rsqrt(2 * (freedom * ratios**2).sum())  # The largest weight, at unit variance.

    def terms(s: Array) -> tuple[Array, Array]:
        """Return `2t·weights` and one minus that, where `exp(s)` is the distance to the pole."""
        return -ratios * jnp.expm1(s), (1 - ratios) + ratios * jnp.exp(s)

    def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bracket[0] + bracket[1]) / 2
        x, rest = terms(middle)
        beyond = top * (freedom * ratios * x / rest).sum() > z
        return jnp.where(beyond, middle, bracket[0]), jnp.where(beyond, bracket[1], middle)

    s, _ = lax.fori_loop(0, BISECTIONS, halve, (jnp.full_like(z, -30), jnp.full_like(z, 15)))
    x, rest = terms(s)
    series = x**2 * (1 / 2 + x * (2 / 3 + x * (3 / 4 + x * 4 / 5)))
    gain = jnp.where(jnp.abs(x) < 0.03, series, x / rest + jnp.log(rest))
    w = -jnp.sign(s) * jnp.sqrt((freedom * gain).sum())
    u = -jnp.sign(s) * jnp.sqrt((freedom * (x / rest) ** 2).sum() / 2)
    # Barndorff-Nielsen's correction, and its limit at the mean.
    score = w + jnp.where(jnp.abs(w) < 0.02, skewness / 6, jnp.log(u / w) / w)
    return log_ndtr(-score)
