"""Cells so far from the rest of their column that they would set its scale, such as -999."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.precision import compiled, epsilon, float_dtype
from jkm.base.sharding import shard_count
from jkm.base.tracing import is_traced, only_if

# Values within this many roundings of each other count as equal.
TIE = 6
# The bulk of a column ends at a gap: the next value lies this many of the bulk's deviations out.
GAP = 8
# More far cells than this share of a column are a cluster. So are more than the second share of
# the cells that differ from its centre, which keeps flags and sparse counts whole.
COLUMN_SHARE = 1 / 6
VARYING_SHARE = 1 / 3
# If more than this share of the rows have a far cell, that is their structure, as in a softmax.
ROW_SHARE = 2 / 3


Reduction = tuple[Callable[[Array, Array], Array], float]
SUM, MIN, MAX = (lax.add, 0.0), (lax.min, jnp.inf), (lax.max, -jnp.inf)


def is_tidy(x: Array) -> bool:
    """Say whether the host can see that x has no outliers, which spares compiling the search."""
    if is_traced(x) or shard_count(x) > 1:
        return False
    with np.errstate(all="ignore"):
        return not _is_tail_heavy(np.asarray(x, float_dtype(x.dtype))).any()


@compiled
def without_outliers(x: Array, *, per_column: bool = True) -> Array:
    """Replace each outlying cell by the mean of the other cells of its column.

    Unless `per_column`, the columns share their units, and an outlier must be far for all of them.
    """
    fixed = lax.stop_gradient(x)
    suspect = _is_tail_heavy(fixed)

    def replaced() -> Array:
        centre = _centre(fixed)
        distances = jnp.abs(fixed - centre)
        distances = jnp.where(distances <= TIE * epsilon(x.dtype) * jnp.abs(centre), 0, distances)
        fence = _fence(distances)
        far = suspect & (distances > (fence if per_column else fence.max()))
        marks, ones = far.astype(x.dtype), jnp.ones_like(x[:, 0])
        mean = centre + ones @ jnp.where(far, 0, x - centre) / (len(x) - ones @ marks)
        return jnp.where(far & (ones @ marks.max(axis=1) <= ROW_SHARE * len(x)), mean, x)

    return only_if(suspect.any(), replaced, lambda: x)


def _is_tail_heavy(x: Any) -> Any:
    """Say for each column whether the cells beyond two deviations hold most of its variance."""
    unit = (x - x[0]) / abs(x - x[0]).max(axis=0)
    squares = (unit - unit.mean(axis=0)) ** 2
    variance = squares.mean(axis=0)
    return (squares * (squares > 4 * variance)).mean(axis=0) > variance / 2


def _centre(x: Array) -> Array:
    """Return for each column a value with at most two thirds of the cells on either side.

    Halving the range takes a few passes, where the median would take one for each bit.
    """

    def halve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        low, high, _ = state
        middle = jnp.clip(low / 2 + high / 2, low, high)
        below, above, before, after = _reduce_columns(
            (SUM, 1, x < middle), (SUM, 1, x > middle), (MAX, x, x < middle), (MIN, x, x > middle)
        )
        down, up = 3 * below > 2 * len(x), 3 * above > 2 * len(x)
        low, high = jnp.where(up, after, low), jnp.where(down, before, high)
        return low, high, (down | up).any()

    start: tuple[Array, ...] = x.min(axis=0), x.max(axis=0), jnp.asarray(True)
    low, high, _ = lax.while_loop(lambda state: state[-1], halve, start)
    return jnp.clip(low / 2 + high / 2, low, high)


def _fence(distances: Array) -> Array:
    """Widen each column's bulk from its centre until a gap leaves few enough cells outside."""

    def widen(state: tuple[Array, Array]) -> tuple[Array, Array]:
        fence, _ = state
        outside, squares = distances > fence, jnp.square(distances / fence)
        inside = ~outside & (distances > 0)
        near, far, bulk, nearest = _reduce_columns(
            (SUM, 1, inside),
            (SUM, 1, outside),
            (SUM, squares, inside),
            (MIN, distances, outside),
        )
        crowded = far > jnp.minimum(COLUMN_SHARE * len(distances), VARYING_SHARE * (near + far))
        growth = jnp.maximum(GAP * jnp.sqrt(bulk / jnp.maximum(near, 1)), 1)
        wider = jnp.maximum(growth * fence, jnp.where(crowded, 2 * nearest, 0))
        return wider, ((far > 0) & (wider >= nearest)).any()

    tiny = jnp.full_like(distances[0], jnp.finfo(distances.dtype).tiny)
    return lax.while_loop(lambda state: state[-1], widen, (tiny, jnp.asarray(True)))[0]


def _reduce_columns(*terms: tuple[Reduction, Array | int, Array]) -> list[Array]:
    """Reduce each term's values where its mask holds. All share one kernel, which compiles fast."""
    dtype = jnp.result_type(*(values for _, values, _ in terms))
    operands = [jnp.where(mask, values, unit).astype(dtype) for (_, unit), values, mask in terms]
    operations, units = zip(*(reduction for reduction, _, _ in terms), strict=True)

    def combine(left: list[Array], right: list[Array]) -> list[Array]:
        return [operation(a, b) for operation, a, b in zip(operations, left, right, strict=True)]

    return lax.reduce(operands, [jnp.asarray(unit, dtype) for unit in units], combine, (0,))
