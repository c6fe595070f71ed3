"""Two Gram matrices without their leading canonical pairs.

A row's score on a fitted pair is partly its own doing, through the diagonal of the Gram matrix.
Projecting such scores out leaves the same dent in both matrices, and they look dependent. So, as in
factor analysis, each diagonal is split into a part that the pairs explain and a unique part, and
the pairs are found and removed without the unique part.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon
from jkm.linalg.direct import eigh, orthonormalize
from jkm.nulls.signs import Factor

# The unique part converges by a factor of about the pairs' leverage in each.
ITERATIONS = 6


class _View(NamedTuple):
    """The matrix `A = H(WWᵀ - D)H` of centred features W and the unique diagonal D, a column."""

    features: Array
    unique: Array

    def __matmul__(self, b: Array) -> Array:
        own = self.unique * b
        return self.features @ (self.features.T @ b) - (own - own.mean(axis=0))

    def deflated(self, scores: Array) -> tuple[Factor, Array]:
        """Return `A - Ab(bᵀAb)⁺bᵀA + D` and `Ab`, for the other view's centred scores b."""
        b = orthonormalize(scores) * scores.any(axis=0)
        image = self @ b
        values, axes = eigh(b.T @ image)
        gains = jnp.where(values > epsilon(b.dtype) * jnp.abs(values).max(), 1 / values, 0)
        # It is `Pᵀ(WWᵀ - D)P + D` with `P = I - uvᵀ`, in which nothing large cancels.
        ones = jnp.ones_like(self.unique)
        u, v = jnp.hstack([ones / len(b), b]), jnp.hstack([ones, image @ (axes * gains) @ axes.T])
        rest = self.features - v @ (u.T @ self.features)
        dent = self.unique * u - v @ (u.T @ (self.unique * u)) / 2
        factor = Factor(jnp.hstack([rest, v, dent]), jnp.hstack([rest, dent, v]))
        return factor, image * scores.any(axis=0)


def without_pairs(x: Array, y: Array, y_scores: Array) -> list[Factor]:
    """Return the Gram matrices of two views' features, less one pair for each nonzero score."""

    def deflate(state: tuple[Array, Array, Array]) -> tuple[list[Factor], Array]:
        of_x, scores = _View(x, state[0]).deflated(state[2])
        of_y, scores = _View(y, state[1]).deflated(scores)
        return [of_x, of_y], scores

    def improve(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (of_x, of_y), scores = deflate(state)
        return of_x.diagonal()[:, None], of_y.diagonal()[:, None], scores

    zeros = jnp.zeros_like(x[:, :1])
    return deflate(lax.fori_loop(0, ITERATIONS, improve, (zeros, zeros, y_scores)))[0]
