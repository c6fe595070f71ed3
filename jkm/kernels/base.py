"""What a kernel is, and how kernels combine."""

import dataclasses
import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jkm.base.arguments import Numeric, as_numbers
from jkm.base.cells import Place
from jkm.base.culprits import naming_culprits
from jkm.base.encoding import encode, encode_faithfully, keep_exact, loss_error, natural_dtype
from jkm.base.matching import read_pair
from jkm.base.precision import common_dtype, compiled, default_tol, epsilon
from jkm.base.records import Record, static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, all_finite, deliver, first, seal, unless
from jkm.base.tables import Data, Schema, Table, read_table, require_true_labels
from jkm.base.tracing import is_traced
from jkm.kernels.outliers import is_tidy
from jkm.kernels.parts import Parts
from jkm.linalg.definite import is_semidefinite
from jkm.structures.bags import Counter, read_bags

# Rows on which a user's kernel is checked for being positive semidefinite.
CHECKED_ROWS = 128


class Kernel(Record):
    """A positive semidefinite function of two points.

    To add one, subclass this, declare its parameters as fields and define `__call__`. The class
    becomes an immutable pytree, so its parameters can be traced, differentiated and tuned.

    >>> class Cauchy(jkm.Kernel):
    ...     width: float = 1.0
    ...     def __call__(self, x, y):
    ...         return 1 / (1 + jnp.sum((x - y) ** 2) / self.width**2)
    >>> print(jkm.gram(Cauchy(2.0), [0.0, 2.0]))
    [[1.  0.5]
     [0.5 1. ]]
    """

    __array_ufunc__ = None  # So that `numpy_scalar * kernel` reaches `__rmul__`.

    def __call__(self, x: Array, y: Array) -> Array:
        """Return k(x, y) for two points of shape (d,)."""
        raise NotImplementedError(f"{type(self).__name__} must define `__call__(self, x, y)`.")

    def block(self, x: Array, y: Array) -> Array:
        """Return the (n, m) matrix of values between the rows of two arrays, without checks."""
        return jax.vmap(jax.vmap(self, (None, 0)), (0, None))(x, y).reshape(len(x), len(y))

    def diagonal(self, x: Array) -> Array:
        """Return k(xᵢ, xᵢ) for each row."""
        return jax.vmap(lambda row: self.block(row[None], row[None])[0, 0])(x)

    def features(self, x: Array) -> Array | None:
        """Return an (n, p) matrix Φ with `K = ΦΦᵀ`, if the kernel has finitely many features."""
        return None

    @on_any_mesh
    def resolve(self, x: Data) -> Kernel:
        """Return this kernel with its default bandwidths computed from `x`."""
        table, natural = inspect_table(self, self._read("x", x))
        dtype = common_dtype([natural, *self._dtypes()])
        kernel, points, _ = bind(self, table, natural, dtype)
        return deliver(*_resolve(kernel, points, tidy=is_tidy_for(kernel, points)))

    def on(self, columns: Hashable | Iterable[Hashable] | slice) -> Kernel:
        """Restrict the kernel to some columns, given by position or by name."""
        if isinstance(columns, slice):
            return Restricted(self, Span((columns.start, columns.stop, columns.step)))
        if isinstance(columns, str | numbers.Integral):
            return Restricted(self, (columns,))
        listed = columns.tolist() if hasattr(columns, "tolist") else columns
        return Restricted(self, tuple(listed))  # type: ignore[arg-type]

    def __add__(self, other: Kernel | Numeric) -> Kernel:
        return Sum(self, other if isinstance(other, Kernel) else Constant(other))

    def __mul__(self, other: Kernel | Numeric) -> Kernel:
        return Product(self, other if isinstance(other, Kernel) else Constant(other))

    __radd__ = __add__
    __rmul__ = __mul__

    # The hooks below run in this order. Those up to `_is_linear` run on the host, at trace time.

    def _counters(self) -> tuple[Counter, ...]:
        """Return what the kernel counts in strings, trees or graphs. Others take a table."""
        return ()

    def _read(self, name: str, data: Data, wanted: Sequence[Hashable] | None = None) -> Table:
        """Read the data that the kernel is to see."""
        counters = self._counters()
        return read_bags(name, data, counters) if counters else read_table(name, data, wanted)

    def _exact_columns(self, schema: Schema) -> set[int]:
        """Return the columns that are read as labels or indices, and so must not be rounded."""
        return set()

    def _measured_columns(self, schema: Schema) -> set[int]:
        """Return the columns that are read as numbers, and so must not be replaced by codes."""
        return set(range(schema.width)) - self._exact_columns(schema)

    def _dtypes(self) -> list[DTypeLike]:
        """Return the dtypes of the data that the kernel itself holds."""
        return []

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        """Check the parameters' shapes against the columns, and convert them to `dtype`."""
        return jax.tree.map(lambda leaf: _as_leaf(leaf, dtype), self)

    def _scales(self, width: int) -> np.ndarray:
        """Return the distance over which a bound kernel changes in each column.

        It is infinite if the data decide it, and NaN if the kernel depends on the column's origin.
        """
        return np.full(width, np.nan)

    def _is_linear(self) -> bool:
        """Say whether centring the features takes off the columns' origins."""
        return False

    def _resolve(self, x: Array, tidy: bool) -> Kernel:
        """Fill in the defaults that are a function of the data. `tidy` ones have no outliers."""
        return self

    def _status(self, x: Array) -> Array:
        """Check the parameters' values. Nothing is known of a user's kernel, so try it."""
        rows = x[:: -(-len(x) // CHECKED_ROWS)]
        matrix = lax.stop_gradient(self.block(rows, rows)).real
        matrix = matrix.astype(common_dtype([matrix.dtype]))
        return first(
            unless(all_finite(self), Status.BAD_KERNEL),
            unless(all_finite(matrix), Status.OVERFLOW),
            unless(is_semidefinite(matrix), Status.INDEFINITE),
        )

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        """Split a block about a point. A kernel that cannot keeps the origin of its features."""
        return Parts(0.0, 0.0, 0.0, self.block(x, y))

    def _stray_nan(self) -> Status:
        """Return the failure to report if finite points give NaN."""
        return Status.BAD_INDEX if self._dtypes() else Status.OVERFLOW


def _as_leaf(leaf: Any, dtype: DTypeLike) -> Array:
    is_float = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
    return as_numbers("kernel", leaf, dtype, (jnp.ndim(leaf),)) if is_float else leaf


def inspect_table(kernel: Kernel, table: Table) -> tuple[Table, DTypeLike]:
    """Return the table with the labels that `kernel` sees in it, and the dtype that it asks for."""
    schema = table.schema
    measured = kernel._measured_columns(schema)
    exact = kernel._exact_columns(schema) - measured
    require_true_labels(table, measured)
    table = keep_exact(table, exact)
    return table, natural_dtype(table, len(exact | table.labels.keys()) == table.numbers.shape[1])


def bind(
    kernel: Kernel, table: Table, natural: DTypeLike, dtype: DTypeLike, centered: bool = False
) -> tuple[Kernel, Array, Schema]:
    """Convert a kernel and an inspected table to `dtype`. Labels and indices stay integers.

    `centered` says that the method sees only the centred Gram matrix.
    """
    schema = table.schema
    kernel = kernel._bind(schema, dtype)
    scales, centered = kernel._scales(schema.width), centered and kernel._is_linear()
    points, schema = encode_faithfully(
        table, schema, _point_dtype(natural, dtype), scales, centered
    )
    return kernel, points, schema


def require_true_origin(kernel: Kernel, schema: Schema) -> None:
    """Refuse the uncentred Gram matrix of points whose origin only centring would take off."""
    for position, _, _ in schema.origins:
        if np.isnan(kernel._scales(schema.width)[position]):
            raise loss_error(Place("x", schema.column(position)), np.float32)


def _point_dtype(natural: DTypeLike, dtype: DTypeLike) -> DTypeLike:
    return dtype if jnp.issubdtype(natural, jnp.floating) else natural


def is_tidy_for(kernel: Kernel, points: Array) -> bool:
    """Say whether the kernel is sure to have no default that outliers in the points could move."""
    parameters = jax.tree.leaves(kernel, is_leaf=lambda leaf: leaf is None)
    return all(parameter is not None for parameter in parameters) or is_tidy(points)


@compiled
def _between(kernel: Kernel, points: Array) -> tuple[Array, Array, Array]:
    """Return k of two rows, its status, and whether it survives one rounding of the second."""
    x, y = points[:1], points[1:]
    value, steady = kernel.block(x, y)[0, 0], jnp.asarray(False)
    if jnp.issubdtype(y.dtype, jnp.floating):
        nudged = kernel.block(x, y * (1 + epsilon(y.dtype)))[0, 0]
        steady = jnp.abs(nudged - value) <= default_tol(y.dtype) * kernel.diagonal(x)[0].real
    status = first(
        unless(all_finite(x), Status.NONFINITE_X),
        unless(all_finite(y), Status.NONFINITE_Y),
        kernel._status(points),
    )
    return *seal(value, status, (kernel, points)), steady


@compiled
def _resolve(kernel: Kernel, x: Array, *, tidy: bool) -> tuple[Kernel, Array]:
    kernel = kernel._resolve(x, tidy)
    return kernel, first(unless(all_finite(x), Status.NONFINITE_X), kernel._status(x))


class BlockKernel(Kernel):
    """A kernel that is defined by its blocks, and known to be positive semidefinite."""

    @naming_culprits
    def __call__(self, x: Data, y: Data) -> Array:
        """Return k(x, y) for two points of shape (d,), which may hold labels."""
        table, natural = inspect_table(self, read_pair(x, y))
        dtype = common_dtype([natural, *self._dtypes()])
        points = encode(table, table.schema, _point_dtype(natural, dtype))
        value, status, steady = _between(self._bind(table.schema, dtype), points)
        # Two close points may lose their difference, if it is too small to matter to the kernel.
        if is_traced(steady) or not steady:
            kernel, points, schema = bind(self, table._replace(split=None), natural, dtype)
            if schema.origins:
                value, status, _ = _between(kernel, points)
        return deliver(value, status)

    def _status(self, x: Array) -> Array:
        valid = all_finite(self)
        for leaf in jax.tree.leaves(self):
            valid &= (leaf >= 0).all()
        return unless(valid, Status.BAD_KERNEL)

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        names = [field.name for field in dataclasses.fields(self) if not field.metadata]
        return self.replace(**{n: as_numbers(n, getattr(self, n), dtype) for n in names})


class Constant(BlockKernel):
    """k(x, y) = value. A scalar in a sum or a product of kernels becomes this."""

    value: Numeric = 1.0

    def block(self, x: Array, y: Array) -> Array:
        return jnp.full((len(x), len(y)), self.value)

    def features(self, x: Array) -> Array:
        return jnp.full((len(x), 1), jnp.sqrt(self.value))

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        return Parts(self.value, 0.0, 0.0, jnp.zeros_like(self.block(x, y)))

    def _measured_columns(self, schema: Schema) -> set[int]:
        return set()

    def _scales(self, width: int) -> np.ndarray:
        return np.full(width, np.inf)


class _Pair(BlockKernel):
    left: Kernel
    right: Kernel

    def _counters(self) -> tuple[Counter, ...]:
        parts = [k._counters() for k in (self.left, self.right) if not isinstance(k, Constant)]
        if any(parts) and not all(parts):
            raise JKMError(
                "`kernel` combines one on strings, trees or graphs with one on a table. Combine "
                "their `jkm.gram` matrices with `Precomputed` instead."
            )
        return sum(parts, ())

    def _exact_columns(self, schema: Schema) -> set[int]:
        return self.left._exact_columns(schema) | self.right._exact_columns(schema)

    def _measured_columns(self, schema: Schema) -> set[int]:
        return self.left._measured_columns(schema) | self.right._measured_columns(schema)

    def _dtypes(self) -> list[DTypeLike]:
        return self.left._dtypes() + self.right._dtypes()

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        return type(self)(self.left._bind(schema, dtype), self.right._bind(schema, dtype))

    def _scales(self, width: int) -> np.ndarray:
        return np.minimum(self.left._scales(width), self.right._scales(width))

    def _resolve(self, x: Array, tidy: bool) -> Kernel:
        return type(self)(self.left._resolve(x, tidy), self.right._resolve(x, tidy))

    def _status(self, x: Array) -> Array:
        return first(self.left._status(x), self.right._status(x))

    def _stray_nan(self) -> Status:
        left = self.left._stray_nan()
        return self.right._stray_nan() if left == Status.OVERFLOW else left


class Sum(_Pair):
    """`left + right`."""

    def block(self, x: Array, y: Array) -> Array:
        return self.left.block(x, y) + self.right.block(x, y)

    def diagonal(self, x: Array) -> Array:
        return self.left.diagonal(x) + self.right.diagonal(x)

    def features(self, x: Array) -> Array | None:
        left, right = self.left.features(x), self.right.features(x)
        return None if left is None or right is None else jnp.hstack([left, right])

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        return self.left._parts(x, y, anchor).plus(self.right._parts(x, y, anchor))


class Product(_Pair):
    """`left * right`. On different columns this is the kernel of the tensor-product space."""

    def block(self, x: Array, y: Array) -> Array:
        return self.left.block(x, y) * self.right.block(x, y)

    def diagonal(self, x: Array) -> Array:
        return self.left.diagonal(x) * self.right.diagonal(x)

    def features(self, x: Array) -> Array | None:
        left, right = self.left.features(x), self.right.features(x)
        if left is None or right is None:
            return None
        return (left[:, :, None] * right[:, None]).reshape(len(x), -1)

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        return self.left._parts(x, y, anchor).times(self.right._parts(x, y, anchor))


class Restricted(BlockKernel):
    """`kernel.on(columns)`."""

    kernel: Kernel
    columns: Any = static()

    def block(self, x: Array, y: Array) -> Array:
        return self.kernel.block(x[:, self.columns], y[:, self.columns])

    def diagonal(self, x: Array) -> Array:
        return self.kernel.diagonal(x[:, self.columns])

    def features(self, x: Array) -> Array | None:
        return self.kernel.features(x[:, self.columns])

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        return self.kernel._parts(*(a[..., self.columns] for a in (x, y, anchor)))

    def _positions(self, schema: Schema) -> tuple[int, ...]:
        if isinstance(self.columns, Span):
            positions = tuple(range(schema.width)[slice(*self.columns.bounds)])
        elif all(isinstance(column, bool) for column in self.columns):
            if 0 < len(self.columns) != schema.width:
                raise JKMError(
                    f"`columns` is a mask of {len(self.columns)} for {schema.width} columns. Pass "
                    "one flag for each column, or their positions."
                )
            positions = tuple(i for i, on in enumerate(self.columns) if on)
        else:
            positions = tuple(map(schema.position, self.columns))
        if not positions:
            raise JKMError("`columns` selects nothing. Pass at least one column to `kernel.on`.")
        return positions

    def _exact_columns(self, schema: Schema) -> set[int]:
        positions = self._positions(schema)
        return {positions[i] for i in self.kernel._exact_columns(schema.select(positions))}

    def _measured_columns(self, schema: Schema) -> set[int]:
        positions = self._positions(schema)
        return {positions[i] for i in self.kernel._measured_columns(schema.select(positions))}

    def _dtypes(self) -> list[DTypeLike]:
        return self.kernel._dtypes()

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        positions = self._positions(schema)
        return Restricted(self.kernel._bind(schema.select(positions), dtype), positions)

    def _scales(self, width: int) -> np.ndarray:
        scales = np.full(width, np.inf)
        scales[list(self.columns)] = self.kernel._scales(len(self.columns))
        return scales

    def _is_linear(self) -> bool:
        return self.kernel._is_linear()

    def _resolve(self, x: Array, tidy: bool) -> Kernel:
        return self.replace(kernel=self.kernel._resolve(x[:, self.columns], tidy))

    def _status(self, x: Array) -> Array:
        return self.kernel._status(x[:, self.columns])

    def _stray_nan(self) -> Status:
        return self.kernel._stray_nan()


@dataclasses.dataclass(frozen=True)
class Span:
    """A slice of columns that can be hashed, as a static field must."""

    bounds: tuple[int | None, int | None, int | None]
