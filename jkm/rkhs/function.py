"""The RKHS function `f = Σ aᵢ k(·, xᵢ)`."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.arguments import Numeric, as_numbers
from jkm.base.encoding import read_like, require_unrounded
from jkm.base.float64 import in_own_precision
from jkm.base.precision import compiled, precise
from jkm.base.records import Record, static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, all_finite, deliver, first, poison, unless
from jkm.base.tables import Data, Schema, stack_rows
from jkm.base.tracing import safe_sqrt
from jkm.kernels.anchored import Anchored
from jkm.kernels.base import Kernel
from jkm.kernels.samples import nonfinite, read_variables
from jkm.linalg.tiles import map_rows, tiled_product
from jkm.operators.base import Gram
from jkm.operators.shortcut import Shortcut
from jkm.rkhs.alignment import aligned


class RKHSFunction(Record):
    """`f = Σ coefficients[i] · kernel(·, points[i])`, or one such function for each column.

    Fitted models hold these, and you can build one from its three parts. Functions of one resolved
    kernel can be added, scaled and multiplied by `inner`; with several columns each operation acts
    column by column, and `f[j]` picks one. If the kernel has finitely many features, a fit sets
    `points` to None and `coefficients` to the weights of `kernel.features`. `status` says why a
    function that was made under a transformation is NaN.

    >>> f = jkm.RKHSFunction(jkm.Gaussian(1.0), [0.0, 1.0], [1.0, -1.0])
    >>> print(f([0.0]).round(4), f.norm().round(4), (f - f).norm())
    [0.3935] 0.8871 0.0
    """

    kernel: Kernel
    points: Data
    coefficients: Numeric
    schema: Schema | None = static(default=None)
    shortcut: Shortcut | None = None
    status: Any = dataclasses.field(default=np.int32(Status.OK), kw_only=True)
    # Evaluates a nearly constant kernel accurately, if the coefficients sum to zero.
    anchored: Anchored | None = dataclasses.field(default=None, kw_only=True)

    __array_ufunc__ = None  # So that `numpy_scalar * f` reaches `__rmul__`.

    @classmethod
    def of(cls, gram: Gram, points: Array | None, coefficients: Array) -> Self:
        """Return an expansion that an operator made. The method adds the schema."""
        sample, shortcut = gram.sample, gram.shortcut(coefficients)
        return cls(sample.kernel, points, coefficients, None, shortcut, anchored=sample.anchored)

    def __call__(self, x: Data) -> Array:
        """Return the values at the rows of `x`: (m,) for a scalar function, (m, k) otherwise."""
        return self.values("x", x)

    @on_any_mesh
    def values(self, name: str, data: Data, offset: Array | None = None) -> Array:
        """Return the values plus `offset`. Errors call the data `name`."""
        f = self._checked()
        points = f.read(name, data)
        blame = np.int32(nonfinite(name))
        return deliver(*_values(f.replace(schema=None), points, offset, blame))

    def read(self, name: str, data: Data) -> Array:
        """Convert new rows as the fitted ones were converted."""
        assert self.schema is not None
        dtype = self.coefficients.dtype if self.points is None else self.points.dtype
        return read_like(name, data, self.schema, dtype, self.kernel._read)

    @on_any_mesh
    def inner(self, other: RKHSFunction) -> Array:
        """Return the RKHS inner product. Costs O(nm) kernel values, in tiles."""
        return deliver(*_inner(*self._with(other)[:2]))

    @in_own_precision
    def norm(self) -> Array:
        """Return the RKHS norm."""
        return safe_sqrt(self.inner(self))

    @on_any_mesh
    def __add__(self, other: RKHSFunction) -> RKHSFunction:
        f, g, schema = self._with(other)
        total = _add(f, g)
        return deliver(total, total.status).replace(schema=schema)

    @in_own_precision
    def __sub__(self, other: RKHSFunction) -> RKHSFunction:
        return self + -other

    def __neg__(self) -> RKHSFunction:
        return self * -1.0

    @in_own_precision
    def __mul__(self, factor: Numeric) -> RKHSFunction:
        f = self._checked()
        factor = as_numbers("factor", factor, f.coefficients.dtype, (0, f.coefficients.ndim - 1))
        return f.replace(coefficients=f.coefficients * factor, shortcut=None)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Numeric) -> RKHSFunction:
        return self * (1 / divisor)

    @in_own_precision
    def __getitem__(self, column: int) -> RKHSFunction:
        f = self._checked()
        if f.coefficients.ndim != 2:
            raise TypeError("A scalar function has no columns to pick from.")
        picked = f.coefficients[:, range(f.coefficients.shape[1])[column]]
        return f.replace(coefficients=picked, shortcut=None)

    def _keeps_precision(self) -> bool:
        return self.schema is not None

    def _checked(self) -> RKHSFunction:
        """Convert and check a function that the user built from its parts."""
        if self.schema is not None:
            if self.coefficients.ndim > 2 or getattr(self.points, "ndim", 2) > 2:
                raise JKMError("This is a batch of fits. Call it under `jax.vmap`, or pick one.")
            require_unrounded("x", self.schema, self.coefficients.dtype)
            return self
        ((sample, schema),) = read_variables({"x": self.points}, self.kernel, least_rows=1)
        coefficients = as_numbers("coefficients", self.coefficients, sample.dtype, (1, 2))
        if len(coefficients) != sample.n:
            raise JKMError(
                f"`coefficients` has {len(coefficients)} rows for {sample.n} `points`. "
                "Pass one for each point."
            )
        coefficients = deliver(poison(jnp.asarray(coefficients), sample.status), sample.status)
        return RKHSFunction(
            sample.kernel, sample.points, coefficients, schema, status=sample.status
        )

    def _with(self, other: RKHSFunction) -> tuple[RKHSFunction, RKHSFunction, Schema]:
        """Return both functions on one schema, which comes apart, if they share a space."""
        if not isinstance(other, RKHSFunction):
            raise JKMError(f"The other operand is a {type(other).__name__}. Pass an RKHSFunction.")
        f, g = self._checked(), other._checked()
        if _space(f) != _space(g):
            raise JKMError(Status.DIFFERENT_KERNELS.message)
        if len({h.schema.names for h in (f, g) if h.schema and h.schema.names}) > 1:
            raise JKMError("The functions' columns have other names or another order. Align them.")
        if len({h.coefficients.shape[1] for h in (f, g) if h.coefficients.ndim == 2}) > 1:
            raise JKMError("The functions have different numbers of columns. Pick with `f[j]`.")
        if f.coefficients.dtype != g.coefficients.dtype:
            f, g = jax.tree.map(lambda a: a.astype(float) if a.dtype == np.float32 else a, (f, g))
        assert f.schema is not None
        assert g.schema is not None
        schema, points = aligned(f.kernel, (f.schema, f.points), (g.schema, g.points))
        f, g = (
            h.replace(schema=None)
            if new is h.points
            else h.replace(schema=None, points=new, shortcut=None, anchored=None)
            for h, new in zip((f, g), points, strict=True)
        )
        return f, g, schema

    def unchecked(self, points: Array) -> Array:
        """Return the values at converted points, in tiles."""
        if self.points is None:
            return map_rows(lambda x: self._features(x) @ self.coefficients, points, 2**14)
        if self.anchored is not None:
            at_anchor = self.anchored.at_anchor(self.points, self.coefficients)
            return self.variation(points) + at_anchor
        return self._in_full(points) if self.shortcut is None else _by_shortcut(self, points)

    def variation(self, points: Array, anchored: Anchored | None = None) -> Array:
        """Return the values up to a constant, which an anchor leaves out before rounding."""
        if self.points is not None and self.anchored is not None:
            return self.replace(kernel=self.anchored, anchored=None).unchecked(points)
        if self.points is not None and anchored is not None:
            return tiled_product(anchored.varying, points, self.points, self.coefficients)
        return self.unchecked(points)

    def _in_full(self, points: Array) -> Array:
        return tiled_product(self._block, points, self.points, self.coefficients)

    def _block(self, x: Array, y: Array) -> Array:
        return self.kernel.block(x, y).astype(self.coefficients.dtype)

    def _features(self, x: Array) -> Array:
        features: Any = self.kernel.features(x)
        return features.astype(self.coefficients.dtype)

    def _weights(self) -> Array:
        if self.points is None:
            return self.coefficients
        return self._features(self.points).T @ self.coefficients


@jax.custom_jvp
def _by_shortcut(f: RKHSFunction, x: Array) -> Array:
    assert f.shortcut is not None
    return f.shortcut.evaluate(f.kernel, x, f._in_full)


@_by_shortcut.defjvp
@precise
def _by_shortcut_jvp(primals: Any, tangents: Any) -> Any:
    return jax.jvp(RKHSFunction._in_full, primals, tangents)


def _space(f: RKHSFunction) -> tuple[Any, ...]:
    """Return what must agree, besides the kernel's parameters, for two functions to combine."""
    assert f.schema is not None
    width = None if f.schema.ragged else f.schema.width
    return jax.tree.structure(f.kernel), width, f.schema.times


