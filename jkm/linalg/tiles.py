"""Products with a matrix that is only ever computed a tile at a time."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")
Block = Callable[[Array, Array], Array]

# A tile of this shape stays in the last-level cache, and is large enough to share between cores.
TILE_ROWS = 256
TILE_COLUMNS = 4096


def split(array: Array, most: int, mode: str = "edge") -> Array:
    """Cut the rows into equal tiles of at most `most`, padding the last, along a new first axis."""
    count = math.ceil(len(array) / most)
    size = math.ceil(len(array) / count)
    padding = [(0, count * size - len(array))] + [(0, 0)] * (array.ndim - 1)
    return jnp.pad(array, padding, mode).reshape(count, size, *array.shape[1:])


def map_rows(function: Callable[[Array], T], rows: Array, most: int = TILE_ROWS) -> T:
    """Apply `function` to tiles of rows and join the results. Gradients recompute each tile."""
    if len(rows) <= most:
        return function(rows)
    tiles = lax.map(jax.checkpoint(function, prevent_cse=False), split(rows, most))
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[: len(rows)], tiles)


def tiled_product(block: Block, x: Array, y: Array, vectors: Array) -> Array:
    """Return `block(x, y) @ vectors` without holding the block."""
    if len(y) <= TILE_COLUMNS:
        rows = max(TILE_ROWS, TILE_ROWS * TILE_COLUMNS // len(y))
        return map_rows(lambda tile: matmul(block(tile, y), vectors), x, rows)
    columns = split(y, TILE_COLUMNS), split(vectors, TILE_COLUMNS, "constant")

    def strip(tile: Array) -> Array:
        term = jax.checkpoint(lambda c: matmul(block(tile, c[0]), c[1]), prevent_cse=False)
        return lax.map(term, columns).sum(axis=0)

    return map_rows(strip, x)


def matmul(matrix: Array, vectors: Array) -> Array:
    """Return `matrix @ vectors`. XLA's vector product is twice as fast as that with one column."""
    return (matrix @ vectors[:, 0])[:, None] if vectors.shape[1:] == (1,) else matrix @ vectors


def inner_products(tall: Array) -> Array:
    """Return `tallᵀ tall`."""
    return tall.T @ tall
