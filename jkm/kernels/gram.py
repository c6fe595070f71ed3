"""The Gram matrix as a plain array."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.precision import compiled
from jkm.base.resources import Cost
from jkm.base.sharding import on_any_mesh, shard_count
from jkm.base.status import Status, all_finite, deliver, first, poison, unless
from jkm.base.tables import Data
from jkm.kernels.base import Kernel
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
    return deliver(*_gram(bound, points, size=size, dtype=dtype))


@compiled
def _gram(kernel: Kernel, points: Array, *, size: int, dtype: DTypeLike) -> tuple[Array, Array]:
    x, y = points[:size], points[size:] if size < len(points) else points
    kernel = kernel._resolve(x)
    status = first(
        unless(all_finite(x), Status.NONFINITE_X),
        unless(all_finite(y), Status.NONFINITE_Y),
        kernel._status(points),
        # No entry of a Gram matrix exceeds its diagonal, which is far cheaper to check.
        unless(all_finite(kernel.diagonal(points)), Status.OVERFLOW),
    )
    matrix = kernel.block(x, y)
    matrix = matrix if jnp.iscomplexobj(matrix) else matrix.astype(dtype)
    return poison(matrix, status, (kernel, points)), status
