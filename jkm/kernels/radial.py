"""Kernels that decay with distance, on the scale of a bandwidth."""

import dataclasses
import functools
import math
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jkm.base.arguments import Numeric, as_numbers
from jkm.base.precision import epsilon
from jkm.base.records import static
from jkm.base.status import JKMError, Status, unless
from jkm.base.tables import Schema
from jkm.base.tracing import is_traced, safe_sqrt
from jkm.kernels.bandwidth import IGNORED, default_bandwidth
from jkm.kernels.base import BlockKernel, Kernel
from jkm.kernels.discrete import Delta, Hamming
from jkm.kernels.distances import column_sum, of_squared_distances, summed_squares
from jkm.kernels.outliers import without_outliers
from jkm.kernels.parts import Parts

# Bandwidths beyond this factor from 1 are computed with in other units.
EXTREME = 2.0**16


class Radial(BlockKernel):
    """A kernel with k(x, x) = 1 and the length scale `σ = scale·bandwidth`."""

    bandwidth: Numeric = None
    scale: Numeric = dataclasses.field(default=1.0, kw_only=True)
    per_column: bool = static(default=True, kw_only=True)

    def diagonal(self, x: Array) -> Array:
        return jnp.ones(len(x), jnp.result_type(self.scale))

    def block(self, x: Array, y: Array) -> Array:
        return self._values(x, y, None)

    def _values(self, x: Array, y: Array, lowered: Array | bool | None) -> Array:
        """Return the block, and where `lowered` holds, the block minus 1 without cancellation."""
        raise NotImplementedError

    def _has_cusp(self) -> bool:
        """Say whether the kernel falls from 1 in proportion to the distance, and not its square."""
        return False

    def _squared_gaps(self, x: Array) -> Array:
        """Return about each row's squared distance from the first in feature space."""
        inverse = jnp.where(self.bandwidth == IGNORED, 0, 1 / (self.bandwidth * self.scale))
        squares = jnp.square((x - x[0]) * inverse).sum(axis=1)
        return jnp.minimum(jnp.sqrt(squares) if self._has_cusp() else squares, 1)

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        # What varies in an ignored column is rounding, which would now come to light.
        x, y, anchor = (jnp.where(self.bandwidth == IGNORED, 0, a) for a in (x, y, anchor[None]))
        left, right = self._values(x, anchor, True), self._values(anchor, y, True)
        return Parts(1.0, left, right, self._values(x, y, True) - left - right)

    def _scaled(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """Return both sets of points and `1/σ`, in one dtype."""
        if self.bandwidth is None:
            raise JKMError(
                "`bandwidth` is unresolved. Pass one, or call `kernel.resolve(x)` first."
            )
        width = jnp.asarray(self.bandwidth) * self.scale
        unit = _unit_of(width)
        return x.astype(unit.dtype) * unit, y.astype(unit.dtype) * unit, 1 / (width * unit)

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        if schema.labels:
            numeric = sorted(set(range(schema.width)) - set(schema.labels))
            if not numeric:
                return Delta()
            # A differing label weighs about as much as a typical difference in a number.
            labels = Hamming(float(schema.width)).on(schema.labels)
            return (self.on(numeric) * labels)._bind(schema, dtype)
        bandwidth = self.bandwidth
        if bandwidth is not None:
            bandwidth = as_numbers("bandwidth", bandwidth, dtype, (0, 1))
            if bandwidth.shape not in ((), (schema.width,)):
                raise JKMError(
                    f"`bandwidth` has {len(bandwidth)} values for {schema.width} numeric columns. "
                    "Pass a scalar, or one value for each column."
                )
        return self.replace(bandwidth=bandwidth, scale=as_numbers("scale", self.scale, dtype))

    def _scales(self, width: int) -> np.ndarray:
        if self.bandwidth is None or is_traced(self):
            return np.full(width, np.inf)
        return np.full(width, np.asarray(self.bandwidth, float) * float(self.scale))

    def _resolve(self, x: Array, tidy: bool) -> Kernel:
        if self.bandwidth is not None:
            return self
        x = x.astype(jnp.result_type(self.scale))
        x = x if tidy else without_outliers(x, per_column=self.per_column)
        return self.replace(bandwidth=default_bandwidth(x, self.per_column))

    def _status(self, x: Array) -> Array:
        width = self.bandwidth * self.scale
        tiny = jnp.finfo(width.dtype).tiny
        valid = (self.scale > 0) & (width >= tiny) & (width < 1 / tiny)
        return unless(valid.all(), Status.BAD_KERNEL)


def _unit_of(width: Array) -> Array:
    """Return the power of two that brings an extreme width near 1, and 1 for any other.

    The derivatives of `1/σ` hold its powers, which would leave the dtype's range.
    """
    width = lax.stop_gradient(width).astype(jnp.result_type(width, float))
    info = jnp.finfo(width.dtype)
    bits = lax.bitcast_convert_type(width, np.dtype(f"int{info.bits}"))
    power = lax.bitcast_convert_type(bits >> info.nmant << info.nmant, width.dtype)
    return jnp.where((power < 1 / EXTREME) | (power > EXTREME), 1 / power, 1)


def _capped(squares: Array) -> Array:
    """Stop where every kernel has underflowed, before a polynomial or a tangent can overflow."""
    return jnp.where(squares > 1e6, 1e6, squares)


def _decay(exponent: Array, lowered: Array | bool | None) -> Array:
    """Return `exp(-exponent)`, minus 1 if `lowered`."""
    return _lower(jnp.exp(-exponent), lowered, [1.0], exponent, reach=1 / 32)


def _lower(
    values: Array, lowered: Array | bool | None, polynomial: list[float], r: Array, reach: float
) -> Array:
    """Take 1 from `values = polynomial(r)·exp(-r)` if `lowered`, by a series for r below `reach`.

    That is far faster than `expm1`. The derivatives stay those of `values`, which do not cancel.
    """
    if lowered is None:
        return values
    fixed, r = lax.stop_gradient((values, r))
    degree = next(k for k in range(1, 30) if reach**k / math.factorial(k) < epsilon(r.dtype))
    taylor = np.convolve(polynomial, [(-1) ** k / math.factorial(k) for k in range(degree + 1)])
    series = functools.reduce(lambda total, c: (total + c) * r, taylor[degree:0:-1].tolist(), 0)
    return jnp.where(lowered & (r < reach), series, fixed - lowered) + (values - fixed)


class Gaussian(Radial):
    """`exp(-‖x - y‖² / (2σ²))` with `σ = scale·bandwidth`.

    Args:
        bandwidth: A scalar, or one value a column. `None` resolves at fit time to each column's
            standard deviation times the median distance between distinct standardised rows.
            Outliers count for neither.
        scale: Multiplies the bandwidth. Sweep this to keep the default's units.
        per_column: Whether the default standardises. Turn it off for pixels and activations.

    >>> print(jkm.gram(jkm.Gaussian(1.0), [0.0], [1.0]).round(4))
    [[0.6065]]
    """

    scale: Numeric = 1.0
    per_column: bool = static(default=True)

    def _values(self, x: Array, y: Array, lowered: Array | bool | None) -> Array:
        return of_squared_distances(
            *self._scaled(x, y), lambda s: _decay(0.5 * _capped(s), lowered)
        )


class Laplacian(Radial):
    """`exp(-‖x - y‖₁ / σ)`. The arguments are those of `Gaussian`."""

    scale: Numeric = 1.0
    per_column: bool = static(default=True)

    def _values(self, x: Array, y: Array, lowered: Array | bool | None) -> Array:
        return _decay(column_sum(lambda a, b, s: _abs(a - b) * s, *self._scaled(x, y)), lowered)

    def _has_cusp(self) -> bool:
        return True


@jax.custom_jvp
def _abs(value: Array) -> Array:
    """Unlike `abs`, this has a zero slope at zero, as a central difference does."""
    return jnp.abs(value)


_abs.defjvps(lambda tangent, _, value: tangent * jnp.sign(value))


class Matern(Radial):
    """The Matérn kernel of the Euclidean distance `r = ‖x - y‖ / σ`.

    `nu` is 0.5, 1.5, 2.5 or a later half-integer. The default, 2.5, is
    `(1 + √5·r + 5r²/3)·exp(-√5·r)`. The other arguments are those of `Gaussian`.
    """

    nu: float = static(default=2.5)

    def _values(self, x: Array, y: Array, lowered: Array | bool | None) -> Array:
        if self._has_cusp():  # It would magnify the rounding of an expanded square.
            return self._profile(summed_squares(*self._scaled(x, y)), lowered)
        return of_squared_distances(*self._scaled(x, y), lambda s: self._profile(s, lowered))

    def _has_cusp(self) -> bool:
        return self.nu == 0.5

    def _profile(self, squares: Array, lowered: Array | bool | None) -> Array:
        p, eps = int(self.nu), epsilon(squares.dtype)
        coefficients = [math.comb(p, i) * 2**i / math.perm(2 * p, i) for i in range(p + 1)]
        # Near zero the root has no derivative, so the Taylor series stands in.
        near = squares <= (eps if p else 0)
        series = 1 - squares * (self.nu / (2 * self.nu - 2) if p else 0)
        r = jnp.sqrt(2 * self.nu * jnp.where(near, 1, _capped(squares)))
        polynomial = sum(c * r**i for i, c in reversed(list(enumerate(coefficients))))
        values = jnp.where(near, series, polynomial * jnp.exp(-r))
        return _lower(values, lowered, coefficients, safe_sqrt(2 * self.nu * squares), reach=1 / 2)

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        if not isinstance(self.nu, numbers.Real) or self.nu not in np.arange(0.5, 10):
            raise JKMError(
                f"`nu` is {self.nu!r}. Pass a half-integer from 0.5 to 9.5, or use `Gaussian`, "
                "which is the limit of large `nu`."
            )
        return super()._bind(schema, dtype)
