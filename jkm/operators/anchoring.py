"""Keeping a centred Gram matrix above the rounding of the uncentred one."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.precision import compiled, default_tol, epsilon
from jkm.base.status import Status, first, unless
from jkm.base.tracing import is_hidden
from jkm.kernels.anchored import Anchored, Lowered, has_offset
from jkm.kernels.radial import Radial
from jkm.kernels.samples import Sample

# A kernel is anchored if this many roundings of its values exceed `tol` of their variation, and is
# refused if so few do.
ANCHOR_ROUNDINGS = 100
REFUSED_ROUNDINGS = 2


def anchored(sample: Sample) -> Sample:
    """Return a sample of the same centred matrix, anchored where that may save digits."""
    if sample.anchored is None and is_hidden(sample.variation) and has_offset(sample.kernel):
        return _anchored(sample)
    return anchored_if_flat(sample)


def anchored_if_flat(sample: Sample) -> Sample:
    """Anchor a sample only if it is known to need it, since that changes a Nyström model."""
    if sample.anchored is not None or sample.variation is None or is_hidden(sample.variation):
        return sample
    return _anchored(sample) if _is_flat(sample.variation, ANCHOR_ROUNDINGS) else sample


def lowered(sample: Sample) -> Sample:
    """Do for one product what `anchored` does, also for a radial kernel whose values are hidden."""
    if sample.anchored or not (isinstance(sample.kernel, Radial) and is_hidden(sample.variation)):
        return anchored(sample)
    flat = _is_flat(sample.variation, ANCHOR_ROUNDINGS)
    kernel = Lowered(sample.kernel, flat)
    return sample.replace(kernel=kernel, diagonal=sample.diagonal - flat, variation=None)


def checked(sample: Sample) -> Sample:
    """Mark the sample as failed if centring leaves little but rounding."""
    if sample.variation is None:
        return sample
    status = unless(~_is_flat(sample.variation, REFUSED_ROUNDINGS), Status.FLAT_KERNEL)
    return sample.replace(status=first(sample.status, status))


def _is_flat(variation: Any, roundings: int) -> Array:
    variation = variation if is_hidden(variation) else np.asarray(lax.stop_gradient(variation))
    least = roundings * epsilon(variation.dtype) / default_tol(variation.dtype)
    return (variation > 0) & (variation < least)


@compiled
def _anchored(sample: Sample) -> Sample:
    assert sample.variation is not None
    kernel = Anchored.at_mean(sample.kernel, sample.points)
    diagonal = kernel.diagonal(sample.points).astype(sample.dtype)
    before, after = lax.stop_gradient((sample.diagonal.mean(), diagonal.mean()))
    # The solvers square the entries' rounding, and nothing is gained where that underflows.
    gained = jnp.square(epsilon(sample.dtype) * after) > jnp.finfo(sample.dtype).tiny
    variation = sample.variation * jnp.where(gained, before / after, 1)
    return sample.replace(anchored=kernel, diagonal=diagonal, variation=variation)
