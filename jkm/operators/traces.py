"""The trace of a product of two operators."""

import jax.numpy as jnp
from jax import Array

from jkm.kernels.samples import Sample
from jkm.linalg.tiles import map_rows, tiled_product
from jkm.operators.base import Gram, Smoother
from jkm.operators.dense import Dense
from jkm.operators.streamed import Streamed


def total(matrix: Array) -> Array:
    """Sum the entries of a matrix that comes from a product of two products.

    On CPU, JAX 0.10 fuses a plain sum with the three products, and at some shapes gets it wrong.
    A running sum is not fused.
    """
    return jnp.cumsum(matrix, axis=0)[-1].sum()


def trace_product(a: Gram | Smoother, b: Gram | Smoother) -> Array:
    """Return `Tr(AB)` by the cheapest route that the two forms allow."""
    if a.root is not None and b.root is not None:
        return total(jnp.square(a.root.T @ b.root))
    for thin, other in ((a, b), (b, a)):
        if thin.root is not None:
            return (thin.root * (other @ thin.root)).sum()
    if isinstance(a, Streamed) and isinstance(b, Streamed) and not isinstance(a, Dense):
        return _streamed_trace(a, b)
    return (a.dense() * b.dense()).sum()


def _streamed_trace(a: Streamed, b: Streamed) -> Array:
    """Sum over strips of rows. With `H` the centring, `Tr(HAHB) = Σ (AH)∘(BH) - n·cov`."""
    assert a.centering.scale is None, "only unweighted operators are streamed through a trace"

    def strip(rows: Array) -> tuple[Array, Array, Array]:
        left, right = (g.sample.block(g.sample.points[rows], g.sample.points) for g in (a, b))
        means = left.mean(axis=1), right.mean(axis=1)
        return ((left - means[0][:, None]) * (right - means[1][:, None])).sum(axis=1), *means

    products, left, right = map_rows(strip, jnp.arange(a.n), max(16, 2**19 // a.n))
    return products.sum() - a.n * (left - left.mean()) @ (right - right.mean())


def off_diagonal_product(a: Sample, b: Sample, n: int) -> Array:
    """Return `Σ (HAH)∘(HBH)` for the blocks between two samples' first n rows and the others."""
    weights = jnp.full(n, 1 / n, a.dtype)
    means = [tiled_product(s.block, s.points[n:], s.points[:n], weights) for s in (a, b)]

    def strip(rows: Array) -> Array:
        left, right = (
            s.block(s.points[n:], s.points[rows]) - mean[:, None]
            for s, mean in zip((a, b), means, strict=True)
        )
        return ((left - left.mean(axis=0)) * (right - right.mean(axis=0))).sum(axis=0)

    return map_rows(strip, jnp.arange(n), max(16, 2**19 // (a.n - n))).sum()
