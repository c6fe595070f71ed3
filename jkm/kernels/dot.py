"""Kernels of the dot product."""

import collections
import functools
import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.arguments import Numeric, as_count
from jkm.base.cells import odd_label
from jkm.base.precision import float_dtype
from jkm.base.records import static
from jkm.base.status import JKMError
from jkm.base.tables import Schema
from jkm.kernels.base import BlockKernel, Kernel
from jkm.kernels.parts import Parts

# With more monomials than this, the Gram matrix is the cheaper representation.
MAX_MONOMIALS = 1024


def as_float(x: Array) -> Array:
    """Cast the integer points of a kernel that is combined with one on labels."""
    return x.astype(float_dtype(x.dtype))


class NumericKernel(BlockKernel):
    """A kernel that has no meaning on labels."""

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        self._refuse_labels(schema)
        return super()._bind(schema, dtype)

    def _refuse_labels(self, schema: Schema) -> None:
        for position, levels in schema.levels:
            column = schema.column(position)
            raise JKMError(
                f"`kernel` {type(self).__name__} needs numbers, but column {column!r} holds "
                f"labels, such as {odd_label(levels)!r}. One-hot encode them, or give them a "
                "kernel of their own with `Delta().on(columns)`."
            )


class Linear(NumericKernel):
    """`xᵀy`. With it each method is its classical linear version."""

    def block(self, x: Array, y: Array) -> Array:
        return as_float(x) @ as_float(y).T

    def features(self, x: Array) -> Array:
        return as_float(x)

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        u, v, anchor = as_float(x) - anchor, as_float(y) - anchor, as_float(anchor)
        return Parts(anchor @ anchor, (u @ anchor)[:, None], (v @ anchor)[None], u @ v.T)

    def _is_linear(self) -> bool:
        return True


class Polynomial(NumericKernel):
    """`(xᵀy + offset)^degree`."""

    degree: int = static(default=2)
    offset: Numeric = 1.0

    def block(self, x: Array, y: Array) -> Array:
        return (as_float(x) @ as_float(y).T + self.offset) ** self.degree

    def features(self, x: Array) -> Array | None:
        x, d = as_float(jnp.asarray(x)), x.shape[1]
        if math.comb(d + self.degree, d) > MAX_MONOMIALS:
            return None
        # The offset is one more coordinate, and each monomial has its multinomial weight.
        monomials = list(itertools.combinations_with_replacement(range(d + 1), self.degree))
        repeats = [
            math.prod(map(math.factorial, collections.Counter(m).values())) for m in monomials
        ]
        weights = np.sqrt(math.factorial(self.degree) / np.array(repeats, float)).astype(x.dtype)
        extended = jnp.hstack([x, jnp.full((len(x), 1), jnp.sqrt(self.offset), x.dtype)])
        factors = (extended[:, factor] for factor in np.array(monomials).T)
        return math.prod(factors, start=jnp.asarray(weights))

    def _parts(self, x: Array, y: Array, anchor: Array) -> Parts:
        base = Linear()._parts(x, y, anchor)
        base = base._replace(level=base.level + self.offset)
        return functools.reduce(Parts.times, [base] * self.degree)

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        as_count("degree", self.degree)
        return super()._bind(schema, dtype)
