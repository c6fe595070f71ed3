"""The null of `Σ Hᵢⱼ` over `i ≠ j` when each row gets a random sign: the wild bootstrap.

H is an elementwise product of Gram matrices of features. Unlike a permutation, this null allows the
features' variances to depend on each other.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from jkm.base.arguments import random_rows
from jkm.base.tracing import safe_divide
from jkm.linalg.tiles import map_rows, sum_rows, total
from jkm.nulls.distributions import MatchedNull, NullDistribution
from jkm.nulls.resampling import log_resampled
from jkm.nulls.tails import Null, log_tail

# The moments are exact up to this many rows, and estimated from this many random rows beyond.
MOMENT_ROWS = 512
TILE = 4096


def off_diagonal_sum(features: Sequence[Array], signs: Array | None = None) -> Array:
    """Return `Σ sᵢsⱼHᵢⱼ` over `i ≠ j`, in time linear in n."""
    first, *others = features
    first = first if signs is None else first * signs[:, None]

    def moments(others: list[Array], first: Array) -> Array:
        joint = others[0]
        for factor in others[1:]:
            joint = (joint[:, :, None] * factor[:, None]).reshape(len(joint), -1)
        return first.T @ joint

    own = _squared_lengths(features).prod(axis=0)
    return total(jnp.square(sum_rows(moments, others, first, TILE))) - own.sum()


def _squared_lengths(features: Sequence[Array]) -> Array:
    return jnp.stack([jnp.square(f).sum(axis=1) for f in features])


def _widening(features: Sequence[Array], bias: Array | float) -> Array:
    """Return the trace of H that the null should have, over the trace that it has.

    Signs only reuse the products that occurred. If two rare events never coincide in the sample,
    the largest are missing, so the trace is at least that of independent features. Correlations
    between rows add as much to the trace as to the mean.
    """
    lengths = _squared_lengths(features)
    trace, independent = lengths.prod(axis=0).sum(), lengths.mean(axis=1).prod() * lengths.shape[1]
    return 1 + safe_divide(jnp.maximum(independent - trace, 0) + bias, trace)


def sign_test(
    features: Sequence[Array],
    draws: Array,
    permutations: int | None,
    key: Array | None,
    bias: Array | float = 0.0,
) -> tuple[Array, Array, NullDistribution]:
    """Return the off-diagonal sum, its log p-value, and its null less the sum.

    `bias` is the mean that correlations between rows give the null.
    """
    n, observed, widening = len(draws), off_diagonal_sum(features), _widening(features, bias)
    excess = observed - bias
    if permutations is not None:

        def resample(key: Array) -> Array:
            signs = jax.random.rademacher(key, (n,), observed.dtype)
            return widening * off_diagonal_sum(features, signs)

        return observed, *log_resampled(
            excess, resample, permutations, key, jnp.abs(observed), entries=n * features[0].shape[1]
        )

    rows = random_rows(draws, MOMENT_ROWS) if n > MOMENT_ROWS else jnp.arange(n)

    def entries(i: Array) -> Array:
        return math.prod((f[i] @ f[rows].T for f in features), start=i[:, None] != rows)

    m, inner = len(rows), entries(rows)
    squares = map_rows(lambda i: jnp.square(entries(i)).sum(axis=1), jnp.arange(n), 1024)
    variance = 2 * n / m * squares.sum() * widening**2
    # The skewness is a ratio, so it is estimated better from one subset than from two.
    inner = inner * jax.lax.rsqrt(2 * jnp.square(inner).sum() + jnp.finfo(inner.dtype).tiny)
    growth = math.perm(n, 3) / math.perm(m, 3) * (math.perm(m, 2) / math.perm(n, 2)) ** 1.5
    skewness = 8 * growth * (inner @ inner * inner).sum()
    one, varies = jnp.ones(1, observed.dtype), variance > 0
    z = excess * jax.lax.rsqrt(jnp.where(varies, variance, 1))
    null = Null(z, varies * one[0], skewness, one, one)
    return observed, log_tail(null), MatchedNull.of(null).placed(0, jnp.sqrt(variance))
