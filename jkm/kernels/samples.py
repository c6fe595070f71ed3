"""Data together with their resolved kernel: the one way in for every method."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.arguments import per_variable
from jkm.base.matching import read_conformed
from jkm.base.precision import common_dtype, compiled
from jkm.base.records import Record
from jkm.base.sharding import replicated
from jkm.base.status import JKMError, Status, all_finite, first, unless
from jkm.base.tables import Data, Schema, pool, require_rows
from jkm.kernels.anchored import Anchored, may_be_flat, relative_spread
from jkm.kernels.base import Kernel, bind, inspect_table, is_tidy_for
from jkm.kernels.custom import KernelLike, as_kernel
from jkm.kernels.radial import Gaussian

Kernels = KernelLike | tuple[KernelLike | None, ...] | None


class Sample(Record):
    """Points and their resolved kernel. `features` are present if there are fewer than rows.

    `variation` is about the share of the diagonal that centring leaves, or None if that is sure to
    be large or there are features. With an `anchored` kernel, `block` and `diagonal` serve centred
    methods only.
    """

    kernel: Kernel
    points: Array
    diagonal: Array
    features: Array | None
    status: Array
    variation: Array | None = None
    anchored: Anchored | None = None

    @property
    def effective_kernel(self) -> Kernel:
        """The kernel whose values `block` and `diagonal` give."""
        return self.kernel if self.anchored is None else self.anchored

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.points)

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the kernel's values."""
        return self.diagonal.dtype

    def block(self, x: Array, y: Array) -> Array:
        """Return the kernel's values between two sets of points, in the sample's dtype."""
        return self.effective_kernel.block(x, y).astype(self.dtype)

    def without_features(self) -> Sample:
        """Return the sample for a method that will use the kernel's values alone."""
        if self.features is None:
            return self
        variation = relative_spread(self.kernel, self.points, self.diagonal)
        return self.replace(features=None, variation=variation)

    def take(self, rows: Array | slice) -> Sample:
        """Return the sample of some rows, of which every device has all."""
        points, diagonal = replicated((self.points[rows], self.diagonal[rows]))
        return self.replace(points=points, diagonal=diagonal, features=None)


class Variable(NamedTuple):
    """A sample and the schema of its table, kept apart so that names cause no compilation."""

    sample: Sample
    schema: Schema


def nonfinite(name: str) -> Status:
    """Return the status that blames the argument of this name."""
    return {"x": Status.NONFINITE_X, "y": Status.NONFINITE_Y}.get(name, Status.NONFINITE_Z)


def make_sample(kernel: Kernel, points: Array, blame: Any, *, dtype: DTypeLike) -> Sample:
    """Resolve and check a bound kernel on its points."""
    tidy, doubtful = is_tidy_for(kernel, points), may_be_flat(kernel)
    return _sample(kernel, points, blame, dtype=dtype, tidy=tidy, doubtful=doubtful)


@compiled
def _sample(
    kernel: Kernel, points: Array, blame: Any, *, dtype: DTypeLike, tidy: bool, doubtful: bool
) -> Sample:
    kernel = kernel._resolve(points, tidy)
    diagonal = kernel.diagonal(points)
    if jnp.iscomplexobj(diagonal):
        raise JKMError("`kernel` is complex, and the methods are real. Use a real kernel.")
    features = kernel.features(points)
    few = features is not None and features.shape[1] < len(points)
    status = first(
        unless(all_finite(points), blame),
        kernel._status(points),
        unless(all_finite(diagonal.sum()), Status.OVERFLOW),
    )
    features = features.astype(dtype) if few and features is not None else None
    diagonal = diagonal.astype(dtype)
    variation = relative_spread(kernel, points, diagonal) if doubtful and not few else None
    return Sample(kernel, points, diagonal, features, status, variation)


def variable_of(kernel: Kernel, points: Array, dtype: DTypeLike | None = None) -> Variable:
    """Return the variable of converted points, under a kernel that is bound to their width."""
    dtype = points.dtype if dtype is None else dtype
    sample = make_sample(kernel, points, np.int32(Status.NONFINITE_X), dtype=dtype)
    return Variable(sample, Schema(points.shape[1]))


def name_views(views: Sequence[Data]) -> dict[str, Data]:
    """Give each view the name that an error calls it by."""
    names = ["x", "y", *(f"views[{i}]" for i in range(len(views) - 2))]
    return dict(zip(names, views, strict=False))


def read_variables(
    data: dict[str, Data],
    kernel: Kernels,
    *,
    default: Kernel | tuple[Kernel, ...] = Gaussian(),
    dtypes: Sequence[DTypeLike] = (),
    least_rows: int = 2,
    centered: bool = False,
) -> list[Variable]:
    """Read variables that are observed together, keyed by their arguments' names.

    All get one dtype, which is at least as wide as `dtypes`. `centered` is as in `bind`.
    """
    kernels = [as_kernel(k) for k in per_variable("kernel", kernel, len(data), default)]
    tables = [each._read(*item) for each, item in zip(kernels, data.items(), strict=True)]
    require_rows(tables, least_rows)
    inspected = list(map(inspect_table, kernels, tables, strict=True))
    own = (dtype for each in kernels for dtype in each._dtypes())
    dtype = common_dtype([*dtypes, *own, *(natural for _, natural in inspected)])
    variables = []
    for each, (table, natural) in zip(kernels, inspected, strict=True):
        bound, points, schema = bind(each, table, natural, dtype, centered)
        sample = make_sample(bound, points, np.int32(nonfinite(table.name)), dtype=dtype)
        variables.append(Variable(sample, schema))
    return variables


def read_pooled(
    data: dict[str, Data], kernel: KernelLike | None, least_rows: int, centered: bool = False
) -> tuple[Kernel, Array, Schema, DTypeLike, int]:
    """Stack samples of one variable. Return what `bind` does, the dtype and the first's size."""
    kernel = as_kernel(Gaussian() if kernel is None else kernel)
    (name, values), *others = data.items()
    tables = [kernel._read(name, values)]
    tables += [read_conformed(*item, tables[0].schema, kernel._read) for item in others]
    require_rows(tables, least_rows, paired=False)
    table, natural = inspect_table(kernel, functools.reduce(pool, tables))
    dtype = common_dtype([natural, *kernel._dtypes()])
    return *bind(kernel, table, natural, dtype, centered), dtype, len(tables[0].numbers)


def read_two_samples(
    x: Data, y: Data, kernel: KernelLike | None, least_rows: int, centered: bool = False
) -> tuple[Variable, int]:
    """Read two samples as one variable, and return it with the number of rows that are x."""
    bound, points, schema, dtype, size = read_pooled({"x": x, "y": y}, kernel, least_rows, centered)
    return Variable(make_sample(bound, points, _blame(points, size), dtype=dtype), schema), size


@compiled
def _blame(points: Array, size: int) -> Array:
    first_bad = jnp.isfinite(points).all(axis=1).argmin()
    return jnp.where(first_bad < size, Status.NONFINITE_X, Status.NONFINITE_Y).astype(jnp.int32)
