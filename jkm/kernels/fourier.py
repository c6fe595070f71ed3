"""The complex kernel of one frequency."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.arguments import Numeric, as_numbers
from jkm.base.status import JKMError, Status, all_finite, unless
from jkm.base.tables import Schema
from jkm.base.tracing import is_traced
from jkm.kernels.base import Kernel
from jkm.kernels.distances import column_sum
from jkm.kernels.dot import NumericKernel, as_float


class Fourier(NumericKernel):
    """`exp(i ωᵀ(x - y))`, where the `frequency` ω is a scalar or has one value a column.

    By Bochner's theorem every continuous, shift-invariant kernel is a mixture of these. It is
    complex and Hermitian: `gram` takes it, and the methods refuse it.

    >>> print(jkm.gram(jkm.Fourier(np.pi / 3), [1.0], [0.0]))
    [[0.5+0.866j]]
    """

    frequency: Numeric = 1.0

    def block(self, x: Array, y: Array) -> Array:
        phase = column_sum(lambda a, b, w: (a - b) * w, as_float(x), as_float(y), self.frequency)
        return jnp.exp(1j * phase)

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        self._refuse_labels(schema)
        frequency = as_numbers("frequency", self.frequency, dtype, (0, 1))
        if frequency.shape not in ((), (schema.width,)):
            raise JKMError(
                f"`frequency` has {len(frequency)} values for {schema.width} columns. "
                "Pass a scalar, or one value for each column."
            )
        return Fourier(frequency)

    def _scales(self, width: int) -> np.ndarray:
        if is_traced(self):
            return np.full(width, np.inf)
        with np.errstate(divide="ignore"):
            return np.full(width, 1 / np.abs(np.asarray(self.frequency, float)))

    def _status(self, x: Array) -> Array:
        return unless(all_finite(self), Status.BAD_KERNEL)
