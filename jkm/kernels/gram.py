"""The Gram matrix as a plain array."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.precision import compiled
from jkm.base.resources import Cost
from jkm.base.sharding import on_any_mesh, replicated, shard_count
from jkm.base.status import Status, all_finite, deliver, first, poison, unless
from jkm.base.tables import Data
from jkm.base.tracing import is_traced
from jkm.kernels.base import Kernel, is_tidy_for
from jkm.kernels.custom import KernelLike
from jkm.kernels.samples import read_pooled


@on_any_mesh
def gram(kernel: KernelLike, x: Data, y: Data = None) -> Array:
    """Return the matrix of `k(xᵢ, yⱼ)`, of shape (n, m). `y` defaults to `x`.

    A default bandwidth is resolved on `x`. Costs O(nmd).

    >>> print(jkm.gram(jkm.Linear(), [[1.0, 0.0], [1.0, 2.0]]))
    [[1. 1.]
     [1. 5.]]
    """
    data = {"x": x} if y is None else {"x": x, "y": y}
    bound, points, _, dtype, size = read_pooled(data, kernel, least_rows=1)
    entries = size * (len(points) - size or size) / shard_count(points)
    Cost(entries * np.dtype(dtype).itemsize).require(
        size, "Compute it in blocks of rows. The methods need no Gram matrix, with `rank=` or not."
    )
    kernel, status = _checked(bound, points, size=size, tidy=is_tidy_for(bound, points[:size]))
    # A concrete failure is raised here, which spares the matrix the pass that would make it NaN.
    failure = status if is_traced(status) else None
    return _matrix(deliver(kernel, status), points, failure, size=size, dtype=dtype)


@compiled
def _checked(kernel: Kernel, points: Array, *, size: int, tidy: bool) -> tuple[Kernel, Array]:
    kernel = kernel._resolve(points[:size], tidy)
    return kernel, first(
        unless(all_finite(points[:size]), Status.NONFINITE_X),
        unless(all_finite(points[size:]), Status.NONFINITE_Y),
        kernel._status(points),
        # No entry of a Gram matrix exceeds its diagonal, which is far cheaper to check.
        unless(all_finite(kernel.diagonal(points)), Status.OVERFLOW),
    )


@compiled
def _matrix(
    kernel: Kernel, points: Array, status: Array | None, *, size: int, dtype: DTypeLike
) -> Array:
    matrix = kernel.block(points[:size], replicated(points[size % len(points) :]))
    matrix = matrix if jnp.iscomplexobj(matrix) else matrix.astype(dtype)
    return matrix if status is None else poison(matrix, status, (kernel, points))
