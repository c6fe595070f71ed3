"""The low-rank form `K ≈ ΦΦᵀ`, in which everything costs O(n·r²)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jkm.base.precision import epsilon, precise
from jkm.base.status import Status, all_finite, first, unless
from jkm.base.tracing import only_by_rule, only_if, safe_divide, safe_sqrt
from jkm.kernels.samples import Sample
from jkm.linalg.direct import (
    eigh,
    invert_lower,
    lower_half,
    qr_triangle,
    shifted_cholesky,
    solve_lower,
)
from jkm.linalg.eigen import top_of_matrix
from jkm.linalg.graded import Graded
from jkm.linalg.spectral import PSEUDO_INVERSE_ROOT, Spectrum
from jkm.linalg.tall import Tall, Tiled, by_rows, held, inner, inner_products, row_squares, times
from jkm.operators.base import Expansion, Gram, Smoother
from jkm.operators.shortcut import Shortcut

# Each step of refinement gains the digits that the factorisation had.
REFINEMENTS = 2


class Landmarks(NamedTuple):
    """The points Z and the factor L of their Gram matrix, with `Φ = k(x, Z) L⁻ᵀ`.

    Only the first `rank` are in use. Beyond them L is the identity and Φ is zero.
    """

    points: Array
    lower: Array
    rank: Array

    @property
    def used(self) -> Array:
        """The mask of the landmarks in use."""
        return jnp.arange(len(self.lower)) < self.rank

    def whitener(self) -> Array:
        """Return `L⁻ᵀ`, with zeros in the columns that are not in use."""
        return invert_lower(self.lower).T * self.used


@only_by_rule
def differentiable(sample: Sample, factor: Array, landmarks: Landmarks) -> tuple[Array, Landmarks]:
    """Give a computed factor the derivative that it has when the choice of pivots is fixed."""
    return factor, landmarks


@differentiable.defjvp
@precise
def _differentiable_jvp(primals: Any, tangents: Any) -> Any:
    sample = primals[0]
    factor, landmarks = differentiable(*primals)

    def blocks(sample: Sample, z: Array) -> tuple[Array, Array]:
        return sample.block(sample.points, z), sample.block(z, z)

    _, (d_outer, d_inner) = jax.jvp(
        blocks, (sample, landmarks.points), (tangents[0], tangents[2].points)
    )
    inverse = landmarks.whitener().T
    half = lower_half(inverse @ d_inner @ inverse.T)  # L⁻¹ dL
    d_landmarks = tangents[2]._replace(lower=landmarks.lower @ half)
    return (factor, landmarks), (d_outer @ inverse.T - factor @ half.T, d_landmarks)


class LowRank(Gram):
    """`K = factor @ factor.T`, from a kernel's own features or from `landmarks`.

    A form that stands in for the true matrix expands its functions over all rows, which keeps them
    exact on new points. A `nystrom` form is a model of its own, and expands over its landmarks.
    `allowance` is the mean residual that the tolerance admits.
    """

    factor: Any
    landmarks: Landmarks | None = None
    allowance: Any = None

    @property
    def root(self) -> Tall:
        return self.centering(self.factor)

    @property
    def rank(self) -> Array:
        width = jnp.asarray(self.factor.shape[1], jnp.int32)
        return width if self.landmarks is None else self.landmarks.rank

    @property
    def discarded(self) -> Array:
        return safe_divide(self.residual().sum(), self.sample.diagonal.sum())

    @property
    def in_weights(self) -> bool:
        """Whether a function is given by weights on the factor's columns."""
        return self.landmarks is None or self.nystrom or self.limit

    def residual(self) -> Array:
        """Return the diagonal of `K - ΦΦᵀ`."""
        left = self.sample.diagonal - (self.factor**2).sum(axis=1)
        return lax.stop_gradient(jnp.maximum(left, 0) * (self.landmarks is not None))

    def covariance(self) -> Array:
        """Return `ΨᵀΨ`, which has the nonzero eigenvalues of G."""
        return inner_products(self.root)

    def uncentered(self, b: Array) -> Array:
        return self.factor @ inner(self.factor, b)

    def __matmul__(self, b: Array) -> Array:
        return self.root @ inner(self.root, b)

    def dense(self) -> Array:
        return self.root @ held(self.root).T

    def diagonal(self) -> Array:
        return row_squares(self.root)

    def norm(self) -> Array:
        # Features are centred before any product, so their offset adds no rounding.
        return self.trace() if self.landmarks is None else super().norm()

    def least_shift(self) -> Array:
        if self.landmarks is not None:
            return super().least_shift()
        return jnp.maximum(*self.graded(self.covariance()).shifts())

    def graded(self, covariance: Array) -> Graded:
        """Factor a kernel's own features, which differ in scale by more than squares resolve."""
        root, factor = lax.stop_gradient((held(self.root), self.centering.weigh(self.factor)))
        return Graded(covariance, qr_triangle(root), jnp.linalg.norm(factor, axis=0))

    def spectrum(self, covariance: Array | None = None) -> Spectrum:
        """Return the eigenpairs of the covariance."""
        covariance = self.covariance() if covariance is None else covariance
        if self.landmarks is None:
            return self.graded(covariance).plain_spectrum()
        values, vectors = eigh(lax.stop_gradient(covariance))
        return Spectrum(covariance, jnp.where(values <= self.rounding(), 0, values), vectors)

    def features(self, x: Array) -> Array:
        """Return the rows that the factor would have at new points."""
        if self.landmarks is None:
            return jnp.asarray(self.sample.kernel.features(x), self.sample.dtype)
        points, lower, _ = self.landmarks
        return solve_lower(lower, self.sample.block(points, x)).T * self.landmarks.used

    def combine(self, weights: Array) -> Expansion:
        """Return the functions whose values are `factor @ weights`."""
        values = self.factor @ weights
        if self.landmarks is None:
            return Expansion(None, weights, values)
        points, lower, _ = self.landmarks
        weights = weights * self.landmarks.used[:, None]
        return Expansion(points, solve_lower(lower, weights, transpose=True), values)

    def expand(self, b: Array) -> Expansion:
        return self.combine(inner(self.root, b)) if self.in_weights else super().expand(b)

    def shortcut(self, coefficients: Array) -> Shortcut | None:
        if self.in_weights or self.landmarks is None or self.allowance is None:
            return None
        whitener = self.landmarks.whitener()
        left = self.residual().mean() + epsilon(whitener.dtype) * self.sample.diagonal.mean()
        reach = self.n * self.allowance * jnp.minimum(safe_divide(self.allowance, left), 1)
        weights = self.factor.T @ coefficients
        return lax.stop_gradient(Shortcut(self.landmarks.points, whitener, weights, reach))

    def spectral(self, function: Partial, b: Array) -> Expansion:
        spectrum, moments = self.spectrum(), inner(self.root, b)
        if self.in_weights:
            return self.combine(spectrum.apply(function, moments))
        slope = spectrum.apply(Partial(_secant_from_zero, function), moments)
        return self.expand(function(jnp.zeros((), b.dtype)) * b + self.root @ slope)

    def eigenpairs(self, count: int, tol: Array) -> tuple[Array, Array]:
        values, axes = top_of_matrix(self.covariance(), count, self.rounding())
        vectors = safe_divide(self.root @ axes, safe_sqrt(values))
        # Dividing by a small eigenvalue has magnified the leading vectors' rounding.
        return values, vectors - vectors @ jnp.triu(vectors.T @ vectors, 1)

    def smoother(self, reg: Array, covariance: Array | None = None) -> LowRankSmoother:
        covariance = self.covariance() if covariance is None else covariance
        if self.landmarks is None:
            return self._on_features(self.graded(covariance), reg)
        if self.limit:
            eye = jnp.eye(len(covariance), dtype=covariance.dtype)
            whitener = self.spectrum(covariance).apply(PSEUDO_INVERSE_ROOT, eye)
            return LowRankSmoother(self, reg, self.status, whitener)
        whitener = invert_lower(shifted_cholesky(covariance, self.n * reg)).T
        return self._checked(reg, whitener, self.n * reg > self.least_shift())

    def _on_features(self, graded: Graded, reg: Array) -> LowRankSmoother:
        if self.limit:
            return LowRankSmoother(self, reg, self.status, graded.pseudo_whitener())
        needed, _ = graded.shifts()
        return self._checked(reg, graded.whitener(self.n * reg), self.n * reg >= needed)

    def _checked(self, reg: Array, whitener: Array, resolved: Array) -> LowRankSmoother:
        status = first(self.status, unless(resolved & all_finite(whitener), Status.UNRESOLVED))
        return LowRankSmoother(self, reg, status, whitener)

    def sweep_shifts(self, b: Array, shifts: Array) -> tuple[Array, Array, Array]:
        if self.landmarks is not None:
            return *self._sweep(self.spectrum(), b, shifts), shifts > self.least_shift()
        graded = self.graded(self.covariance())
        spectrum, (needed, _) = graded.spectrum(jnp.ones_like(graded.sizes)), graded.shifts()

        def at(shift: Array) -> tuple[Array, Array]:
            whitener = graded.whitener(shift)
            return LowRankSmoother(self, shift / self.n, self.status, whitener).leave_one_out(b)

        # One spectrum serves all shifts, unless it has lost the digits of the short columns.
        lost = graded.is_steep & (spectrum.values.min() < self.rounding())
        residuals, free = only_if(
            lost, lambda: lax.map(at, shifts), lambda: self._sweep(spectrum, b, shifts)
        )
        return residuals, free, shifts >= needed

    def _sweep(self, spectrum: Spectrum, b: Array, shifts: Array) -> tuple[Array, Array]:
        _, values, axes = spectrum
        gains = (values > 0) / (values + shifts[:, None])
        scores = times(self.root, axes)
        weights = gains[:, None] * inner(scores, b).T

        def rows(scores: Array, b: Array, null: Array) -> tuple[Array, Array]:
            residuals = b[:, None] - jnp.tensordot(scores, weights, (1, 2))
            return residuals, 1 - null**2 - scores**2 @ gains.T

        residuals, free = by_rows(rows, scores, b, self.centering.null_vector(b))
        return residuals.swapaxes(0, 1), jnp.maximum(free.T, epsilon(b.dtype))


