"""The part of a centred Gram matrix that permutations move, and the sums of its powers.

That part is `A = G - cH`, where H is the centring and c makes the trace zero. At a narrow bandwidth
or with many columns, K is the identity and a constant, plus entries so small that forming G would
round them away. Those two are then taken out of K itself.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jkm.base.precision import epsilon
from jkm.base.sharding import replicated
from jkm.base.tracing import safe_divide
from jkm.kernels.dot import Linear
from jkm.kernels.samples import Sample
from jkm.linalg.direct import eigh, orthonormalize
from jkm.linalg.eigen import probes
from jkm.linalg.tall import by_rows, held, row_squares
from jkm.linalg.tiles import map_rows, rows_per_tile, sum_rows
from jkm.operators import forms
from jkm.operators.base import Gram
from jkm.operators.dense import Dense
from jkm.operators.lowrank import LowRank
from jkm.operators.requests import Request
from jkm.operators.traces import trace_product

# Leading eigenvalues that shape a null's tail.
LEADING = 16
# Up to this many rows a factor is multiplied out, so that its width does not move the p-value.
FEW_ROWS = 320
# Up to this many rows `Tr A³` is exact. Beyond, it is exact on a leading subspace of this
# dimension, and estimated outside it from as many probes.
CUBED_ROWS = 1024
SUBSPACE = 32


class _Shifted(Sample):
    """K less `shift` on its diagonal and `base` off it, over `unit`.

    The last column of `points` numbers the rows.
    """

    source: Sample = dataclasses.field(kw_only=True)
    shift: Array = dataclasses.field(kw_only=True)
    base: Array = dataclasses.field(kw_only=True)
    unit: Array = dataclasses.field(kw_only=True)

    def block(self, x: Array, y: Array) -> Array:
        kind = self.source.points.dtype
        values = self.source.block(x[:, :-1].astype(kind), y[:, :-1].astype(kind))
        return self.entries(values, x[:, -1:] == y[:, -1])

    def entries(self, values: Array, is_diagonal: Array) -> Array:
        """Return what the kernel's `values` become."""
        return safe_divide(values - jnp.where(is_diagonal, self.shift, self.base), self.unit)


def _shifted(gram: Gram, shift: Array, base: Array, unit: Array) -> Gram:
    """Return the operator of the `_Shifted` sample, for a form that has all of K."""
    source, rows = gram.sample, jnp.arange(gram.n)[:, None]
    kind = source.points.dtype if source.points.dtype.itemsize >= 4 else jnp.int32
    points = jnp.hstack([source.points.astype(kind), rows.astype(kind)])
    parts = source.kernel, points, safe_divide(source.diagonal - shift, unit), None, source.status
    sample = _Shifted(*parts, source=source, shift=shift, base=base, unit=unit)
    if isinstance(gram, Dense):
        return gram.replace(sample=sample, matrix=sample.entries(gram.matrix, rows == rows.T))
    return gram.replace(sample=sample)


class Traceless(NamedTuple):
    """`A = unit·(gram - level·H)`, where `gram` is of about unit size.

    `trace` is that of G, and `rounding` the error in `gram`.
    """

    gram: Gram
    level: Array
    unit: Array
    trace: Array
    rounding: Array

    @classmethod
    def of(cls, gram: Gram) -> Traceless:
        """Return the traceless part of an unweighted, centred operator."""
        n, dtype = gram.n, gram.sample.dtype
        if isinstance(gram, LowRank):
            # At such a rank G is far from the identity.
            if n > max(2 * gram.factor.shape[1], FEW_ROWS):
                trace, one = gram.trace(), jnp.ones((), dtype)
                return cls(gram, trace / (n - 1), one, trace, gram.rounding())
            root, noise = held(gram.root), gram.rounding()
            sample = Sample(Linear(), root, row_squares(root), None, gram.status)
            request = Request(sample, gram.centering, None, gram.tol, gram.status)
            whole = cls.of(forms.dense(request, None, limit=False))
            return whole._replace(rounding=whole.rounding + safe_divide(noise, whole.unit))

        shift, probe = gram.sample.diagonal.min(), probes(n, 2, dtype).at[:, 0].set(1)
        images = _shifted(gram, shift, 0 * shift, jnp.ones((), dtype)).uncentered(probe)
        base = images[:, 0].mean() / (n - 1)
        sizes = jnp.abs(images - base * (probe.sum(axis=0) - probe)).max(axis=0)
        is_narrow = sizes[1] < shift - base
        unit = jnp.where(is_narrow, sizes.max(), jnp.abs(images).max() + shift)
        shift, base = shift * is_narrow, base * is_narrow
        scaled = _shifted(gram, shift, base, unit)
        level = scaled.trace() / (n - 1)
        noise = jnp.where(is_narrow, epsilon(dtype) * n * jnp.abs(base), gram.rounding())
        rounding = epsilon(dtype) * n**0.5 * is_narrow + safe_divide(noise, unit)
        return cls(scaled, level, unit, (n - 1) * (shift - base + unit * level), rounding)

    def product(self, other: Traceless, order: Array | None = None) -> Array:
        """Return `Tr(AB)` in the two units, with B's rows in this order."""
        whole = trace_product(self.gram, other.gram, order=order)
        return whole - (self.gram.n - 1) * self.level * other.level


