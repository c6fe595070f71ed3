"""The median by bisection, which is many times faster than XLA's sort."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

BITS = np.array([0, *(1 << i for i in reversed(range(31)))], np.int32)

State = tuple[Array, Array, Array]


def middle_positions(values: Array) -> Array:
    """Return the flat positions of the two middle values among the positive entries."""
    # Positive floats are ordered like their bits, and integer reductions are the fast ones.
    bits = lax.bitcast_convert_type(values.astype(jnp.float32).ravel(), jnp.int32)
    bits = lax.optimization_barrier(bits)

    # Each reduction costs several kernels to compile, so the first step does the counting too.
    def settle(state: State, bit: Array) -> tuple[State, None]:
        upper, reached, total = state
        count = (bits >= jnp.maximum(upper | bit, 1)).sum(dtype=jnp.int32)
        total = jnp.maximum(total, count)
        enough = 2 * count >= total
        return (upper | bit * enough, jnp.where(enough, count, reached), total), None

    zero = jnp.zeros((), jnp.int32)
    (upper, reached, total), _ = lax.scan(settle, (zero, zero, zero), jnp.asarray(BITS))
    middles = jnp.stack([upper - (2 * reached == total), upper])
    return jnp.where(bits <= middles[:, None], bits, 0).argmax(axis=1)
