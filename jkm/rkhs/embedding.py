"""The mean of a sample in an RKHS."""

import jax.numpy as jnp
from jax import Array

from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import deliver, poison
from jkm.base.tables import Data
from jkm.kernels.custom import KernelLike
from jkm.kernels.samples import Sample, read_variables
from jkm.rkhs.function import RKHSFunction


@on_any_mesh
def mean_embedding(x: Data, *, kernel: KernelLike | None = None) -> RKHSFunction:
    """Return `m = (1/n) Σ k(·, xᵢ)`, for which `⟨f, m⟩` is the mean of f over the rows of `x`.

    `kernel` defaults to `Gaussian()`. To compare two samples, give both one resolved kernel.

    >>> kernel = jkm.Gaussian(1.0)
    >>> gap = jkm.mean_embedding([0.0, 1], kernel=kernel) - jkm.mean_embedding([3.0], kernel=kernel)
    >>> print(gap.norm().round(4))
    1.2872
    """
    ((sample, schema),) = read_variables({"x": x}, kernel, least_rows=1)
    return deliver(_mean(sample), sample.status).replace(schema=schema)


@compiled
def _mean(sample: Sample) -> RKHSFunction:
    mean = combination(sample, jnp.full(sample.n, 1 / sample.n, sample.dtype))
    coefficients = poison(mean.coefficients, sample.status, sample)
    return mean.replace(coefficients=coefficients, status=sample.status)


def combination(sample: Sample, coefficients: Array) -> RKHSFunction:
    """Return `Σ coefficients[i] k(·, xᵢ)`, as weights on the sample's features if it has any.

    For an anchored sample the coefficients must sum to zero.
    """
    if sample.features is None:
        return RKHSFunction(sample.kernel, sample.points, coefficients, anchored=sample.anchored)
    return RKHSFunction(sample.kernel, None, sample.features.T @ coefficients)
