"""The median by bisection, which is many times faster than XLA's sort."""

import jax.numpy as jnp
from jax import Array, lax


def middle_positions(values: Array) -> Array:
    """Return the flat positions of the two middle values among the positive entries."""
    # Positive floats are ordered like their bits, and integer reductions are the fast ones.
    bits = lax.bitcast_convert_type(values.astype(jnp.float32).ravel(), jnp.int32)
    count = (bits > 0).sum(dtype=jnp.int32)

    def at_least(bound: Array) -> Array:
        return (bits >= bound).sum(dtype=jnp.int32)

    def settle_bit(i: Array, known: Array) -> Array:
        trial = known | (1 << (30 - i)).astype(jnp.int32)
        return jnp.where(2 * at_least(trial) >= count, trial, known)

    upper = lax.fori_loop(0, 31, settle_bit, jnp.zeros((), jnp.int32))
    lower = jnp.where(2 * at_least(upper) > count, upper, jnp.where(bits < upper, bits, 0).max())
    positions = jnp.arange(len(bits), dtype=jnp.int32)
    return jnp.stack([jnp.where(bits == middle, positions, 0).max() for middle in (lower, upper)])
