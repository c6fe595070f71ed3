"""The problem of `boxed` for a large matrix, of which only a few rows are computed at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon
from jkm.linalg.boxed import Point, descend
from jkm.linalg.tiles import Block

# Variables that move in one step. A large set saves values of K, which features make cheap.
WORKING_SET = 1024
FEATURE_WORKING_SET = 256
# A step narrows the gap within its working set by this factor. More is wasted as the rest move.
STEP_PROGRESS = 0.3
# Variables that look settled are set aside until the gap among the rest narrows by this factor,
# or for this many steps.
PHASE_PROGRESS = 0.3
PHASE_STEPS = 50
# With this much rounding beside targets of ±1, the search would only wander.
LOST = 0.1
# The residual is updated in tiles of this shape, of which only those that matter are computed.
TILE_ROWS = 1024
TILE_COLUMNS = 128

State = tuple[Point, Array]


class Solution(NamedTuple):
    """The last iterate, the steps it took, and the rounding error to expect in its residual."""

    point: Point
    steps: Array
    rounding: Array


class Matrix(NamedTuple):
    """`K = block(points, points)`, or without `block` the points' inner products."""

    block: Block | None
    points: Array
    diagonal: Array

    def select(self, rows: Array) -> Matrix:
        """Return the matrix of some of the points."""
        return Matrix(self.block, self.points[rows], self.diagonal[rows])

    def dense(self) -> Array:
        """Return K."""
        x = self.points
        return x @ x.T if self.block is None else self.block(x, x)

    def rounding(self, point: Point) -> Array:
        """Return the slope below which a step is lost in the rounding of the values."""
        terms = jnp.sqrt(self.diagonal) * point.values
        largest = self.diagonal.max(where=point.low < point.high, initial=0)
        return 4 * epsilon(terms.dtype) * (1 + jnp.sqrt(largest) * jnp.linalg.norm(terms))

    def product(self, start: Array | int, stop: Array, columns: Array, change: Array) -> Array:
        """Return `K[:, columns] @ change` in rows `start` to `stop`, and zero elsewhere."""
        block, points, n = self.block, self.points, len(self.points)
        wanted = (jnp.arange(n) >= start) & (jnp.arange(n) < stop)
        if block is None:
            return jnp.where(wanted, points @ (change @ points[columns]), 0)
        height, padding = min(TILE_ROWS, n), (0, -len(change) % TILE_COLUMNS)
        order = jnp.argsort(change == 0)
        columns, change = (jnp.pad(a[order], padding) for a in (columns, change))
        columns, change = (a.reshape(-1, TILE_COLUMNS) for a in (columns, change))
        used = change.any(axis=1).sum()

        def strip(i: Array, result: Array) -> Array:
            tile = lax.dynamic_slice_in_dim(points, start + i * height, height)

            def add(j: Array, total: Array) -> Array:
                return total + block(tile, points[columns[j]]) @ change[j]

            total = lax.fori_loop(0, used, add, jnp.zeros(height, change.dtype))
            return lax.dynamic_update_slice_in_dim(result, total, start + i * height, 0)

        strips = (stop - start + height - 1) // height
        return jnp.where(wanted, lax.fori_loop(0, strips, strip, jnp.zeros(n, change.dtype)), 0)


def minimize(matrix: Matrix, start: Point, tol: Array, steps: int) -> Solution:
    """Descend from `start` until the gap is below `tol` or the rounding, or `steps` are spent.

    The targets y must be of order 1. Variables whose bounds are equal cost no values of K.
    """
    size = FEATURE_WORKING_SET if matrix.block is None else WORKING_SET
    whole = matrix.dense() if len(matrix.points) <= size else None

    def advance(state: State) -> State:
        point, count = state
        if whole is None:
            return _phase(matrix, point, count, tol, steps, size)
        values = descend(whole, point, jnp.maximum(tol, matrix.rounding(point)) / 2)
        residual = start.residual - whole @ (values - start.values)
        return point._replace(values=values, residual=residual), count + 1

    state = start, jnp.zeros((), jnp.int32)
    point, count = lax.while_loop(_unfinished(matrix, tol, steps), advance, state)
    return Solution(point, count, matrix.rounding(point))


