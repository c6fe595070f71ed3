"""Distances between all pairs of rows, accurate wherever the points lie."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon
from jkm.base.tracing import only_if
from jkm.linalg.cg import identity
from jkm.linalg.tiles import split

# Columns summed in one fused pass.
FUSED_COLUMNS = 8
# With more the expanded square is faster than differences. In a block of this size it is faster
# from half as many on, by enough to pay for its compilation.
LARGE_BLOCK = 2**19
# Up to this many differences are taken all at once, which is the shortest program.
FEW_DIFFERENCES = 2**17
# Columns summed in each step of a loop over more. Every one adds to the time of compilation.
LOOPED_COLUMNS = 4


def column_sum(
    term: Callable[..., Array], x: Array, y: Array, *parameters: Array, step: int | None = None
) -> Array:
    """Return `Σₖ term(xᵢₖ, yⱼₖ, *parametersₖ)` in O(nm) memory, gradients included.

    `term` must vanish when all its arguments are zero. A `step` of one column compiles fastest.
    """
    d = x.shape[1]
    columns = [x.T, y.T, *(jnp.broadcast_to(parameter, d) for parameter in parameters)]

    def fused(columns: list[Array]) -> Array:
        terms = [term(a[:, None], b, *rest) for a, b, *rest in zip(*columns, strict=True)]
        return sum(terms[1:], terms[0])

    if d <= (step or FUSED_COLUMNS):
        return fused(columns)
    chunks = [split(array, step or LOOPED_COLUMNS, "constant") for array in columns]
    chunk = jax.checkpoint(fused, prevent_cse=False)
    zero = jnp.zeros_like(jax.eval_shape(fused, [array[0] for array in chunks]))
    return lax.scan(lambda total, columns: (total + chunk(columns), None), zero, chunks)[0]


def summed_squares(x: Array, y: Array, inverse: Array, step: int | None = None) -> Array:
    """Return `‖(xᵢ - yⱼ)·inverse‖²` from the differences, which is exact to rounding."""
    return column_sum(lambda a, b, scale: jnp.square((a - b) * scale), x, y, inverse, step=step)


def of_squared_distances(
    x: Array, y: Array, inverse: Array, profile: Callable[[Array], Array] = identity
) -> Array:
    """Return `profile(‖(xᵢ - yⱼ)·inverse‖²)`, by a matrix product where that is safe."""
    d = x.shape[1]
    if d <= FUSED_COLUMNS // (2 if len(x) * len(y) >= LARGE_BLOCK else 1):
        return profile(summed_squares(x, y, inverse))
    if len(x) * len(y) * d <= FEW_DIFFERENCES:
        return profile(jnp.square((x[:, None] - y) * inverse).sum(axis=2))
    eps = epsilon(x.dtype)
    centre = lax.stop_gradient((x if len(x) > len(y) else y).mean(axis=0))
    u, v = (x - centre) * inverse, (y - centre) * inverse
    uu, vv = (u * u).sum(axis=1), (v * v).sum(axis=1)

    def expanded() -> Array:
        lengths = uu[:, None] + vv
        padding = [(0, 0), (0, max(FUSED_COLUMNS - d, 0))]  # XLA's fast product needs the width.
        squares = lengths - jnp.pad(2 * u, padding) @ jnp.pad(v, padding).T
        # Equal rows come out at exactly zero, and keep their second derivative.
        noise = jnp.where(squares < 8 * eps * lengths, squares, 0)
        return profile(squares - lax.stop_gradient(noise))

    # |u|² + |v|² - 2uᵀv cancels only for close points that are both far from the centre.
    cancels = jnp.minimum(uu.max(), vv.max()) > eps**-0.25
    return only_if(cancels, lambda: profile(summed_squares(x, y, inverse, step=1)), expanded)
