"""The null of `Σ Hᵢⱼ` over `i ≠ j` when each row gets a random sign: the wild bootstrap.

H is an elementwise product of Gram matrices of features. Unlike a permutation, this null allows the
features' variances to depend on each other.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jkm.base.arguments import random_rows
from jkm.base.tracing import safe_divide
from jkm.linalg.tiles import map_rows, sum_rows
from jkm.nulls.distributions import MatchedNull, NullDistribution
from jkm.nulls.resampling import log_resampled
from jkm.nulls.tails import Null, log_tail

# The moments are exact up to this many rows, and estimated from this many random rows beyond.
MOMENT_ROWS = 512
TILE = 4096


class Factor(NamedTuple):
    """The symmetric matrix `left @ right.T`."""

    left: Array
    right: Array

    @classmethod
    def of(cls, features: Array) -> Factor:
        """Return the Gram matrix of features."""
        return cls(features, features)

    def diagonal(self) -> Array:
        """Return the matrix's diagonal."""
        return (self.left * self.right).sum(axis=1)


def off_diagonal_sum(features: Sequence[Factor], signs: Array | None = None) -> Array:
    """Return `Σ sᵢsⱼHᵢⱼ` over `i ≠ j`, in time linear in n."""

    def moments(others: Sequence[Array], first: Array) -> Array:
        joint = others[0]
        for factor in others[1:]:
            joint = (joint[:, :, None] * factor[:, None]).reshape(len(joint), -1)
        return first.T @ joint

    def summed(first: Array, *others: Array) -> Array:
        return sum_rows(moments, others, first if signs is None else first * signs[:, None], TILE)

    left = summed(*(f.left for f in features))
    is_square = all(f.left is f.right for f in features)
    right = left if is_square else summed(*(f.right for f in features))
    return (left * right).sum() - _diagonals(features).prod(axis=0).sum()


def _diagonals(features: Sequence[Factor]) -> Array:
    return jnp.stack([f.diagonal() for f in features])


def _widening(features: Sequence[Factor], bias: Array | float) -> Array:
    """Return the trace of H that the null should have, over the trace that it has.

    Signs only reuse the products that occurred. If two rare events never coincide in the sample,
    the largest are missing, so the trace is at least that of independent features. Correlations
    between rows add as much to the trace as to the mean.
    """
    lengths = _diagonals(features)
    trace, independent = lengths.prod(axis=0).sum(), lengths.mean(axis=1).prod() * lengths.shape[1]
    return 1 + safe_divide(jnp.maximum(independent - trace, 0) + bias, trace)


def sign_test(
    features: Sequence[Factor],
    draws: Array,
    permutations: int | None,
    key: Array | None,
    bias: Array | float = 0.0,
    drift: Array | float = 0.0,
) -> tuple[Array, Array, NullDistribution]:
    """Return the off-diagonal sum, its log p-value, and its null less the sum.

    `bias` is the mean that correlations between rows give the null. `drift` is the mean that it has
    because the products of the features are not centred, which makes its chi-squares noncentral.
    """
    n, observed = len(draws), off_diagonal_sum(features)
    deviation, skewness = _moments(features, draws)
    widening = _widening(features, bias)
    # A drift d along a chi-square of weight w adds 4dw to the variance, and w is about half of the
    # deviation.
    widening = jnp.sqrt(widening * (widening + 2 * safe_divide(drift, deviation)))
    excess = observed - bias - drift
    if permutations is not None:

        def resample(key: Array) -> Array:
            signs = jax.random.rademacher(key, (n,), observed.dtype)
            return widening * off_diagonal_sum(features, signs)

        entries = n * features[0].left.shape[1]
        return observed, *log_resampled(excess, resample, permutations, key, abs(observed), entries)

    one, deviation = jnp.ones(1, observed.dtype), widening * deviation
    null = Null(safe_divide(excess, deviation), jnp.sign(deviation), skewness, one, one)
    return observed, log_tail(null), MatchedNull.of(null).placed(0, deviation)


def _moments(features: Sequence[Factor], draws: Array) -> tuple[Array, Array]:
    """Return the deviation and the skewness of the off-diagonal sum under random signs."""
    n = len(draws)
    rows = random_rows(draws, MOMENT_ROWS) if n > MOMENT_ROWS else jnp.arange(n)

    def entries(i: Array) -> Array:
        return math.prod((f.left[i] @ f.right[rows].T for f in features), start=i[:, None] != rows)

    m, inner = len(rows), entries(rows)
    squares = map_rows(lambda i: jnp.square(entries(i)).sum(axis=1), jnp.arange(n), 1024)
    # The skewness is a ratio, so it is estimated better from one subset than from two.
    inner = inner * jax.lax.rsqrt(2 * jnp.square(inner).sum() + jnp.finfo(inner.dtype).tiny)
    growth = math.perm(n, 3) / math.perm(m, 3) * (math.perm(m, 2) / math.perm(n, 2)) ** 1.5
    return jnp.sqrt(2 * n / m * squares.sum()), 8 * growth * (inner @ inner * inner).sum()
