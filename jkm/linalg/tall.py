"""Tall matrices that are either held or computed a tile of rows at a time."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jkm.base.records import Record
from jkm.linalg.tiles import map_rows, matmul, rows_per_tile, sum_rows

# A symmetric product wider than this is computed in strips of its lower triangle.
WHOLE_WIDTH = 512
STRIPS = 4
# A tile has at least this many rows, so that adding its product to a sum costs little.
LEAST_ROWS = 1024


class Tiled(Record):
    """The matrix `entries(rows).T @ right`, which is never held.

    `rows` is a pytree with one entry for each row, and `entries` maps any part of it to a tile.
    Tiles are transposed, since products over their long axis are then fastest.
    """

    rows: Any
    entries: Partial
    right: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return jax.eval_shape(Tiled.tile, self, self.rows).shape[::-1]

    @property
    def most(self) -> int:
        """The rows of one tile."""
        return max(rows_per_tile(self.shape[1]), LEAST_ROWS)

    def tile(self, rows: Any) -> Array:
        """Return the transpose of some rows."""
        return self.entries(rows) if self.right is None else self.right.T @ self.entries(rows)

    def __getitem__(self, rows: Array | slice) -> Tiled:
        return self.replace(rows=jax.tree.map(lambda a: a[rows], self.rows))

    def __matmul__(self, b: Array) -> Array:
        b = b if self.right is None else self.right @ b
        return map_rows(lambda rows: (b.T @ self.entries(rows)).T, self.rows, self.most)


type Tall = Array | Tiled


def times(tall: Tall, square: Array) -> Tall:
    """Return `tall @ square`, held only if `tall` is."""
    if not isinstance(tall, Tiled):
        return tall @ square
    return tall.replace(right=square if tall.right is None else tall.right @ square)


def by_rows[T](function: Callable[..., T], tall: Tall, *others: Array) -> T:
    """Return `function(tall, *others)`, for a function that treats each row on its own."""
    if not isinstance(tall, Tiled):
        return function(tall, *others)
    return map_rows(lambda t: function(tall.tile(t[0]).T, *t[1]), (tall.rows, others), tall.most)


def held(tall: Tall) -> Array:
    """Return the whole matrix."""
    return by_rows(lambda rows: rows, tall)


def row_squares(tall: Tall) -> Array:
    """Return the squared length of each row."""
    return by_rows(lambda rows: jnp.square(rows).sum(axis=1), tall)


def inner(a: Tall, b: Tall) -> Array:
    """Return `aᵀb`."""
    if not isinstance(a, Tiled):
        return inner(b, a).T if isinstance(b, Tiled) else a.T @ b
    if not isinstance(b, Tiled):
        product = sum_rows(lambda rows, b: matmul(a.entries(rows), b), a.rows, b, a.most)
        return product if a.right is None else a.right.T @ product

    def term(rows: Any, used: Array) -> Array:
        return a.tile(rows[0]) @ (b.tile(rows[1]) * used).T

    return sum_rows(term, (a.rows, b.rows), jnp.ones(a.shape[0], bool), a.most)


def inner_products(tall: Tall) -> Array:
    """Return `tallᵀ tall`."""
    if not isinstance(tall, Tiled):
        return tall.T @ tall
    n, width = tall.shape
    count = STRIPS if width > WHOLE_WIDTH else 1
    spans = list(itertools.pairwise(width * i // count for i in range(count + 1)))

    def strips(rows: Any, used: Array) -> list[Array]:
        tile = tall.tile(rows) * used
        return [tile[start:stop] @ tile[:stop].T for start, stop in spans]

    sums = sum_rows(strips, tall.rows, jnp.ones(n, bool), tall.most)
    lower = jnp.tril(jnp.vstack([jnp.pad(s, [(0, 0), (0, width - s.shape[1])]) for s in sums]))
    return lower + jnp.tril(lower, -1).T
