"""The inverse square root of a regularised Gram operator."""

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.linalg.tall import inner
from jkm.operators.base import Gram
from jkm.operators.dense import Dense
from jkm.operators.lowrank import LowRank


def inverse_root(gram: Gram, reg: Array, b: Array) -> Array:
    """Return `(G/n + reg·I)^(-1/2) Pb`, up to a vector that G maps to zero.

    The operator must have been planned for a whole inverse.
    """
    b, shift = gram.centering.project(b), gram.n * reg
    if isinstance(gram, Dense):
        return gram.n**0.5 * gram.spectrum().apply(Partial(_height, shift), b)
    assert isinstance(gram, LowRank), "only these two forms are planned for an inverse"
    # Where the factor spans all of G, leaving out the rest avoids a difference of large terms.
    at_zero = 0.0 if gram.in_weights else _height(shift, jnp.zeros_like(shift))
    slope = Partial(_slope_from_origin if gram.in_weights else _slope_from_zero, shift)
    return gram.n**0.5 * (
        at_zero * b + gram.root @ gram.spectrum().apply(slope, inner(gram.root, b))
    )


def _height(shift: Array, values: Array) -> Array:
    return safe_divide(1.0, safe_sqrt(values + shift))


def _slope_from_origin(shift: Array, values: Array) -> Array:
    return safe_divide(_height(shift, values), values)


def _slope_from_zero(shift: Array, values: Array) -> Array:
    """Return `(height(values) - height(0)) / values` in a form that does not cancel."""
    low, high = jnp.sqrt(shift), jnp.sqrt(values + shift)
    return -1 / low / high / (low + high)
