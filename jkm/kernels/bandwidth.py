"""The default bandwidth: each column's spread times the median distance between rows."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.precision import epsilon
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.distances import of_squared_distances
from jkm.linalg.direct import unbatched
from jkm.linalg.eigen import probes
from jkm.linalg.median import middle_positions

# The median over this many evenly spread rows is within a few percent of that over all.
MEDIAN_ROWS = 512
# The bandwidth of a constant column: so wide that the column never counts, yet finite.
IGNORED = 1e15


def standardize(x: Array) -> tuple[Array, Array, Array]:
    """Return the standardised columns, their means and their deviations. Constants give zeros."""
    # Subtracting a row makes constant columns exactly zero, and dividing keeps squares in range.
    origin = lax.stop_gradient(x[0])
    reach = lax.stop_gradient(jnp.abs(x - origin).max(axis=0))
    unit = safe_divide(x - origin, reach)
    mean = unit.mean(axis=0)
    deviation = safe_sqrt(jnp.square(unit - mean).mean(axis=0))
    return safe_divide(unit - mean, deviation), origin + mean * reach, deviation * reach


def ordering(standardized: Array) -> Array:
    """Give each row a number that depends on neither the rows' order nor the columns' units."""
    return standardized @ probes(standardized.shape[1], 1, standardized.dtype)[:, 0]


def spread_rows(x: Array, order: Array, most: int) -> Array:
    """Return at most this many rows, at evenly spaced ranks of `order`."""
    if len(x) <= most:
        return x
    return x[jnp.argsort(order)[np.linspace(0, len(x) - 1, most).round().astype(int)]]


@unbatched
def _middle_pairs(rows: Array, inverse: Array) -> tuple[Array, Array]:
    squares = of_squared_distances(rows, rows, inverse)
    # The compiler may round two copies of one row differently.
    distinct = squares > (64 * epsilon(rows.dtype)) ** 2
    return jnp.divmod(middle_positions(jnp.where(distinct, squares, 0)), len(rows))


def median_distance(x: Array, order: Array) -> Array:
    """Return the median Euclidean distance between distinct rows, or zero if there are none."""
    x = spread_rows(x, order, MEDIAN_ROWS)
    rows = lax.stop_gradient(x)
    # In units of the root mean square length, no distance is large enough to cancel badly.
    inverse = safe_divide(1.0, safe_sqrt(jnp.square(rows).sum(axis=1).mean()))
    i, j = _middle_pairs(rows, inverse)
    return safe_divide(safe_sqrt(jnp.square((x[i] - x[j]) * inverse).sum(axis=1)).mean(), inverse)


def default_bandwidth(x: Array, per_column: bool) -> Array:
    """Return one bandwidth for each column, or a single one for the unstandardised rows."""
    standardized, _, deviation = standardize(x)
    order = ordering(standardized)
    if per_column:
        bandwidth = deviation * median_distance(standardized, order)
    else:
        bandwidth = median_distance(standardized * deviation, order)
    return jnp.where(bandwidth == 0, IGNORED, bandwidth)
