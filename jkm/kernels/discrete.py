"""Kernels on labels and on row indices."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jkm.base.arguments import Numeric, as_numbers
from jkm.base.precision import common_dtype
from jkm.base.status import JKMError, Status, all_finite, first, unless
from jkm.base.tables import Schema
from jkm.kernels.base import BlockKernel, Kernel
from jkm.kernels.distances import column_sum
from jkm.linalg.definite import is_semidefinite


def _mismatches(x: Array, y: Array) -> Array:
    return column_sum(lambda a, b: (a != b).astype(jnp.int32), x, y)


class _LabelKernel(BlockKernel):
    def _exact_columns(self, schema: Schema) -> set[int]:
        return set(range(schema.width))

    def _scales(self, width: int) -> np.ndarray:
        return np.full(width, np.inf)


class Delta(_LabelKernel):
    """1 for equal rows and 0 otherwise: the kernel of labels."""

    def block(self, x: Array, y: Array) -> Array:
        return (_mismatches(x, y) == 0).astype(common_dtype([x.dtype]))


class Hamming(_LabelKernel):
    """`exp(-m / bandwidth)` for rows of labels that differ in m columns."""

    bandwidth: Numeric = 1.0

    def block(self, x: Array, y: Array) -> Array:
        return jnp.exp(-_mismatches(x, y) / self.bandwidth)

    def _status(self, x: Array) -> Array:
        return unless(all_finite(self) & (self.bandwidth > 0), Status.BAD_KERNEL)


class Precomputed(_LabelKernel):
    """`matrix[i, j]`. The data are row indices, so include future rows in the matrix.

    >>> kernel = jkm.Precomputed([[2.0, 1.0, 0.0], [1.0, 2.0, 1.0], [0.0, 1.0, 2.0]])
    >>> print(jkm.gram(kernel, [0, 1], [2]))
    [[0.]
     [1.]]
    """

    matrix: Numeric

    def block(self, x: Array, y: Array) -> Array:
        return self.matrix.at[self._rows(x)[:, None], self._rows(y)].get(mode="fill")

    def _rows(self, x: Array) -> Array:
        """Return the indices, with those that are invalid sent past the end, where K is NaN."""
        rows = x[:, 0].astype(jnp.int32)
        return jnp.where((rows == x[:, 0]) & (rows >= 0), rows, len(self.matrix))

    def _dtypes(self) -> list[DTypeLike]:
        return [getattr(self.matrix, "dtype", float)]

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        matrix = as_numbers("matrix", self.matrix, dtype, (2,))
        if matrix.shape[0] != matrix.shape[1]:
            raise JKMError(f"`matrix` has shape {matrix.shape}. Pass a square Gram matrix.")
        if schema.width != 1 or schema.labels:
            raise JKMError(Status.BAD_INDEX.message)
        return Precomputed(jnp.asarray(matrix))

    def _scales(self, width: int) -> np.ndarray:
        return np.full(width, np.nan)

    def _status(self, x: Array) -> Array:
        matrix = lax.stop_gradient(self.matrix)
        valid = is_semidefinite(matrix)
        return first(
            unless(all_finite(matrix), Status.BAD_KERNEL),
            unless((self._rows(x) < len(matrix)).all(), Status.BAD_INDEX),
            unless(valid, Status.INDEFINITE),
        )
