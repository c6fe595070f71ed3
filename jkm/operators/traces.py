"""The trace of a product of two operators."""

import jax.numpy as jnp
from jax import Array

from jkm.kernels.samples import Sample
from jkm.linalg.tiles import map_rows
from jkm.operators.base import Gram, Smoother
from jkm.operators.dense import Dense
from jkm.operators.streamed import Streamed


def trace_product(a: Gram | Smoother, b: Gram | Smoother) -> Array:
    """Return `Tr(AB)` by the cheapest route that the two forms allow."""
    if a.root is not None and b.root is not None:
        return jnp.square(a.root.T @ b.root).sum()
    for thin, other in ((a, b), (b, a)):
        if thin.root is not None:
            return (thin.root * (other @ thin.root)).sum()
    if isinstance(a, Streamed) and isinstance(b, Streamed) and not isinstance(a, Dense):
        assert a.centering.scale is None, "only unweighted operators are streamed through a trace"
        return centered_block_product(a.sample, b.sample, slice(None), slice(None))
    return (a.dense() * b.dense()).sum()


def centered_block_product(a: Sample, b: Sample, rows: slice, columns: slice) -> Array:
    """Return `Σ (HAH)∘(HBH)` for one block of two kernel matrices, with `H` the centring.

    It sums over strips of rows, as `Σ (AH)∘(BH) - m·cov` for a block of m columns.
    """
    m = len(a.points[columns])

    def strip(rows: Array) -> tuple[Array, Array, Array]:
        left, right = (s.block(s.points[rows], s.points[columns]) for s in (a, b))
        means = left.mean(axis=1), right.mean(axis=1)
        return ((left - means[0][:, None]) * (right - means[1][:, None])).sum(axis=1), *means

    products, left, right = map_rows(strip, jnp.arange(a.n)[rows], max(16, 2**19 // m))
    return products.sum() - m * (left - left.mean()) @ (right - right.mean())