def _unfinished(matrix: Matrix, goal: Array, steps: Array | int) -> Callable[[tuple], Array]:
    """Return a loop's condition, which is false on NaN."""

    def unfinished(state: tuple) -> Array:
        rounding = matrix.rounding(state[0])
        return (state[0].gap > jnp.maximum(goal, rounding)) & (rounding < LOST) & (state[1] < steps)

    return unfinished


def _phase(matrix: Matrix, point: Point, count: Array, tol: Array, steps: int, size: int) -> State:
    """Take steps among the variables that are in doubt, and then bring the rest up to date."""
    movable = point.low < point.high
    doubtful = (point.rising >= point.falling.min()) | (point.falling <= point.rising.max())
    # Rows that need the same work become neighbours, so that tiles can skip the others.
    order = jnp.argsort(jnp.where(point.free, 0, jnp.where(doubtful, 1, 3 - movable)))
    matrix, before = matrix.select(order), point.select(order)
    index, active = jnp.arange(len(order)), doubtful.sum()
    hands = active // size
    pinned = before._replace(
        low=jnp.where(index < active, before.low, before.values),
        high=jnp.where(index < active, before.high, before.values),
    )

    def step(state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        point, count, recent = state
        # At first the steepest variables are alike and few can move, so all are dealt out once.
        dealt = jnp.arange(size) * hands + count
        chosen = jnp.where(count < hands, dealt, _choose(point, recent, size))
        part = point.select(chosen)
        floor = jnp.maximum(tol, matrix.rounding(point)) / 2
        target = jnp.maximum(STEP_PROGRESS * part.gap, floor)
        values = descend(matrix.select(chosen).dense(), part, target)
        residual = point.residual - matrix.product(0, active, chosen, values - part.values)
        point = point._replace(values=point.values.at[chosen].set(values), residual=residual)
        return point, count + 1, jnp.zeros_like(recent).at[chosen].set(True)

    # Once all that are in doubt fit in one working set, they are finished in one phase.
    goal = jnp.maximum(PHASE_PROGRESS * point.gap * (active > size), tol)
    unfinished = _unfinished(matrix, goal, jnp.minimum(count + PHASE_STEPS, steps))
    after, taken, _ = lax.while_loop(unfinished, step, (pinned, count, jnp.zeros_like(movable)))
    missed = matrix.product(active, movable.sum(), index, after.values - before.values)
    values, residual = (
        jnp.zeros_like(a).at[order].set(a) for a in (after.values, after.residual - missed)
    )
    return point._replace(values=values, residual=residual), jnp.maximum(taken, count + 1)


def _choose(point: Point, recent: Array, size: int) -> Array:
    """Return `size` distinct variables, four from each of many interleaved groups.

    A group gives its steepest variable either way, and two more among which those that moved last
    and are still free come first, since they would otherwise zigzag. This needs no sort.
    """
    groups, n = size // 4, len(recent)
    bonus = jnp.where(recent & point.free, 2 * point.gap, 0)
    up, down = point.rising, -point.falling
    scores = jnp.maximum(jnp.stack([up, down, up + bonus, down + bonus]), jnp.finfo(up.dtype).min)
    scores = jnp.pad(scores, [(0, 0), (0, -n % groups)], constant_values=-jnp.inf)
    scores = scores.reshape(4, -1, groups)

    def pick(taken: Array, score: Array) -> tuple[Array, Array]:
        best = jnp.where(taken, -jnp.inf, score).argmax(axis=0)
        return taken | (jnp.arange(len(score))[:, None] == best), best * groups + jnp.arange(groups)

    return lax.scan(pick, jnp.zeros(scores.shape[1:], bool), scores)[1].ravel()
