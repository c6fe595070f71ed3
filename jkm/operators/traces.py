"""Traces of products of operators."""

import jax.numpy as jnp
from jax import Array

from jkm.base.sharding import replicated
from jkm.kernels.samples import Sample
from jkm.linalg.tall import held, inner
from jkm.linalg.tiles import map_rows, rows_per_tile, tiled_product
from jkm.operators.base import Gram, Smoother
from jkm.operators.dense import Dense
from jkm.operators.streamed import Streamed


def trace_product(a: Gram | Smoother, b: Gram | Smoother, *, order: Array | None = None) -> Array:
    """Return `Tr(AB)` by the cheapest route that the forms allow, with B's rows in this `order`."""
    rows = slice(None) if order is None else order
    if b.root is not None:
        root = b.root[rows]
        if a.root is not None:
            return jnp.square(inner(a.root, root)).sum()
        return (held(root) * (a @ held(root))).sum()
    if a.root is not None:
        return trace_product(b, a, order=None if order is None else jnp.argsort(order))
    if isinstance(a, Streamed) and isinstance(b, Streamed) and not isinstance(a, Dense):
        return _streamed_trace(a, b, b.sample.points[rows])
    entries = a.dense() * b.dense()[rows][:, rows]
    return entries.sum()


def _streamed_trace(a: Streamed, b: Streamed, points: Array) -> Array:
    """Sum over strips of rows. With `H` the centring, `Tr(HAHB) = Σ (AH)∘(BH) - n·cov`."""
    assert a.centering.scale is None, "only unweighted operators are streamed through a trace"

    x, y = replicated((a.sample.points, points))

    def strip(rows: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        left, right = a.sample.block(rows[0], x), b.sample.block(rows[1], y)
        means = left.mean(axis=1), right.mean(axis=1)
        return ((left - means[0][:, None]) * (right - means[1][:, None])).sum(axis=1), *means

    products, left, right = map_rows(strip, (a.sample.points, points), rows_per_tile(a.n))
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

    return map_rows(strip, jnp.arange(n), rows_per_tile(a.n - n)).sum()
