"""The chance that a permutation reproduces the observed table, below which no p-value can lie.

It matters where few rows differ from the rest, and the null is a handful of lumps.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jkm.base.precision import RESOLUTION, epsilon
from jkm.base.sharding import replicated

# An odd number whose bits look random: 2³² over the golden ratio.
SCRAMBLE = np.uint32(0x9E3779B9)


def log_table_probability(x: Array, y: Array, dtype: DTypeLike) -> Array:
    """Return `log(Πrᵢ!·Πcⱼ! / (n!·Πnᵢⱼ!))` for the counts of equal rows in x, in y and in both."""
    of_x, of_y = _keys(x), _keys(y)
    # The barrier keeps the compiler from sorting constants.
    keys = lax.optimization_barrier(replicated(jnp.stack([of_x, of_y, _mix(of_x) + of_y])))
    keys = lax.sort(keys, is_stable=False)
    before = jax.vmap(jnp.searchsorted)(keys, keys)
    # `n!/Πc!` is a product over the sorted rows, of each one's place over its place in its run.
    places = (jnp.arange(len(x)) - before + 1).astype(dtype)
    orders_x, orders_y, orders_both = jnp.log1p(before.astype(dtype) / places).sum(axis=1)
    return orders_both * (1 - RESOLUTION * epsilon(dtype)) - orders_x - orders_y


def _keys(points: Array) -> Array:
    """Return 32 bits for each row, which are equal for equal rows and rarely otherwise."""
    points = jnp.where(points == 0, 0, points)  # Zero has two signs.
    wide = points if points.dtype.itemsize >= 4 else points.astype(jnp.int32)
    words = lax.bitcast_convert_type(wide, jnp.uint32).reshape(len(points), -1)
    salted = words + SCRAMBLE * jnp.arange(words.shape[1], dtype=jnp.uint32)
    return _mix(_mix(salted)).sum(axis=1, dtype=jnp.uint32)


def _mix(words: Array) -> Array:
    return (words ^ (words >> 16)) * SCRAMBLE
