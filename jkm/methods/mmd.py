"""The maximum mean discrepancy between two samples."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jkm.base.arguments import Key, Numeric
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, deliver_scalar, seal
from jkm.base.tables import Data
from jkm.kernels.custom import KernelLike
from jkm.kernels.samples import read_two_samples
from jkm.operators.base import Gram
from jkm.operators.costs import Work
from jkm.operators.planner import plan


@on_any_mesh
def mmd(
    x: Data,
    y: Data,
    *,
    kernel: KernelLike | None = None,
    unbiased: bool = False,
    return_status: bool = False,
    tol: Numeric = None,
    rank: int | None = None,
    landmarks: Data = None,
    max_rank: int | None = None,
    key: Key = None,
) -> Any:
    """Return the squared RKHS distance between the mean embeddings of two samples.

    The samples may differ in size, and a default bandwidth is resolved on both together.
    `unbiased` leaves out each point's product with itself, and so needs two rows in each. Costs
    O(n·r²) at numerical rank r, and otherwise O(n²) time in tiles. The other arguments are those
    of `hsic`.

    >>> print(jkm.mmd([0.0, 2.0], [3.0, 4.0, 5.0], kernel=jkm.Linear()).round(4))
    9.0
    """
    variable, size = read_two_samples(x, y, kernel, least_rows=2 if unbiased else 1, centered=True)
    if kernel is None and variable.sample.n == 2:
        raise JKMError(
            "`x` has too few rows to set a bandwidth. Pass more, or a `kernel` with one."
        )
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    gram = plan(variable, None, Work(products=1, blind=True), **options)
    return deliver_scalar(*_mmd(gram, size=size, unbiased=unbiased), return_status)


@compiled
def _mmd(gram: Gram, *, size: int, unbiased: bool) -> tuple[Array, Array]:
    counts = jnp.array([size, gram.n - size], gram.sample.dtype)
    in_x = jnp.arange(gram.n) < size
    means = jnp.stack([in_x, ~in_x], axis=1) / counts
    products = means.T @ (gram @ means)
    within = jnp.diag(products)
    if unbiased:
        within = (counts * within - gram.diagonal() @ means) / (counts - 1)
    return seal(within.sum() - 2 * products[0, 1], gram.status, gram.sample)
