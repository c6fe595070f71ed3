"""What the methods that reduce x to a linear subspace share."""

import dataclasses
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import as_count, per_variable
from jkm.base.encoding import read_like, read_numbers
from jkm.base.precision import compiled
from jkm.base.records import static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import Status, all_finite, deliver, first, unless
from jkm.base.tables import Data, Schema, read_table, require_rows
from jkm.base.tracing import safe_divide
from jkm.kernels.bandwidth import standardize
from jkm.kernels.base import Kernel
from jkm.kernels.custom import as_kernel
from jkm.kernels.outliers import is_tidy, without_outliers
from jkm.kernels.samples import Kernels, Variable, read_variables
from jkm.linalg.direct import orthonormalize
from jkm.methods.results import Result, orientation
from jkm.methods.targets import from_zero


class LinearMap(Result):
    """A result that acts on the columns of x less their `mean`.

    If some have an origin, `mean` is too coarse for that, and `shifted_mean` is measured from it.
    """

    mean: Array
    shifted_mean: Array | None = dataclasses.field(default=None, kw_only=True)
    schema: Schema | None = static(default=None, kw_only=True)

    def with_schema(self, schema: Schema) -> Self:
        """Return the result for the columns as they were given, and not as they were encoded."""
        shifted = self.mean if schema.origins else None
        return self.replace(schema=schema, mean=from_zero(self.mean, schema), shifted_mean=shifted)

    def _times(self, x: Data, matrix: Array) -> Array:
        assert self.schema is not None
        mean = self.mean if self.shifted_mean is None else self.shifted_mean
        return deliver(*project(read_like("x", x, self.schema, mean.dtype), mean, matrix))


class Subspace(LinearMap):
    """A linear map of x to fewer dimensions.

    It is fitted with each outlying cell of x, such as a -999, replaced by its column's mean.

    Attributes:
        mean: The training mean of x.
        projection: The (d, dim) matrix that acts on the centred columns in their own units.
        basis: An orthonormal basis of the span of `projection`.
        kernel: The resolved kernels of x and y.
        reg: The ε that was given or defaulted.
    """

    projection: Array
    basis: Array
    kernel: tuple[Kernel, Kernel]
    reg: Array

    @on_any_mesh
    def transform(self, x: Data) -> Array:
        """Return `(x - mean) @ projection`, of shape (m, dim)."""
        return self._times(x, self.projection)


@compiled
def project(x: Array, mean: Array | float, projection: Array) -> tuple[Array, Array]:
    """Return `(x - mean) @ projection`, which is NaN in bad rows, and a status."""
    rows = jnp.where(jnp.isfinite(x).all(axis=1, keepdims=True), 1, jnp.nan).astype(x.dtype)
    return rows * ((x - mean) @ projection), unless(all_finite(x), Status.NONFINITE_X)


class Columns(NamedTuple):
    """The centred columns `z = (x - mean)·inverse` that a search works on."""

    z: Array
    mean: Array
    inverse: Array
    status: Array

    def frame(self, axes: Array) -> tuple[Array, Array, Array]:
        """Return the mean, projection and basis for axes in z, with the library's signs."""
        axes = axes * orientation(self.z @ axes, self.z)
        projection = self.inverse[:, None] * axes
        return self.mean, projection, orthonormalize(projection)


@compiled
def columns_of(x: Array, *, standardized: bool) -> Columns:
    """Centre the columns, and scale them to unit variance if asked."""
    z, mean, deviation = standardize(x)
    status = unless(all_finite(x), Status.NONFINITE_X)
    if standardized:
        # The derivative of a plain reciprocal holds its square, which may be out of range.
        fixed = lax.stop_gradient(safe_divide(1.0, deviation))
        return Columns(z, mean, safe_divide(fixed, deviation * fixed), status)
    return Columns(z * deviation, mean, jnp.ones_like(mean), status)


def read_reduction(
    x: Data, y: Data, dim: int, kernel: Kernels, default: tuple[Kernel, Kernel], standardized: bool
) -> tuple[Columns, Schema, Kernel, Variable, int]:
    """Return the columns of x, their schema and unbound kernel, the variable y, and `dim`."""
    kernels = [as_kernel(k) for k in per_variable("kernel", kernel, 2, default)]
    points, table = read_numbers("x", x, any_origin=True)
    (response,) = read_variables({"y": y}, kernels[1], dtypes=[points.dtype])
    require_rows([table, read_table("y", response.sample.points)], 2)
    points, standardized = points.astype(response.sample.dtype), bool(standardized)
    # No projection keeps an outlier near the other rows, so it would only roughen the search.
    bulk = points if is_tidy(points) else without_outliers(points, per_column=standardized)
    columns = columns_of(bulk, standardized=standardized)
    columns = columns._replace(status=first(columns.status, response.sample.status))
    return columns, table.schema, kernels[0], response, as_count("dim", dim, points.shape[1])
