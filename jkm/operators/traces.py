"""Traces of products of operators, and the sums of powers that a null distribution needs."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jkm.base.sharding import replicated
from jkm.base.tracing import safe_divide
from jkm.kernels.samples import Sample
from jkm.linalg.direct import eigh, orthonormalize
from jkm.linalg.eigen import probes
from jkm.linalg.tall import by_rows, held, inner
from jkm.linalg.tiles import map_rows, rows_per_tile, sum_rows, tiled_product, total
from jkm.operators.base import Gram, Smoother
from jkm.operators.dense import Dense
from jkm.operators.lowrank import LowRank
from jkm.operators.streamed import Streamed

# Leading eigenvalues that shape a null's tail.
LEADING = 16
# Up to this many rows `Tr A³` is exact. Beyond, it is exact on a leading subspace of this
# dimension, and estimated outside it from as many probes.
CUBED_ROWS = 1024
SUBSPACE = 32


def trace_product(a: Gram | Smoother, b: Gram | Smoother, *, order: Array | None = None) -> Array:
    """Return `Tr(AB)` by the cheapest route that the forms allow, with B's rows in this `order`."""
    rows = slice(None) if order is None else order
    if b.root is not None:
        root = b.root[rows]
        if a.root is not None:
            return total(jnp.square(inner(a.root, root)))
        return (held(root) * (a @ held(root))).sum()
    if a.root is not None:
        return trace_product(b, a, order=None if order is None else jnp.argsort(order))
    if isinstance(a, Streamed) and isinstance(b, Streamed) and not isinstance(a, Dense):
        return _streamed_trace(a, b, b.sample.points[rows])
    entries = a.dense() * b.dense()[rows][:, rows]
    return total(entries) if isinstance(a, Smoother) else entries.sum()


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


class PowerSums(NamedTuple):
    """Sums over `A = G/trace - cH`, where H is the centring and c makes the trace zero."""

    trace: Array
    diagonal: Array
    diagonal_image: Array  # A @ diagonal
    row_squares: Array
    cube_sum: Array
    cube_trace: Array
    eigenvalues: Array  # The leading ones, descending.


def power_sums(gram: Gram) -> PowerSums:
    """Return the sums of an unweighted, centred operator."""
    n, own = gram.n, gram.diagonal()
    trace = own.sum()
    inverse, level = safe_divide(1.0, trace), 1 / (n - 1)
    diagonal = own * inverse - 1 / n

    def product(b: Array) -> Array:
        return gram @ b * inverse - level * gram.centering(b)

    if isinstance(gram, LowRank):
        covariance = gram.covariance() * inverse
        values, axes = eigh(covariance)

        def summarize(root: Array) -> tuple[Array, Array]:
            return (root @ covariance * root).sum(axis=1), root @ axes[:, -LEADING // 2 :]

        squares, leading = by_rows(summarize, gram.root)
        squares = (squares - 2 * level * own) * inverse + level / n
        cube_trace = ((values - level) ** 3).sum() - (n - 1 - len(values)) * level**3
        # Off the diagonal the cubes count for O(1/n), so the leading components are enough.
        constant = jnp.full((n, 1), (level / n) ** 0.5, own.dtype)
        leading = jnp.hstack([leading * jnp.sqrt(inverse), constant])
        third = sum_rows(
            lambda _, t: jnp.einsum("na,nb,nc->abc", t, t, t),
            (),
            leading,
            rows_per_tile(LEADING**2),
        )
        cubes = jnp.square(third).sum()
        cubes += (diagonal**3).sum() - (jnp.square(leading).sum(axis=1) ** 3).sum()
        values = values - level
    else:
        points, means = gram.sample.points, gram.row_means()

        columns = replicated(points)

        def strip(rows: tuple[Array, ...]) -> tuple[Array, Array]:
            x, mean, i = rows
            k = gram.sample.block(x, columns) - mean - (means - means.mean()).T
            a = jnp.where(i[:, None] == jnp.arange(n), diagonal, k * inverse + level / n)
            return (a**2).sum(axis=1), (a**3).sum(axis=1)

        squares, cubes = map_rows(strip, (points, means, jnp.arange(n)), rows_per_tile(n))
        start, extra = jnp.split(probes(n, 2 * min(SUBSPACE, n), own.dtype), 2, axis=1)
        basis = orthonormalize(gram @ orthonormalize(gram @ start))
        values, _ = eigh(basis.T @ product(basis))
        if n <= CUBED_ROWS:
            image = gram.dense() * inverse - level * gram.centering(jnp.eye(n, dtype=own.dtype))
        else:
            image = product(
                jnp.hstack([basis, (extra - basis @ (basis.T @ extra)) / SUBSPACE**0.5])
            )
        cube_trace = (image * product(image)).sum()
    image = product(diagonal[:, None])[:, 0]
    return PowerSums(
        trace, diagonal, image, squares, cubes.sum(), cube_trace, values[::-1][:LEADING]
    )
