"""The chance that a permutation reproduces the observed table, below which no p-value can lie.

It matters where few rows differ from the rest, and the null is a handful of lumps.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jkm.base.precision import RESOLUTION, epsilon
from jkm.linalg.ties import run_starts, table_keys


def log_table_probability(x: Array, y: Array, dtype: DTypeLike) -> Array:
    """Return `log(Πrᵢ!·Πcⱼ! / (n!·Πnᵢⱼ!))` for the counts of equal rows in x, in y and in both."""
    before = run_starts(lax.sort(table_keys(x, y), is_stable=False))
    # `n!/Πc!` is a product over the sorted rows, of each one's place over its place in its run.
    places = (jnp.arange(len(x)) - before + 1).astype(dtype)
    orders_x, orders_y, orders_both = jnp.log1p(before.astype(dtype) / places).sum(axis=1)
    return orders_both * (1 - RESOLUTION * epsilon(dtype)) - orders_x - orders_y
