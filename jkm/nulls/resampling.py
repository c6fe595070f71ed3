"""P-values by resampling."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon

# A resampled statistic within this many roundings of the observed one ties with it.
TIE = 100


def log_resampled(
    observed: Array, resample: Callable[[Array], Array], count: int, key: Array | None, scale: Array
) -> Array:
    """Return `log((1 + #{null ≥ observed}) / (count + 1))`. Rounding is relative to `scale`."""
    null = lax.map(resample, jax.random.split(jax.random.key(0) if key is None else key, count))
    reached = (null >= observed - TIE * epsilon(observed.dtype) * scale).sum()
    return jnp.log((1 + reached).astype(observed.dtype) / (count + 1))


def shuffle(key: Array, n: int, groups: Array | None) -> Array:
    """Draw a permutation of n rows that keeps each row within its group."""
    if groups is None:
        return jax.random.permutation(key, n)
    shuffled = jax.random.permutation(key, n)
    within = shuffled[jnp.argsort(groups[shuffled])]
    return jnp.zeros_like(within).at[jnp.argsort(groups)].set(within)
