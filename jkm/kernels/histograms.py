"""Kernels on fingerprints and histograms."""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jkm.base.arguments import Numeric
from jkm.base.status import JKMError, Status, first, unless
from jkm.base.tables import Schema
from jkm.kernels.base import Kernel
from jkm.kernels.distances import column_sum
from jkm.kernels.dot import NumericKernel, as_float


def _ratio(numerator: Array, denominator: Array, empty: float) -> Array:
    """Divide, with a constant where the derivative's squared denominator would underflow."""
    zero = denominator <= 2 * float(jnp.finfo(denominator.dtype).tiny) ** 0.5
    return jnp.where(zero, empty, numerator / jnp.where(zero, 1, denominator))


class Tanimoto(NumericKernel):
    """`xᵀy / (‖x‖² + ‖y‖² - xᵀy)`, which for rows of bits is the Jaccard index.

    An all-zero row gives 0 with any other row, and 1, with a zero gradient, with another such row.

    >>> print(jkm.gram(jkm.Tanimoto(), [[1, 1, 0], [0, 0, 0]], [[1, 0, 0], [0, 0, 0]]))
    [[0.5 0. ]
     [0.  1. ]]
    """

    def block(self, x: Array, y: Array) -> Array:
        x, y = as_float(x), as_float(y)
        shared = x @ y.T
        return _ratio(shared, (x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1) - shared, 1.0)


class _HistogramKernel(NumericKernel):
    """A kernel that is positive semidefinite only on rows without negative entries."""

    def _checked(self, x: Array) -> Array:
        """Make negative entries NaN, which is how a fitted model notices them in new rows."""
        x = as_float(x)
        return x * jnp.where(x < 0, jnp.nan, 1).astype(x.dtype)

    def _status(self, x: Array) -> Array:
        return unless(~(x < 0).any(), Status.NEGATIVE_HISTOGRAM)

    def _stray_nan(self) -> Status:
        return Status.NEGATIVE_HISTOGRAM


class Intersection(_HistogramKernel):
    """`Σₖ min(xₖ, yₖ)` for non-negative rows.

    An all-zero row gives 0 with every row. Equal entries each get half of the derivative.

    >>> print(jkm.gram(jkm.Intersection(), [[3, 1, 0]], [[2, 2, 2]]))
    [[3.]]
    """

    def block(self, x: Array, y: Array) -> Array:
        return column_sum(jnp.minimum, self._checked(x), self._checked(y))

    def diagonal(self, x: Array) -> Array:
        return self._checked(x).sum(axis=1)


def _chi_squared(a: Array, b: Array) -> Array:
    return (a - b) * _ratio(a - b, a + b, 0.0)


class ChiSquared(_HistogramKernel):
    """`exp(-χ² / (scale·bandwidth))` with `χ² = Σₖ (xₖ - yₖ)² / (xₖ + yₖ)`, for non-negative rows.

    A bin that is empty in both rows adds nothing to the value or the gradient, so two all-zero rows
    give 1. `bandwidth=None` resolves to twice the mean χ² between a row and the mean row, which
    is about the χ² between two rows. scikit-learn's `gamma` is `1 / bandwidth`.

    >>> print(jkm.gram(jkm.ChiSquared(1.0), [[3, 0]], [[1, 0]]).round(4))
    [[0.3679]]
    """

    bandwidth: Numeric = None
    scale: Numeric = 1.0

    def block(self, x: Array, y: Array) -> Array:
        if self.bandwidth is None:
            raise JKMError(
                "`bandwidth` is unresolved. Pass one, or call `kernel.resolve(x)` first."
            )
        distances = column_sum(_chi_squared, self._checked(x), self._checked(y))
        return jnp.exp(-distances / (self.scale * self.bandwidth))

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        if self.bandwidth is not None:
            return super()._bind(schema, dtype)
        return self.replace(bandwidth=1.0)._bind(schema, dtype).replace(bandwidth=None)

    def _resolve(self, x: Array, tidy: bool) -> Kernel:
        if self.bandwidth is not None:
            return self
        x = x.astype(self.scale.dtype)
        # Subtracting a row first makes the distance between equal rows exactly zero.
        spread = 2 * _chi_squared(x, x[0] + (x - x[0]).mean(axis=0)).sum(axis=1).mean()
        return self.replace(bandwidth=jnp.where(spread == 0, 1, spread))

    def _status(self, x: Array) -> Array:
        width = self.scale * self.bandwidth
        valid = (self.scale > 0) & (width > 0) & jnp.isfinite(width + 1 / width)
        return first(super()._status(x), unless(valid, Status.BAD_KERNEL))
