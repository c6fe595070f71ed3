"""Which rows are equal, by sorting a hash of each."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.sharding import replicated

# An odd number whose bits look random: 2³² over the golden ratio.
SCRAMBLE = np.uint32(0x9E3779B9)


def table_keys(x: Array, y: Array) -> Array:
    """Return 32 bits for each row of x, of y and of both, which are rarely equal unless it is."""
    of_x, of_y = _keys(x), _keys(y)
    # The barrier keeps the compiler from sorting constants.
    return lax.optimization_barrier(replicated(jnp.stack([of_x, of_y, _mix(of_x) + of_y])))


def run_starts(ordered: Array) -> Array:
    """Return the position at which each key first occurs, in rows of sorted keys."""
    return jax.vmap(jnp.searchsorted)(ordered, ordered)


def _keys(points: Array) -> Array:
    points = jnp.where(points == 0, 0, points)  # Zero has two signs.
    wide = points if points.dtype.itemsize >= 4 else points.astype(jnp.int32)
    words = lax.bitcast_convert_type(wide, jnp.uint32).reshape(len(points), -1)
    salted = words + SCRAMBLE * jnp.arange(words.shape[1], dtype=jnp.uint32)
    return _mix(_mix(salted)).sum(axis=1, dtype=jnp.uint32)


def _mix(words: Array) -> Array:
    return (words ^ (words >> 16)) * SCRAMBLE
