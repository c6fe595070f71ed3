"""The curve that minimises `Σ wᵢ(yᵢ - f(xᵢ))² + stiffness·∫f''²`, by a sweep from each end.

This is a two-filter Kalman smoother in factored information form. Its weights are only ever added,
multiplied and divided, so nothing cancels however close the knots are, where the banded normal
equations lose all their digits.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.custom_jvp
def ratio(numerator: Array, denominator: Array) -> Array:
    """Quotient that is zero where `denominator` is, and whose derivative never squares it."""
    return numerator / jnp.where(denominator == 0, jnp.inf, denominator)


@ratio.defjvp
def _ratio_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    value = ratio(*primals)
    change = tangents[0] - value * tangents[1]
    return value, change / jnp.where(primals[1] == 0, jnp.inf, primals[1])


class Side(NamedTuple):
    """The least cost of all that lies behind a point, given the curve's value f and slope s there.

    Up to a constant it is `mass·(f - lag·s - level)² + inertia·s² - 2·moment·s`.
    """

    mass: Array
    lag: Array
    level: Array
    inertia: Array
    moment: Array

    def advance(self, gap: Array, stiffness: Array) -> Side:
        """Move forward over a stretch without data."""
        mass, lag, level, inertia, moment = self
        lever, total = lag + gap / 2, stiffness + gap * inertia
        kept = ratio(stiffness, total)
        give = gap * (gap * gap / 12 + kept * lever * lever)
        return Side(
            mass * ratio(stiffness, stiffness + mass * give),
            gap / 2 + kept * lever,
            level + lever * ratio(gap * moment, total),
            kept * inertia,
            kept * moment,
        )

    def observe(self, y: Array, weight: Array) -> Side:
        """Add the cost `weight·(y - f)²`."""
        mass, lag, level, inertia, moment = self
        total, miss = mass + weight, y - level
        old, new = ratio(mass, total), ratio(weight, total)
        # Starting from the heavier of the two keeps the rounding small.
        level = jnp.where(weight > mass, y - old * miss, level + new * miss)
        torque = mass * new * lag
        return Side(total, old * lag, level, inertia + torque * lag, moment + torque * miss)


def meet(left: Side, right: Side) -> tuple[Array, Array, Array]:
    """Return the best value and slope where two sides meet, and the weight behind that value."""
    mass = left.mass + right.mass
    a, b = ratio(left.mass, mass), ratio(right.mass, mass)
    span, offset = left.lag + right.lag, a * left.lag - b * right.lag
    torque = left.mass * b * span
    inertia = left.inertia + right.inertia + torque * span
    slope = ratio(left.moment - right.moment + torque * (right.level - left.level), inertia)
    value = a * left.level + b * right.level + offset * slope
    return value, slope, mass * ratio(inertia, inertia + mass * offset * offset)


def sweeps(gaps: Array, y: Array, weights: Array, stiffness: Array) -> tuple[Side, Side]:
    """Return what lies left and right of each of n sorted points, leaving that point out."""

    # The state is one array, which XLA's loops step ten times as fast as five scalars.
    def step(state: Array, row: Array) -> tuple[Array, Array]:
        state = jnp.stack(Side(*state).observe(row[0], row[1]).advance(row[2], stiffness))
        return state, state

    def sweep(rows: Array) -> Array:
        empty = jnp.zeros(len(Side._fields), y.dtype)
        return lax.scan(step, empty, jnp.pad(rows, [(1, 0), (0, 0)]))[1]

    forward = jnp.stack([y[:-1], weights[:-1], gaps], axis=1)
    backward = jnp.stack([y[1:], weights[1:], gaps], axis=1)[::-1]
    left, right = lax.map(sweep, jnp.stack([forward, backward]))
    return Side(*left.T), Side(*right[::-1].T)


def leave_one_out(left: Side, right: Side, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return each point's residual, its leverage, and one minus its leverage without cancelling."""
    value, _, support = meet(left, right)
    free = ratio(support, support + weights)
    return free * (y - value), ratio(weights, support + weights), free