def same_kernel(a: Kernel, b: Kernel) -> Array:
    """Return the status of combining objects of two kernels that have one structure."""
    equal = [jnp.all(u == v) for u, v in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)]
    return unless(jnp.all(jnp.array(equal)), Status.DIFFERENT_KERNELS)


def _columns(a: Array, b: Array) -> list[Array]:
    """Give both arrays the trailing shape of the one with columns."""
    shape = max(a.shape[1:], b.shape[1:])
    return [jnp.broadcast_to(c.T, (*shape, len(c))).T for c in (a, b)]


@compiled
def _values(f: RKHSFunction, x: Array, offset: Array | None, blame: Any) -> tuple[Array, Array]:
    values = f.unchecked(x) if offset is None else f.unchecked(x) + offset
    finite = jnp.isfinite(x).all(axis=1)
    status = first(
        unless(finite.all(), blame),
        # A failed fit has NaN values, and has been reported already.
        unless(all_finite(values) | ~all_finite(f.coefficients), f.kernel._stray_nan()),
    )
    return (values.T * jnp.where(finite, 1, jnp.nan).astype(values.dtype)).T, status


@compiled
def _inner(f: RKHSFunction, g: RKHSFunction) -> tuple[Array, Array]:
    if f.points is None or g.points is None:
        a, b = _columns(f._weights(), g._weights())
    else:
        a, b = _columns(f.coefficients, g.unchecked(f.points))
    status = same_kernel(f.kernel, g.kernel)
    return poison((a * b).sum(axis=0), status, (f, g)), status


@compiled
def _add(f: RKHSFunction, g: RKHSFunction) -> RKHSFunction:
    if f.points is None or g.points is None:
        points, coefficients = None, jnp.add(*_columns(f._weights(), g._weights()))
    else:
        points = stack_rows(f.points, g.points)
        coefficients = jnp.concatenate(_columns(f.coefficients, g.coefficients))
    status = first(f.status, g.status, same_kernel(f.kernel, g.kernel))
    coefficients, anchored = poison(coefficients, status, (f, g)), f.anchored and g.anchored
    return RKHSFunction(f.kernel, points, coefficients, status=status, anchored=anchored)
