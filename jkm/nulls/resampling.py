"""P-values by resampling."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon
from jkm.linalg.tiles import map_rows
from jkm.nulls.distributions import ResampledNull

# A resampled statistic within this many roundings of the observed one ties with it.
TIE = 100
BATCH_ENTRIES = 2**20
# An index this short leaves enough random bits in a word that under 0.1% of the rows tie.
PACKED_BITS = 11


def log_resampled(
    observed: Array,
    resample: Callable[[Array], Array],
    count: int,
    key: Array | None,
    scale: Array,
    entries: int,
) -> tuple[Array, ResampledNull]:
    """Return `log((1 + #{null ≥ observed}) / (count + 1))`, and the null less `observed`.

    Rounding is relative to `scale`, and one resample takes memory for this many `entries`.
    """
    root = jax.random.key(0) if key is None else key
    batch = jax.vmap(lambda i: resample(jax.random.fold_in(root, i)))
    values = map_rows(batch, jnp.arange(count), max(1, BATCH_ENTRIES // entries))
    ties = jnp.abs(values - observed) <= TIE * epsilon(observed.dtype) * scale
    null = ResampledNull(jnp.where(ties, 0, values - observed))
    return null.log_tail(0), null


def _permutation(key: Array, n: int) -> Array:
    index_bits = (n - 1).bit_length()
    if index_bits > PACKED_BITS:
        return jax.random.permutation(key, n)
    # Sorting one array is several times faster than sorting keys together with their indices.
    packed = jax.random.bits(key, (n,), jnp.uint32) << index_bits | jnp.arange(n, dtype=jnp.uint32)
    return (lax.sort(packed, is_stable=False) & (2**index_bits - 1)).astype(jnp.int32)


def shuffle(key: Array, n: int, groups: Array | None) -> Array:
    """Draw a permutation of n rows that keeps each row within its group."""
    shuffled = _permutation(key, n)
    if groups is None:
        return shuffled
    within = shuffled[jnp.argsort(groups[shuffled])]
    return jnp.zeros_like(within).at[jnp.argsort(groups)].set(within)
