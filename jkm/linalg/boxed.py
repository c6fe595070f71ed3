"""Minimising `½bᵀKb - yᵀb` subject to `low ≤ b ≤ high` and `Σb = 0`, for a small matrix K."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import RESOLUTION, epsilon
from jkm.base.tracing import only_if
from jkm.linalg.direct import shifted_cholesky, solve_lower

# Pair steps for each variable, after which Newton's method is the cheaper way on.
PAIR_STEPS = 2
# Newton's method is cubic, and moves at most this many variables at a time.
NEWTON_SIZE = 256


class Point(NamedTuple):
    """A feasible b, its residual `y - Kb`, and its bounds."""

    values: Array
    residual: Array
    low: Array
    high: Array

    @property
    def rising(self) -> Array:
        """The residuals of the variables that can rise, and -∞ for the others."""
        return jnp.where(self.values < self.high, self.residual, -jnp.inf)

    @property
    def falling(self) -> Array:
        """The residuals of the variables that can fall, and ∞ for the others."""
        return jnp.where(self.values > self.low, self.residual, jnp.inf)

    @property
    def free(self) -> Array:
        """Which variables lie strictly between their bounds."""
        return (self.values > self.low) & (self.values < self.high)

    @property
    def gap(self) -> Array:
        """The steepest slope that moving a pair descends. At the minimum it is not positive."""
        return self.rising.max() - self.falling.min()

    @property
    def level(self) -> Array:
        """The multiplier of `Σb = 0`: the free residual, or else the middle of its range."""
        ends = jnp.stack([self.rising.max(), self.falling.min()])
        middle = jnp.where(jnp.isinf(ends), 0, ends).mean()
        return jnp.where(self.free.any(), self.residual.mean(where=self.free), middle)

    def select(self, positions: Array) -> Point:
        """Return some of the variables."""
        return Point(*jnp.stack(self)[:, positions])

    def moved(self, step: Array, direction: Array) -> Array:
        """Return `values + step·direction`, exactly on each bound that it reaches."""
        bound = jnp.where(direction > 0, self.high, self.low)
        inside = jnp.clip(self.values + step * direction, self.low, self.high)
        return jnp.where(step >= self.room(direction), bound, inside)

    def room(self, direction: Array) -> Array:
        """Return the step along `direction` at which each variable meets its bound."""
        bound = jnp.where(direction > 0, self.high, self.low)
        return jnp.where(direction == 0, jnp.inf, (bound - self.values) / direction)


def descend(matrix: Array, point: Point, target: Array) -> Array:
    """Return values that are closer to the minimum, after a bounded effort to reach `target`."""
    point = _pair_steps(matrix, point, target)
    slow = point.gap > target

    def accelerated() -> Array:
        level = point.level
        slope = jnp.maximum(point.rising - level, level - point.falling)
        chosen = jnp.argsort(-slope - jnp.where(point.free, point.gap, 0))[:NEWTON_SIZE]
        values = _newton(matrix[chosen[:, None], chosen], point.select(chosen))
        return jnp.where(slow, point.values.at[chosen].set(values), point.values)

    return only_if(slow, accelerated, lambda: point.values)


def _pair_steps(matrix: Array, point: Point, target: Array) -> Point:
    """Sequential minimal optimisation: the steepest variable, and the partner that gains most."""
    diagonal, index = jnp.diag(matrix), jnp.arange(len(matrix))
    flat = jnp.finfo(matrix.dtype).tiny ** 0.5

    def step(state: tuple[Point, Array]) -> tuple[Point, Array]:
        point, count = state
        values, residual, low, high = point
        i = point.rising.argmax()
        slope = jnp.maximum(residual[i] - point.falling, 0)
        curvature = jnp.maximum(diagonal[i] + diagonal - 2 * matrix[i], flat)
        j = (slope * slope / curvature).argmax()
        up, down = high[i] - values[i], values[j] - low[j]
        size = jnp.minimum(slope[j] / curvature[j], jnp.minimum(up, down))
        raised = jnp.where(size >= up, high, jnp.minimum(values + size, high))
        lowered = jnp.where(size >= down, low, jnp.maximum(values - size, low))
        values = jnp.where(index == i, raised, jnp.where(index == j, lowered, values))
        return Point(values, residual - size * (matrix[i] - matrix[j]), low, high), count + 1

    def unfinished(state: tuple[Point, Array]) -> Array:
        return (state[0].gap > target) & (state[1] < PAIR_STEPS * len(matrix))

    return lax.while_loop(unfinished, step, (point, jnp.asarray(0)))[0]


def _newton(matrix: Array, point: Point) -> Array:
    """Head for the minimum over the variables that would move, fixing each that meets its bound.

    Pair steps zigzag on an ill-conditioned matrix, and this does not.
    """
    size, level = len(matrix), point.level
    free = (point.rising >= level) | (point.falling <= level)
    ones = free.astype(matrix.dtype)
    scale = jnp.diag(matrix).mean(where=free)
    ridge = RESOLUTION * epsilon(matrix.dtype) * NEWTON_SIZE
    eye = jnp.eye(size, dtype=matrix.dtype)
    root = solve_lower(
        shifted_cholesky(jnp.where(free & free[:, None], matrix / scale, eye), ridge), eye * ones
    )
    # The inverse on the plane Σb = 0. Fixing a variable takes one more outer product from it.
    along = root @ ones
    root -= jnp.outer(along, along @ root) / (along @ along)
    inverse = root.T @ root
    residual = jnp.where(free, point.residual - level, 0)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        values, direction, free, removed, _ = state
        here = point._replace(values=values)
        direction = jnp.where(free, direction - direction.mean(where=free), 0)
        room = here.room(direction)
        # Of several that cannot move at all, the one that presses hardest is fixed first.
        i = jnp.where(room == 0, -jnp.abs(direction), room).argmin()
        length = jnp.minimum(room[i], 1)
        column = inverse[i] - removed[:, i] @ removed
        onward = (1 - length) * (direction - column * (direction[i] / column[i]))
        removed = removed.at[i].set(column * lax.rsqrt(column[i]))
        blocked = (length < 1) & (column[i] > 0)
        return here.moved(length, direction), onward, free.at[i].set(False), removed, blocked

    direction = inverse @ residual / scale
    start: tuple[Array, ...] = point.values, direction, free, 0 * matrix, jnp.asarray(True)
    values = lax.while_loop(lambda state: state[-1], step, start)[0]
    change = values - point.values
    return jnp.where(change @ (residual - matrix @ change / 2) > 0, values, point.values)
