"""The exact first three moments of `Tr(AB)` when the rows of B are permuted at random.

Take A and B with zero row sums and zero trace. A moment is a sum over the ways in which its indices
can coincide, and for such matrices only a few sums of entries survive: the `Invariants`.
"""

import functools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.precision import RESOLUTION
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.nulls.tails import Null
from jkm.nulls.traceless import Traceless, power_sums

# Jumps below the first of these many deviations blur into a smooth null, and above the second they
# make it a lattice.
SMOOTH, LUMPY = 0.25, 0.5


class Invariants(NamedTuple):
    """Sums of entries of the traceless matrix, scaled to unit Frobenius `norm`.

    With d the diagonal, `second` is `Σaᵢⱼ²` and `Σdᵢ²`, and `third` is `Tr A³`, `Σaᵢⱼ³`, `dᵀAd`,
    `Σdᵢaᵢⱼ²` and `Σdᵢ³`. `fourth` is the `lattice_sum` of `PowerSums`, and `Σdᵢ⁴`.
    """

    norm: Array
    second: Array
    third: Array
    fourth: Array
    eigenvalues: Array


# Each invariant is a graph with an edge for each factor, known by its vertices and its loops.
_GRAPHS = {2: [(2, 0), (1, 2)], 3: [(3, 0), (2, 0), (2, 2), (2, 1), (1, 3)]}


def _partitions(size: int) -> Iterator[tuple[int, ...]]:
    """Yield each set partition as the block number of every element."""
    if size == 0:
        yield ()
        return
    for head in _partitions(size - 1):
        yield from ((*head, block) for block in range(max(head, default=-1) + 2))


@functools.cache
def _distinct_sums(order: int) -> list[tuple[int, np.ndarray]]:
    """Write each sum over distinct indices in the invariants, by Möbius inversion."""
    sums = []
    for pattern in _partitions(2 * order):
        coefficients = np.zeros(len(_GRAPHS[order]), object)
        for merge in _partitions(max(pattern) + 1):
            ends = [merge[block] for block in pattern]
            loops = [a for a, b in zip(ends[::2], ends[1::2], strict=True) if a == b]
            # A vertex with one edge is a row sum, and one with only a loop is the trace.
            if all(ends.count(v) > 1 and (ends.count(v), loops.count(v)) != (2, 1) for v in ends):
                sizes = [merge.count(v) for v in set(merge)]
                mobius = math.prod((-1) ** (s - 1) * math.factorial(s - 1) for s in sizes)
                coefficients[_GRAPHS[order].index((len(sizes), len(loops)))] += mobius
        sums.append((max(pattern) + 1, coefficients))
    return sums


@functools.lru_cache
def _moment_matrix(order: int, n: int) -> np.ndarray:
    """Return M, for which the moment is `invariants(A) @ M @ invariants(B)`."""
    terms = (
        np.outer(c, c) * Fraction(1, math.perm(n, k)) for k, c in _distinct_sums(order) if k <= n
    )
    return np.array(sum(terms), float)


def invariants(traceless: Traceless) -> Invariants:
    """Summarise a matrix. One that no permutation changes has a `norm` of zero."""
    sums = power_sums(traceless)
    d, squares = sums.diagonal, sums.row_squares
    third = [sums.cube_trace, sums.cube_sum, d @ sums.diagonal_image, d @ squares, (d**3).sum()]
    norm = safe_sqrt(squares.sum())
    varies = norm * sums.size > RESOLUTION * traceless.rounding
    return Invariants(
        jnp.where(varies, norm * sums.size, 0),
        safe_divide(jnp.stack([squares.sum(), d @ d]), norm**2),
        safe_divide(jnp.stack(third), norm**3),
        safe_divide(jnp.stack([sums.lattice_sum, (d**4).sum()]), norm**4),
        safe_divide(jnp.maximum(sums.eigenvalues, 0), norm),
    )


def half_jump(a: Invariants, b: Invariants, variance: Array, n: int) -> Array:
    """Return the correction for continuity, which matters where a few entries make up the sum.

    The sum then moves in jumps, whose mean square is the products' fourth moment over their second.
    """
    chances = np.array([8 / (n * (n - 1)), 1 / n], variance.dtype)
    jump = safe_sqrt(safe_divide((a.fourth * b.fourth) @ chances, variance))
    lumpiness = (safe_divide(jump, safe_sqrt(variance)) - SMOOTH) / (LUMPY - SMOOTH)
    return jump / 2 * jnp.clip(lumpiness, 0, 1)


def permutation_null(product: Array, a: Invariants, b: Invariants, n: int) -> Null:
    """Return the null of `product = Tr(AB)`, in units of the product of the two norms."""
    dtype = product.dtype
    unit = (a.norm / n) * (b.norm / n)
    variance = a.second @ jnp.asarray(_moment_matrix(2, n), dtype) @ b.second
    third = a.third @ jnp.asarray(_moment_matrix(3, n), dtype) @ b.third
    excess = safe_divide(product / float(n) ** 2, unit)

    # The limit has a weight for each pair of eigenvalues. The unseen ones share one small weight.
    weights = jnp.outer(a.eigenvalues, b.eigenvalues)
    small = jnp.maximum(
        jnp.maximum(weights[0, -1], weights[-1, 0]) / 2, 1e-3 * weights[0, 0] + 1e-6
    )
    unseen = jnp.maximum(1 - jnp.square(weights).sum(), 0) / small**2
    counts = jnp.append(jnp.ones(weights.size, dtype), unseen)
    varies = unit > 0
    return Null(excess, variance * varies, third * varies, jnp.append(weights, small), counts)
