"""A kernel with its origin in feature space moved to the data.

Centring removes that origin, but not the rounding that it leaves in a nearly constant Gram matrix:
one of a very wide bandwidth, of a large offset, or of columns far from zero. The anchored kernel
has the same centred matrix, and entries no larger than that has.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import compiled
from jkm.base.tracing import is_traced, safe_divide
from jkm.kernels.base import BlockKernel, Constant, Kernel, Product, Restricted, Sum
from jkm.kernels.discrete import Delta, Hamming
from jkm.kernels.dot import Linear, Polynomial
from jkm.kernels.radial import Radial

# A default bandwidth times at most this `scale` is far from making its kernel constant.
ORDINARY_SCALE = 8


class Anchored(BlockKernel):
    """`⟨φ(x) - a, φ(y) - a⟩ + floor`, where a stands for the point `anchor`.

    The `floor` keeps the diagonal above the rounding of its rows, for points near the anchor.
    """

    kernel: Kernel
    anchor: Array
    floor: Array | float = 0.0

    @classmethod
    def at_mean(cls, kernel: Kernel, points: Array) -> Anchored:
        """Anchor a kernel at the mean of its points. No centred result depends on the choice."""
        anchor = lax.stop_gradient(points[0] + (points - points[0]).mean(axis=0))
        return cls(kernel, anchor, lax.stop_gradient(cls(kernel, anchor).diagonal(points).mean()))

    def block(self, x: Array, y: Array) -> Array:
        return self.kernel._parts(x, y, self.anchor).rest + self.floor

    def varying(self, x: Array, y: Array) -> Array:
        """Return `k(x, y)` without its part that does not depend on x."""
        parts = self.kernel._parts(x, y, self.anchor)
        return parts.left + parts.rest

    def at_anchor(self, points: Array, coefficients: Array) -> Array:
        """Return what `block` leaves out of an expansion whose coefficients sum to zero."""
        right = self.kernel._parts(self.anchor[None], points, self.anchor).right
        return (
            jnp.broadcast_to(right, (1, len(points)))[0].astype(coefficients.dtype) @ coefficients
        )


class Lowered(BlockKernel):
    """A radial kernel, minus 1 if `lowered`.

    It costs less than an anchor, but it is not semidefinite, and so serves only for products.
    """

    kernel: Radial
    lowered: Array

    def block(self, x: Array, y: Array) -> Array:
        return self.kernel._values(x, y, self.lowered)


@compiled
def relative_spread(kernel: Kernel, points: Array, diagonal: Array) -> Array:
    """Return the features' mean squared distance from the first's, over their mean square.

    Ties are left out, since rounding does not blur them.
    """
    kernel, points, diagonal = lax.stop_gradient((kernel, points, diagonal))
    squares = _squared_gaps(kernel, points).astype(diagonal.dtype)
    return safe_divide(squares.sum(), jnp.where(squares > 0, diagonal, 0).sum())


def _squared_gaps(kernel: Kernel, points: Array) -> Array:
    if isinstance(kernel, Radial):
        return kernel._squared_gaps(points)
    moved, first = Anchored(kernel, points[0]), points[:1]
    own, cross = moved.diagonal(points), jax.vmap(lambda x: moved.block(x[None], first))(points)
    return jnp.abs(own + own[0] - 2 * cross[:, 0, 0]) * (points != first).any(axis=1)


def may_be_flat(kernel: Kernel) -> bool:
    """Say whether an unresolved kernel could be nearly, but not exactly, constant on its points."""
    if isinstance(kernel, Restricted):
        return may_be_flat(kernel.kernel)
    if isinstance(kernel, Product):  # As a default kernel on numbers and labels is.
        return any(
            may_be_flat(k) for k in (kernel.left, kernel.right) if not isinstance(k, Constant)
        )
    if isinstance(kernel, Hamming) and not is_traced(kernel):
        return float(kernel.bandwidth) > ORDINARY_SCALE**2
    if isinstance(kernel, Radial) and kernel.bandwidth is None and not is_traced(kernel.scale):
        return float(kernel.scale) > ORDINARY_SCALE
    return not (isinstance(kernel, Delta) or kernel._counters())


def has_offset(kernel: Kernel) -> bool:
    """Say whether the kernel adds a constant, or depends on the origin of the columns."""

    def is_offset(part: object) -> bool:
        if isinstance(part, Sum):
            return isinstance(part.left, Constant) or isinstance(part.right, Constant)
        return isinstance(part, Linear | Polynomial)

    return any(map(is_offset, jax.tree.leaves(kernel, is_leaf=is_offset)))
