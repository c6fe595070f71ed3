"""What the methods' results share."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jkm.base.records import Record
from jkm.base.status import Status, all_finite, deliver, first, poison, unless
from jkm.base.tables import Schema
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.bandwidth import ordering, standardize
from jkm.kernels.base import Kernel
from jkm.rkhs.function import RKHSFunction

# Scores this close to the largest count as tied with it when a component's sign is chosen.
SIGN_TIE = 0.01


class Result(Record):
    """An immutable pytree whose `status` is zero, or a `jkm.Status` that says why it is NaN."""

    status: Array

    def _keeps_precision(self) -> bool:
        return True

    def sealed(self, inputs: object, blame: Status | Array = Status.OVERFLOW) -> Self:
        """Make the values and their derivatives NaN on failure. Kernels are left as they are."""
        leaves, structure = jax.tree.flatten(self, is_leaf=lambda node: isinstance(node, Kernel))
        values = [None if isinstance(leaf, Kernel) else leaf for leaf in leaves]
        status = first(self.status, unless(all_finite(values), blame))
        marked = poison(values, status, inputs)
        leaves = [old if new is None else new for old, new in zip(leaves, marked, strict=True)]
        return jax.tree.unflatten(structure, leaves).replace(status=status)

    def delivered(self, *schemas: Schema) -> Self:
        """Raise a concrete failure. Otherwise give the functions, in order, their schemas."""
        remaining = iter(schemas)

        def attach(node: Any) -> Any:
            return (
                node.replace(schema=next(remaining), status=self.status)
                if _is_function(node)
                else node
            )

        return deliver(jax.tree.map(attach, self, is_leaf=_is_function), self.status)


def _is_function(node: object) -> bool:
    return isinstance(node, RKHSFunction)


def orientation(scores: Array, points: Array) -> Array:
    """Return the sign that makes each column's most extreme score positive.

    Symmetric data tie for the extreme, and the rows' own values settle it, whatever the solver.
    """
    size = jnp.abs(scores)
    order = ordering(standardize(points.astype(scores.dtype))[0])
    extreme = jnp.where(size >= (1 - SIGN_TIE) * size.max(axis=0), order[:, None], -jnp.inf)
    chosen = jnp.take_along_axis(scores, extreme.argmax(axis=0)[None], axis=0)[0]
    return jnp.where(chosen < 0, -1, 1).astype(scores.dtype)


def mean_correlation(scores: Sequence[Array], weights: Array | None = None) -> Array:
    """Return each column's Pearson correlation, averaged over all pairs of views."""
    weights = jnp.ones_like(scores[0][:, :1]) if weights is None else weights[:, None]

    def unit(s: Array) -> Array:
        s = s - s[0]  # A constant column becomes exactly zero, and so has no correlation.
        s = (s - (weights * s).sum(axis=0) / weights.sum()) * jnp.sqrt(weights)
        return safe_divide(s, safe_sqrt((s**2).sum(axis=0)))

    units = [unit(s) for s in scores]
    products = [(a * b).sum(axis=0) for i, a in enumerate(units) for b in units[:i]]
    return jnp.stack(products).mean(axis=0)
