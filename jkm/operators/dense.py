"""The dense form, which holds K and can factor it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jkm.base.precision import precise
from jkm.base.sharding import replicated, shard_count
from jkm.base.status import Status, all_finite, first, unless
from jkm.base.tracing import only_by_rule, only_if
from jkm.kernels.samples import Sample
from jkm.linalg.direct import eigh, shifted_cholesky, solve_cholesky
from jkm.linalg.eigen import probes
from jkm.linalg.shifts import shifted_inverses
from jkm.linalg.spectral import PSEUDO_INVERSE, Spectrum
from jkm.linalg.tiles import matmul
from jkm.operators.base import Expansion, Smoother
from jkm.operators.streamed import MAX_ITERATIONS, IterativeSmoother, Streamed, streamed_product

# One Cholesky factorisation takes as long as n / this many products with a vector.
ROWS_PER_ITERATION = 30


@jax.custom_jvp
def _product(sample: Sample, matrix: Array, b: Array) -> Array:
    return matmul(_matrix(sample, matrix), b)


@_product.defjvp
@precise
def _product_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # The tangent is streamed, so a gradient needs no second n-by-n array.
    sample, matrix, b = primals
    _, change = jax.jvp(lambda s: streamed_product(s, b), (sample,), tangents[:1])
    return _product(*primals), change + matmul(_matrix(sample, matrix), tangents[2])


@only_by_rule
def _matrix(sample: Sample, matrix: Array) -> Array:
    return matrix


@_matrix.defjvp
@precise
def _matrix_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    _, change = jax.jvp(
        lambda s: s.block(s.points, replicated(s.points)), primals[:1], tangents[:1]
    )
    return _matrix(*primals), change


class Dense(Streamed):
    """A streamed form that keeps its `matrix`. It iterates if it has a sketch, and factors if not.

    `matrix` carries no derivative: the rules above take it from the sample.
    """

    matrix: Array

    def uncentered(self, b: Array) -> Array:
        return _product(self.sample, self.matrix, b)

    def dense(self) -> Array:
        matrix, weigh = _matrix(self.sample, self.matrix), self.centering.weigh
        if self.centering.centered:
            means = matrix @ weigh(weigh(jnp.full_like(matrix[:, :1], 1 / self.n)))
            matrix = matrix - means - (means - self.centering.mean(means)).T
        scale = self.centering.scale
        return matrix if scale is None else scale * matrix * scale.T

    def norm(self) -> Array:
        scale = self.centering.scale
        weighted = self.matrix if scale is None else scale * self.matrix * scale.T
        return super().norm() if self.sketch is not None else jnp.linalg.norm(weighted)

    def invertible(self) -> Array:
        """Return G with the null vector of the centring lifted to an eigenvalue.

        On centred vectors it acts as G does, but it can be inverted without any shift.
        """
        null = self.centering.null_vector(self.matrix)
        return self.dense() + self.lift() * null * null.T

    def spectrum(self) -> Spectrum:
        """Return all eigenpairs."""
        matrix = self.dense()
        values, vectors = eigh(lax.stop_gradient(matrix))
        return Spectrum(matrix, jnp.where(values <= self.least_shift(), 0, values), vectors)

    def spectral(self, function: Partial, b: Array) -> Expansion:
        return self.expand(self.spectrum().apply(function, b))

    def smoother(self, reg: Array) -> Smoother:
        if self.limit:
            return PseudoSmoother(self, reg, self.status, self.spectrum())
        if self.sketch is None:
            return CholeskySmoother.of(self, reg)
        if shard_count(self.sample) > 1:  # A factorisation would gather the matrix.
            return IterativeSmoother.of(self, reg, MAX_ITERATIONS, rescued=False)
        return IterativeSmoother.of(self, reg, self.n // ROWS_PER_ITERATION)

    def rescue(self, solution: Array, b: Array, reg: Array) -> Array:
        def factored() -> Array:
            direct = CholeskySmoother.of(self.replace(sketch=None), reg)
            exact = jnp.where(direct.status == 0, direct._solve(b), jnp.nan)
            return jnp.where(jnp.isfinite(solution), solution, exact)

        stalled = ~all_finite(solution) & all_finite(b) & (self.status == 0)
        return only_if(stalled, factored, lambda: solution)

    def sweep_shifts(self, b: Array, shifts: Array) -> tuple[Array, Array, Array]:
        solutions, diagonals = shifted_inverses(self.invertible(), b, shifts)
        diagonals -= self.centering.null_vector(b).T ** 2 / (self.lift() + shifts[:, None])
        # The trace of the inverse bounds the smallest eigenvalue from below.
        smallest = jnp.maximum(shifts, 1 / diagonals.sum(axis=1))
        return solutions, diagonals, smallest > self.least_shift()


class CholeskySmoother(Smoother):
    """`G + n·reg·I = lower @ lower.T` on centred vectors. Its eigenvalues exceed `smallest`."""

    lower: Array
    smallest: Array

    @classmethod
    def of(cls, gram: Dense, reg: Array) -> CholeskySmoother:
        """Factor the matrix, and check that the dtype resolves it."""
        shift, least = lax.stop_gradient(gram.n * reg), gram.least_shift()
        lower = shifted_cholesky(lax.stop_gradient(gram).invertible(), shift)

        def smallest_eigenvalue() -> Array:
            def iterate(_: int, v: Array) -> Array:
                return solve_cholesky(lower, v / jnp.linalg.norm(v))

            vector = lax.fori_loop(0, 3, iterate, probes(gram.n, 1, lower.dtype))
            return jnp.maximum(shift, 1 / jnp.linalg.norm(vector))

        smallest = only_if(shift <= least, smallest_eigenvalue, lambda: shift)
        resolved = (smallest > least) & jnp.isfinite(lower[-1, -1])
        status = first(gram.status, unless(resolved, Status.UNRESOLVED))
        return cls(gram, reg, status, lower, smallest)

    @property
    def noise(self) -> Array:
        return self.gram.rounding() / self.smallest

    def _solve(self, b: Array) -> Array:
        return solve_cholesky(self.lower, b)

    def leave_one_out(self, b: Array) -> tuple[Array, Array]:
        return self.solve(b), _inverse_diagonal(self)


@jax.custom_jvp
def _inverse_diagonal(smoother: CholeskySmoother) -> Array:
    return jnp.diag(smoother.inverse())


@_inverse_diagonal.defjvp
@precise
def _inverse_diagonal_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # One product, where the implicit rule would take a product and a solve with n columns each.
    inverse = primals[0].inverse()

    def parts(smoother: CholeskySmoother) -> tuple[Array, Array, Array]:
        return smoother.gram.dense(), smoother.shift, smoother.gram.centering.null_vector(inverse)

    (_, _, null), (change, shift, turn) = jax.jvp(parts, primals, tangents)
    # Other weights turn the null vector, and with it the space on which G is inverted.
    turned = 2 * (null * (inverse @ turn))[:, 0]
    return jnp.diag(inverse), -((inverse @ change + shift * inverse) * inverse).sum(axis=1) - turned


class PseudoSmoother(Smoother):
    """The limit of small `reg`, in which R projects on the range of G."""

    spectrum: Spectrum

    def solve(self, b: Array) -> Array:
        return self.spectrum.apply(PSEUDO_INVERSE, b)

    def __matmul__(self, b: Array) -> Array:
        return self.spectrum.apply(Partial(_nonzero), b)

    def dense(self) -> Array:
        return self @ jnp.eye(self.gram.n, dtype=self.reg.dtype)


def _nonzero(values: Array) -> Array:
    return (values != 0).astype(values.dtype)
