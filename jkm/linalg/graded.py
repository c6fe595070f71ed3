"""Ridge systems on a tall matrix whose columns differ widely in scale.

Its singular values are only as accurate as the largest allows, which loses the short columns. A QR
factorisation treats each column in its own units, and so does an SVD of the equilibrated columns.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import RESOLUTION, epsilon, precise
from jkm.base.tracing import only_by_rule
from jkm.linalg.direct import (
    cholesky_tangent,
    graded_svd,
    invert_lower,
    qr_triangle,
    right_singular,
)
from jkm.linalg.spectral import PSEUDO_INVERSE_ROOT, Spectrum


class Graded(NamedTuple):
    """A `covariance` `RᵀR`, its `triangle` R, and each column's length before it was centred.

    Derivatives flow through `covariance` alone.
    """

    covariance: Array
    triangle: Array
    sizes: Array

    @property
    def units(self) -> Array:
        """The columns' lengths, except that the rounding left of a constant stays small."""
        floor = epsilon(self.sizes.dtype) ** 0.5 * self.sizes
        lengths = jnp.hypot(jnp.linalg.norm(self.triangle, axis=0), floor)
        return jnp.where(lengths > 0, lengths, 1)

    @property
    def is_steep(self) -> Array:
        """Whether the columns' lengths differ by so much that they need units of their own."""
        eps, lengths = epsilon(self.sizes.dtype), jnp.linalg.norm(self.triangle, axis=0)
        varies = lengths > RESOLUTION * eps * self.sizes
        return (varies & (lengths < eps**0.25 * lengths.max())).any()

    def spectrum(self, units: Array) -> Spectrum:
        """Return the eigenpairs of the covariance of the columns in these units."""
        singular, axes = right_singular(self.triangle / units)
        noise = RESOLUTION * singular[0] + jnp.abs(axes) @ (self.sizes / units)
        values = jnp.where(singular <= epsilon(singular.dtype) * noise, 0, singular**2)
        return Spectrum(self.covariance / units / units[:, None], values, axes.T)

    def plain_spectrum(self) -> Spectrum:
        """Return the eigenpairs of the covariance itself, with the rank of the equilibrated one.

        With the columns in order of length, the SVD keeps the short ones.
        """
        units, rank = self.units, jnp.count_nonzero(self.spectrum(self.units).values)
        order = jnp.argsort(-units)
        upper = qr_triangle(self.triangle[:, order])
        noise = RESOLUTION * epsilon(units.dtype) * units[order]
        vectors, singular, _ = graded_svd(jnp.where(jnp.abs(upper) <= noise, 0, upper).T)
        values = jnp.where(jnp.arange(len(units)) < rank, singular**2, 0)
        return Spectrum(self.covariance, values, vectors[jnp.argsort(order)])

    def pseudo_whitener(self) -> Array:
        """Return W, for which `WWᵀ` is the pseudo-inverse, in the columns' own units if steep."""
        units = jnp.where(self.is_steep, self.units, self.units.max())
        eye = jnp.eye(len(units), dtype=units.dtype)
        return self.spectrum(units).apply(PSEUDO_INVERSE_ROOT, eye) / units[:, None]

    def whitener(self, shift: Array) -> Array:
        """Return W with `WWᵀ = (covariance + shift·I)⁻¹`."""
        eye = jnp.eye(len(self.sizes), dtype=self.sizes.dtype)
        upper = qr_triangle(jnp.vstack([self.triangle, jnp.sqrt(lax.stop_gradient(shift)) * eye]))
        return invert_lower(_factor(self.covariance + shift * eye, upper.T)).T

    def shifts(self) -> tuple[Array, Array]:
        """Return the shift that dependent columns need, and one too small to change the others."""
        eps, units = epsilon(self.sizes.dtype), self.units
        _, values, vectors = self.spectrum(units)
        needed = (
            RESOLUTION * eps * jnp.square(units * (self.sizes > 0)) @ (vectors**2 @ (values == 0))
        )
        traces = jnp.where(values == 0, 0, 1 / values) * jnp.square(vectors / units[:, None])
        return needed, jnp.where(values.any(), eps**0.5 / traces.sum(), 0)


@only_by_rule
def _factor(matrix: Array, lower: Array) -> Array:
    """Give a factor of `matrix` that was computed without it the derivative of Cholesky's."""
    return lower


@_factor.defjvp
@precise
def _factor_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    lower = _factor(*primals)
    return lower, cholesky_tangent(lower, tangents[0])