class PowerSums(NamedTuple):
    """Sums over the entries of `A/(unit·size)`."""

    size: Array
    diagonal: Array
    diagonal_image: Array  # A @ diagonal
    row_squares: Array
    cube_sum: Array
    lattice_sum: Array  # Σa⁴ off the diagonal, times how alike in size its large terms are.
    cube_trace: Array
    eigenvalues: Array  # The leading ones, descending.


def power_sums(traceless: Traceless) -> PowerSums:
    """Return the sums that the moments of a permutation null are made of."""
    gram, n = traceless.gram, traceless.gram.n
    size = traceless.trace if isinstance(gram, LowRank) else jnp.ones_like(traceless.trace)
    own, level = safe_divide(gram.diagonal(), size), safe_divide(traceless.level, size)
    diagonal = own - level * (n - 1) / n

    def product(b: Array) -> Array:
        return safe_divide(gram @ b, size) - level * gram.centering(b)

    if isinstance(gram, LowRank):
        inverse = safe_divide(1.0, size)
        covariance = gram.covariance() * inverse
        values, axes = eigh(covariance)

        def summarize(root: Array) -> tuple[Array, Array]:
            return (root @ covariance * root).sum(axis=1), root @ axes[:, -LEADING // 2 :]

        squares, leading = by_rows(summarize, gram.root)
        squares = squares * inverse - 2 * level * own + level**2 * (n - 1) / n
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
        # This bound is exact at rank one.
        quartics = jnp.square(own @ own) - (own**4).sum()
        values = values - level
    else:
        points, means = gram.sample.points, gram.row_means()
        columns = replicated(points)

        def strip(rows: tuple[Array, ...]) -> tuple[Array, ...]:
            x, mean, i = rows
            k = gram.sample.block(x, columns) - mean - (means - means.mean()).T
            a = jnp.where(i[:, None] == jnp.arange(n), 0, k + level / n)
            return tuple(each.sum(axis=1) for each in (a**2, a**3, jnp.abs(a) ** 3, a**4))

        rows = points, means, jnp.arange(n)
        squares, cubes, sizes, quartics = map_rows(strip, rows, rows_per_tile(n))
        # By Cauchy-Schwarz this is at most 1, which it reaches if all nonzero sizes are equal.
        alike = safe_divide(sizes.sum(), squares.sum()) * safe_divide(sizes.sum(), quartics.sum())
        quartics *= alike**2
        squares, cubes = squares + diagonal**2, cubes + diagonal**3
        start, extra = jnp.split(probes(n, 2 * min(SUBSPACE, n), own.dtype), 2, axis=1)
        basis = orthonormalize(gram @ orthonormalize(gram @ start))
        # LAPACK can fail on a tight cluster, and these values only shape the tail.
        apart = 1 + epsilon(own.dtype) ** 0.5 * jnp.linspace(-1, 1, basis.shape[1], dtype=own.dtype)
        values, _ = eigh(apart[:, None] * (basis.T @ product(basis)) * apart)
        if n <= CUBED_ROWS:
            image = gram.dense() - level * gram.centering(jnp.eye(n, dtype=own.dtype))
        else:
            image = product(
                jnp.hstack([basis, (extra - basis @ (basis.T @ extra)) / SUBSPACE**0.5])
            )
        cube_trace = (image * product(image)).sum()
    sums = squares, cubes.sum(), quartics.sum(), cube_trace, values[::-1][:LEADING]
    return PowerSums(size, diagonal, product(diagonal[:, None])[:, 0], *sums)
