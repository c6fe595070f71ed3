"""Inner products between sparse rows whose columns are named by 64-bit keys."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.linalg.tiles import split

# One scattered product takes as long as this many within a matrix product.
SCATTER_COST = 256
# Frequent keys in one matrix product, and products of rare keys in one scatter.
DENSE_KEYS = 128
SCATTERED_PAIRS = 2**15


class SparseRows(NamedTuple):
    """Three (n, slots) arrays: the halves of each key, and its value, which is zero in padding."""

    high: Array
    low: Array
    values: Array


def sparse_products(x: SparseRows, y: SparseRows) -> Array:
    """Return the (n, m) matrix of inner products, in O(nm + (n + m)·slots) memory.

    The keys of the smaller side are sorted, and those of the other are looked up in them. Keys
    that many rows share go through matrix products, and the rest are added pair by pair. The
    loops have no derivative.
    """
    if x.values.size < y.values.size:
        return sparse_products(y, x).T
    (n, x_slots), (m, y_slots) = x.values.shape, y.values.shape
    size = y.values.size
    positions = jnp.arange(size, dtype=jnp.int32)

    high, low, order = lax.sort((y.high.ravel(), y.low.ravel(), positions), num_keys=2)
    y_values, y_rows = y.values.ravel()[order], order // y_slots
    # A run of equal keys is known by its first position.
    changes = (high != jnp.roll(high, 1)) | (low != jnp.roll(low, 1))
    y_runs = lax.cummax(jnp.where(changes, positions, 0))
    lengths = jnp.zeros(size, jnp.int32).at[y_runs].add(1)

    x_values = x.values.ravel()
    x_rows = jnp.arange(x_values.size, dtype=jnp.int32) // x_slots
    x_runs, found = _find(high, low, x.high.ravel(), x.low.ravel())
    found &= x_values != 0
    pairs = lengths * jnp.zeros(size, jnp.float32).at[x_runs].add(found.astype(jnp.float32))
    frequent = pairs * SCATTER_COST > float(n * m)

    width = min(DENSE_KEYS, size)
    columns = jnp.where(frequent, jnp.cumsum(frequent, dtype=jnp.int32) - 1, -1)
    x_columns, y_columns = jnp.where(found, columns[x_runs], -1), columns[y_runs]

    def add_frequent(chunk: Array, total: Array) -> Array:
        def dense(count: int, rows: Array, columns: Array, values: Array) -> Array:
            local = jnp.where(columns // width == chunk, columns % width, width)
            return jnp.zeros((count, width), values.dtype).at[rows, local].add(values, mode="drop")

        left, right = dense(n, x_rows, x_columns, x_values), dense(m, y_rows, y_columns, y_values)
        return total + left @ right.T

    total = jnp.zeros((n, m), x_values.dtype)
    total = lax.fori_loop(0, columns.max() // width + 1, add_frequent, total)

    # Each rare entry of x is paired with its run. The pairs are numbered within groups of entries
    # that are small enough for the numbers to fit in 32 bits.
    partners = jnp.where(found & ~frequent[x_runs], lengths[x_runs], 0)
    groups = [split(a, 2**30 // m, "constant") for a in (partners, x_rows, x_runs, x_values)]
    step = min(SCATTERED_PAIRS, n * m)

    def add_rare(total: Array, group: list[Array]) -> tuple[Array, None]:
        partners, rows, runs, values = group
        ends = jnp.cumsum(partners, dtype=jnp.int32)

        def add_pairs(chunk: Array, total: Array) -> Array:
            pair = chunk * step + jnp.arange(step, dtype=jnp.int32)
            i = jnp.minimum(jnp.searchsorted(ends, pair, side="right"), len(ends) - 1)
            j = jnp.minimum(runs[i] + ends[i] - 1 - pair, size - 1)
            products = jnp.where(pair < ends[-1], values[i] * y_values[j], 0)
            return total.at[rows[i], y_rows[j]].add(products)

        return lax.fori_loop(0, -(-ends[-1] // step), add_pairs, total), None

    return lax.scan(add_rare, total, groups)[0]


def _find(high: Array, low: Array, key_high: Array, key_low: Array) -> tuple[Array, Array]:
    """Return the first position of each key among the sorted ones, and whether it is there."""
    last = len(high) - 1

    def halve(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        start, stride = state
        probe = jnp.minimum(start + stride - 1, last)
        before = (high[probe] < key_high) | ((high[probe] == key_high) & (low[probe] < key_low))
        return jnp.where(before, start + stride, start), stride // 2

    bits = max(last.bit_length(), 1)
    start = jnp.zeros(key_high.shape, jnp.int32), jnp.int32(2 ** (bits - 1))
    at = jnp.minimum(lax.fori_loop(0, bits, halve, start)[0], last)
    return at, (high[at] == key_high) & (low[at] == key_low)
