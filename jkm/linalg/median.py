"""The median by bisection, which is many times faster than XLA's sort."""

import jax.numpy as jnp
from jax import Array, lax


def middle_positions(values: Array) -> Array:
    """Return the flat positions of the two middle values among the positive entries."""
    values = lax.stop_gradient(values).ravel()
    count = (values > 0).sum(dtype=jnp.int32)
    values = jnp.where(values > 0, values, jnp.inf)

    def up_to(bound: Array) -> tuple[Array, Array, Array]:
        """Count the values up to `bound`, and find its neighbours on each side."""
        low = values <= bound
        below, above = jnp.where(low, values, 0).max(), jnp.where(low, jnp.inf, values).min()
        return low.sum(dtype=jnp.int32), below, above

    def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low + high) / 2
        seen, below, above = up_to(jnp.where(middle < high, middle, low))
        enough = 2 * seen >= count
        return jnp.where(enough, low, above), jnp.where(enough, below, high)

    # Both ends are always values, so the search ends after about log2(count) passes.
    bracket = values.min(), jnp.where(values < jnp.inf, values, 0).max()
    lower, _ = lax.while_loop(lambda b: b[0] < b[1], halve, bracket)
    seen, _, above = up_to(lower)
    upper = jnp.where(2 * seen > count, lower, above)
    return jnp.stack([jnp.argmax(values == lower), jnp.argmax(values == upper)])