def _secant_from_zero(function: Partial, values: Array) -> Array:
    zero = jnp.zeros_like(values)
    height, slope = jax.jvp(function, (zero,), (jnp.ones_like(values),))
    return jnp.where(values == 0, slope, safe_divide(function(values) - height, values))


class LowRankSmoother(Smoother):
    """`R = WWᵀ` with `W = Ψ @ whitener`, where `whitener @ whitener.T = (ΨᵀΨ + n·reg·I)⁻¹`."""

    gram: LowRank
    whitener: Array

    @property
    def root(self) -> Tall:
        return times(self.gram.root, self.whitener)

    @property
    def noise(self) -> Array:
        if self.gram.landmarks is not None:
            return super().noise
        lengths = jnp.sqrt(jnp.diag(self.gram.covariance()))
        return epsilon(lengths.dtype) * jnp.linalg.norm(lengths @ jnp.abs(self.whitener))

    def weights(self, b: Array) -> Array:
        """Return the ridge weights on the factor's columns."""
        root, inverse = self.gram.root, self.whitener
        if isinstance(root, Tiled):  # Each refinement would compute the factor twice more.
            return inverse @ (inverse.T @ inner(root, b))

        def refine(_: int, weights: Array) -> Array:
            defect = inner(root, b - root @ weights) - self.shift * weights
            return weights + inverse @ (inverse.T @ defect)

        zero = jnp.zeros((len(inverse), b.shape[1]), b.dtype)
        return lax.fori_loop(0, 1 + REFINEMENTS, refine, zero)

    def __matmul__(self, b: Array) -> Array:
        return self.gram.root @ (self.whitener @ (self.whitener.T @ inner(self.gram.root, b)))

    def _solve(self, b: Array) -> Array:
        # Woodbury's identity cancels, and the refinement restores what it loses.
        def refine(_: int, v: Array) -> Array:
            defect = b - self.gram @ v - self.shift * v
            return v + (defect - self @ defect) / self.shift

        return lax.fori_loop(0, 1 + REFINEMENTS, refine, jnp.zeros_like(b))

    def solve(self, b: Array) -> Array:
        if not self.gram.limit:
            return super().solve(b)
        return self.gram.root @ (self.whitener @ (self.whitener.T @ self.weights(b)))

    def fit(self, b: Array) -> Expansion:
        return self.gram.combine(self.weights(b)) if self.gram.in_weights else super().fit(b)

    def explained(self, x: Array) -> Array:
        gram, sample = self.gram, self.gram.sample
        if gram.in_weights:
            features = gram.features(x)
            whitened = features @ self.whitener
            if gram.limit:
                return ((whitened @ self.whitener.T @ gram.covariance()) ** 2).sum(axis=1)
            return (features**2).sum(axis=1) - self.shift * (whitened**2).sum(axis=1)
        # As a sum of squares it does not cancel, where Woodbury's identity would.
        b = gram.centering(sample.block(sample.points, x))
        weights = self.weights(b)
        return (weights**2).sum(axis=0) + ((b - gram.root @ weights) ** 2).sum(axis=0) / self.shift

    def leave_one_out(self, b: Array) -> tuple[Array, Array]:
        free = 1 - self.gram.centering.null_vector(b)[:, 0] ** 2 - row_squares(self.root)
        return b - self.gram.root @ self.weights(b), jnp.maximum(free, epsilon(b.dtype))
