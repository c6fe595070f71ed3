"""Products with a matrix that is only ever computed a tile at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.resources import platform
from jkm.base.sharding import replicated, shard_count

Block = Callable[[Array, Array], Array]

# Fewer rows than this waste a matrix product, however wide they are.
LEAST_ROWS = 32


def rows_per_tile(width: int) -> int:
    """Return how many rows of this width fill one of the platform's tiles."""
    return max(platform().tile ** 2 // width, LEAST_ROWS)


def split(array: Array, most: int, mode: str = "edge") -> Array:
    """Cut the rows into equal tiles of at most `most`, padding the last, along a new first axis."""
    return Tiling(len(array), 1, math.ceil(len(array) / most)).split(array, mode)


class Tiling(NamedTuple):
    """A cut of n rows into `count` tiles. Each tile has an equal part of every device's rows."""

    n: int
    shards: int
    count: int  # type: ignore[assignment]

    @classmethod
    def of(cls, rows: Any, most: int) -> Tiling:
        """Return the cut of a pytree's rows that gives a device at most this many at a time."""
        n, shards = len(jax.tree.leaves(rows)[0]), shard_count(rows)
        shards = math.gcd(n, shards)
        return cls(n, shards, math.ceil(n / shards / most))

    def split[T](self, rows: T, mode: str = "edge") -> T:
        """Stack the tiles along a new first axis."""
        own = self.n // self.shards

        def cut(array: Array) -> Array:
            rest = array.shape[1:]
            padding = [(0, 0), (0, -own % self.count)] + [(0, 0)] * len(rest)
            padded = jnp.pad(array.reshape(self.shards, own, *rest), padding, mode)
            tiles = padded.reshape(self.shards, self.count, -1, *rest).swapaxes(0, 1)
            return tiles.reshape(self.count, -1, *rest)

        return jax.tree.map(cut, rows)

    def join[T](self, tiles: T) -> T:
        """Undo `split`."""

        def glue(array: Array) -> Array:
            rest = array.shape[2:]
            parts = array.reshape(self.count, self.shards, -1, *rest).swapaxes(0, 1)
            unpadded = parts.reshape(self.shards, -1, *rest)[:, : self.n // self.shards]
            return unpadded.reshape(self.n, *rest)

        return jax.tree.map(glue, tiles)


def _recomputed[T](function: Callable[..., T]) -> Callable[..., T]:
    return jax.checkpoint(function, prevent_cse=False)


def map_rows[T](function: Callable[[Any], T], rows: Any, most: int) -> T:
    """Apply `function` to tiles of rows and join the results. Gradients recompute each tile."""
    tiling = Tiling.of(rows, most)
    if tiling.count == 1:
        return function(rows)
    return tiling.join(lax.map(_recomputed(function), tiling.split(rows)))


def sum_rows[T](function: Callable[[Any, Any], T], rows: Any, weights: Any, most: int) -> T:
    """Sum `function(rows, weights)` over tiles. Rows whose weights are zero must add nothing."""
    tiling = Tiling.of((rows, weights), most)
    if tiling.count == 1:
        return function(rows, weights)
    tiles, term = (tiling.split(rows), tiling.split(weights, "constant")), _recomputed(function)
    shapes = jax.eval_shape(term, *jax.tree.map(lambda a: a[0], tiles))
    zero = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), shapes)
    return lax.scan(lambda sums, t: (jax.tree.map(jnp.add, sums, term(*t)), None), zero, tiles)[0]


def tiled_product(block: Block, x: Array, y: Array, vectors: Array) -> Array:
    """Return `block(x, y) @ vectors` without holding the block."""

    def strip(y: Array, vectors: Array) -> Array:
        y, vectors = replicated((y, vectors))
        return map_rows(lambda x: matmul(block(x, y), vectors), x, rows_per_tile(len(y)))

    return sum_rows(strip, y, vectors, 4 * platform().tile // shard_count((y, vectors)))


def symmetric_product(block: Block, x: Array, vectors: Array) -> Array:
    """Return `block(x, x) @ vectors`, computing only one of each pair of mirrored tiles."""
    tiling = Tiling.of((x, vectors), int(platform().tile / shard_count((x, vectors)) ** 0.5))
    if tiling.count <= 2:
        return tiled_product(block, x, x, vectors)
    # With an odd count, the first half of the cyclic offsets meets each pair of tiles once.
    tiling = tiling._replace(count=tiling.count | 1)
    rows = tiling.split(x), tiling.split(vectors, "constant")

    def both_ways(pair: Any) -> tuple[Array, Array]:
        (x, u), (y, v) = pair[0], replicated(pair[1])
        tile = block(x, y)
        return matmul(tile, v), (u.T @ tile).T

    def diagonal(offset: Array) -> Array:
        partners = jax.tree.map(lambda a: jnp.roll(a, offset, axis=0), rows)
        own, mirrored = lax.map(_recomputed(both_ways), (rows, partners))
        return own + jnp.roll(mirrored, -offset, axis=0) * (offset > 0)

    def add(total: Array, offset: Array) -> tuple[Array, None]:
        return total + _recomputed(diagonal)(offset), None

    return tiling.join(lax.scan(add, jnp.zeros_like(rows[1]), jnp.arange(tiling.count // 2 + 1))[0])


def matmul(matrix: Array, vectors: Array) -> Array:
    """Return `matrix @ vectors`. XLA's vector product is twice as fast as that with one column."""
    if vectors.shape[1:] != (1,):
        return matrix @ vectors
    # Float64 has one precision only, and asking for the highest halves the speed.
    precision = "default" if matrix.dtype == jnp.float64 else None
    return jnp.matmul(matrix, vectors[:, 0], precision=precision)[:, None]
