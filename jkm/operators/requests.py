"""The numbers that fix the accuracy of a Gram operator."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import compiled
from jkm.base.status import Status, first, unless
from jkm.kernels.samples import Sample
from jkm.operators.base import Centering
from jkm.operators.factors import (
    centered_trace_bound,
)

# A larger `reg`, relative to K's diagonal, shrinks the fit as fast as it loosens the bound.
HEAVY_REG = 0.01


class Request(NamedTuple):
    """The numbers that fix the accuracy of one operator."""

    sample: Sample
    centering: Centering
    reg: Array | None
    tol: Array
    status: Array


def settings_status(reg: Array | None, tol: Array) -> Array:
    """Check the values of `reg` and `tol`."""
    valid = True if reg is None else ((reg >= 0) & jnp.isfinite(reg)).all()
    return first(
        unless(jnp.asarray(valid), Status.BAD_REG), unless((tol >= 0) & (tol < 1), Status.BAD_TOL)
    )


@compiled
def make_request(
    sample: Sample,
    centering: Centering,
    reg: Array | None,
    tol: Array,
    status: Array | None,
    tighten: float,
) -> Request:
    """Check the settings, and return them together."""
    status = first(
        sample.status,
        jnp.zeros((), jnp.int32) if status is None else status,
        settings_status(reg, tol),
    )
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
