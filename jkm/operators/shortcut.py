"""Exact evaluation of a long expansion through a low-rank factor's few landmarks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon
from jkm.kernels.base import Kernel
from jkm.linalg.cholesky import NOISE
from jkm.linalg.tiles import map_rows, rows_per_tile

# Rows that the landmarks do not cover are evaluated in full, this many at a time.
UNCOVERED_ROWS = 64


class Shortcut(NamedTuple):
    """`f(x) ≈ φ(x) @ weights` with `φ(x) = k(x, points) @ whitener`.

    A new row's kernel values differ from the factor's by at most `√(residual(x) · Tr E)`, with E
    the factor's error on the sample. That is within the tolerance if `residual(x) ≤ reach`.
    """

    points: Array
    whitener: Array
    weights: Array
    reach: Array

    def evaluate(self, kernel: Kernel, x: Array, in_full: Callable[[Array], Array]) -> Array:
        """Return f at the rows of x, calling `in_full` for those beyond the landmarks' reach."""
        dtype = self.weights.dtype

        def approximate(rows: Array) -> tuple[Array, Array]:
            features = kernel.block(rows, self.points).astype(dtype) @ self.whitener
            own = kernel.diagonal(rows).astype(dtype)
            residual = own * (1 + NOISE * epsilon(dtype)) - jnp.square(features).sum(axis=1)
            return features @ self.weights, ~(residual <= self.reach)

        values, uncovered = map_rows(approximate, x, rows_per_tile(4 * len(self.points)))
        size = min(UNCOVERED_ROWS, len(x))
        (rows,) = jnp.nonzero(uncovered, size=size * math.ceil(len(x) / size), fill_value=len(x))

        def correct(i: Array, values: Array) -> Array:
            some = lax.dynamic_slice_in_dim(rows, i * size, size)
            return values.at[some].set(in_full(x.at[some].get(mode="clip")), mode="drop")

        return lax.fori_loop(0, -(-uncovered.sum() // size), correct, values)
