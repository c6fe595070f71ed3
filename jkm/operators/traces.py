"""The trace of a product of two operators."""

import jax.numpy as jnp
from jax import Array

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
