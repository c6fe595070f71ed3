"""The numbers that fix the accuracy of a Gram operator."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import Numeric, as_numbers, as_tol
from jkm.base.precision import compiled
from jkm.base.status import Status, first, unless
from jkm.base.tracing import is_traced
from jkm.kernels.samples import Sample
from jkm.operators.base import Centering
from jkm.operators.factors import centered_trace_bound

# A larger `reg`, relative to K's diagonal, shrinks the fit as fast as it loosens the bound.
HEAVY_REG = 0.01


class Request(NamedTuple):
    """The numbers that fix the accuracy of one operator."""

    sample: Sample
    centering: Centering
    reg: Array | None
    tol: Array
    status: Array


def is_limit(reg: Array | None) -> bool:
    """Say whether this is a concrete `reg=0`, which asks for the pseudo-inverse."""
    return reg is not None and not is_traced(reg) and not np.asarray(reg).any()


def settings_status(reg: Array | None, tol: Array) -> Array:
    """Check the values of `reg` and `tol`. NumPy values are checked on the host."""
    of_tol = unless((tol >= 0) & (tol < 1), Status.BAD_TOL)
    if reg is None:
        return of_tol
    return first(unless(((reg >= 0) & (reg < np.inf)).all(), Status.BAD_REG), of_tol)


def make_request(
    sample: Sample,
    centering: Centering,
    reg: Numeric,
    tol: Numeric,
    status: Array | None = None,
    tighten: float = 1.0,
) -> Request:
    """Check the settings, and return them together. Of several regs the smallest counts."""
    tol = as_tol(tol, sample.dtype)
    reg = None if reg is None else as_numbers("reg", reg, sample.dtype, (0, 1))
    others = () if status is None else (status,)
    status = first(sample.status, *others, settings_status(reg, tol))
    return Request(sample, centering, None if reg is None else reg.min(), tol * tighten, status)


@compiled
def residual_target(request: Request) -> Array:
    """Return the mean residual that a factor has to reach."""
    sample, centering, reg, tol, status = lax.stop_gradient(request)
    if reg is None:
        target = tol * centered_trace_bound(sample)
    else:
        target = tol * jnp.minimum(reg, HEAVY_REG * sample.diagonal.mean())
    if centering.scale is not None:
        target /= centering.scale.max() ** 2
    # After a failure there is nothing to compute, and every loop stops on NaN.
    return jnp.where(status == 0, target, jnp.nan)
