"""The partial Cholesky factor, which pivots in blocks."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon

# Pivots added by one matrix product, and the candidates that they are chosen from.
BLOCK = 32
CANDIDATES = 2 * BLOCK
# A residual below this many roundings of its diagonal entry is noise.
NOISE = 8


class PartialCholesky(NamedTuple):
    """`K ≈ factor @ factor.T`, exact on the `pivots`. Columns from `rank` on are zero."""

    factor: Array
    pivots: Array
    residual: Array
    rank: Array
    rounds: Array

    @classmethod
    def empty(cls, diagonal: Array) -> PartialCholesky:
        """Return the factor of rank zero."""
        zero = jnp.zeros((), jnp.int32)
        factor = jnp.zeros((len(diagonal), 0), diagonal.dtype)
        return cls(factor, jnp.zeros(0, jnp.int32), diagonal, zero, zero)

    def significant(self, diagonal: Array) -> Array:
        """Return the residual diagonal, with what is only rounding set to zero."""
        noise = NOISE * epsilon(diagonal.dtype) * diagonal
        return jnp.where(self.residual > noise, self.residual, 0)

    def truncate(self, width: int) -> PartialCholesky:
        """Keep the first `width` columns, which are the factor of the first `width` pivots."""
        residual = self.residual + (self.factor[:, width:] ** 2).sum(axis=1)
        rank = jnp.minimum(self.rank, width)
        return self._replace(
            factor=self.factor[:, :width], pivots=self.pivots[:width], residual=residual, rank=rank
        )


def extend(
    state: PartialCholesky,
    entries: Callable[[Array | slice, Array], Array],
    diagonal: Array,
    draws: Array,
    target: Array,
    width: int,
) -> PartialCholesky:
    """Add pivots until the mean residual is at most `target`, or no block fits in `width`.

    `entries(rows, columns)` gives a block of K, and `draws` are exponential variates, one a row.
    The pivots do not depend on `width`, so a factor that is widened later is the same factor.
    """

    def unfinished(state: PartialCholesky) -> Array:
        room = (state.rank + BLOCK <= width) & (state.rounds < width)
        return room & (state.significant(diagonal).mean() > target)

    def add_block(state: PartialCholesky) -> PartialCholesky:
        residual = state.significant(diagonal)
        candidates = _sample(residual, jnp.roll(draws, state.rounds * (CANDIDATES + 1)))
        known = state.factor[candidates]
        schur = entries(candidates, candidates) - known @ known.T

        # Rows outside the block magnify rounding by their residual over the pivot's. Below this
        # geometric mean that error would exceed the pivot, so it waits for a later block.
        noise = NOISE * epsilon(diagonal.dtype) * diagonal[candidates]
        least = jnp.maximum(jnp.maximum(noise, target), jnp.sqrt(noise * residual.max()) / 2)
        chosen, lower, inverse, count = _pivot(schur, residual[candidates], least, candidates)

        pivots = candidates[chosen]
        columns = (entries(slice(None), pivots) - state.factor @ known[chosen].T) @ inverse.T
        rows = jnp.where(jnp.arange(BLOCK) < count, pivots, len(diagonal))
        columns = columns.at[rows].set(lower, mode="drop")
        return PartialCholesky(
            lax.dynamic_update_slice_in_dim(state.factor, columns, state.rank, axis=1),
            lax.dynamic_update_slice_in_dim(state.pivots, pivots, state.rank, axis=0),
            (state.residual - (columns**2).sum(axis=1)).at[rows].set(0, mode="drop"),
            state.rank + count,
            state.rounds + 1,
        )

    extra = width - len(state.pivots)
    state = state._replace(
        factor=jnp.pad(state.factor, [(0, 0), (0, extra)]), pivots=jnp.pad(state.pivots, (0, extra))
    )
    return lax.while_loop(unfinished, add_block, state)


def _sample(residual: Array, draws: Array) -> Array:
    """Draw one row from each of the interleaved groups, in proportion to its residual."""
    n = len(residual)
    score = jnp.where(residual == residual.max(), 1 / epsilon(draws.dtype), 1) / (draws + 1e-6)
    groups = jnp.pad(residual * score, (0, -n % CANDIDATES)).reshape(-1, CANDIDATES)
    rows = groups.argmax(axis=0) * CANDIDATES + jnp.arange(CANDIDATES)
    return jnp.minimum(rows, n - 1).astype(jnp.int32)


def _pivot(
    schur: Array, residual: Array, least: Array, rows: Array
) -> tuple[Array, Array, Array, Array]:
    """Factor the candidates' block greedily.

    Return the pivots, their triangle, its inverse and their count. The inverse grows in further
    columns beside the factor, as in Gauss-Jordan elimination.
    """
    State = tuple[Array, Array, Array, Array]

    def unfinished(state: State) -> Array:
        count, _, _, residual = state
        return (count < BLOCK) & (residual > least).any()

    def step(state: State) -> State:
        count, chosen, factor, residual = state
        pivot = jnp.where(residual > least, residual, 0).argmax().astype(jnp.int32)
        itself = rows == rows[pivot]
        row = jnp.append(schur[pivot], jnp.arange(BLOCK) == count) - factor[:, pivot] @ factor
        row = jnp.where(jnp.pad(itself, (0, BLOCK)), residual[pivot], row)
        row = row * lax.rsqrt(residual[pivot])
        residual = jnp.where(itself, 0, residual - row[:CANDIDATES] ** 2)
        return count + 1, chosen.at[count].set(pivot), factor.at[count].set(row), residual

    factor = jnp.zeros((BLOCK, CANDIDATES + BLOCK), schur.dtype)
    start = jnp.zeros((), jnp.int32), jnp.zeros(BLOCK, jnp.int32), factor, residual
    count, chosen, factor, _ = lax.while_loop(unfinished, step, start)
    return chosen, jnp.tril(factor.T[chosen]), factor[:, CANDIDATES:], count
