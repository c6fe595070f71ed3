"""The default bandwidth: each column's spread times the median distance between rows."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.origins import CONSTANT_RANGE
from jkm.base.precision import epsilon
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.distances import of_squared_distances
from jkm.kernels.outliers import TIE
from jkm.linalg.direct import without_derivative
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
    reach = lax.stop_gradient(x.max(axis=0) - x.min(axis=0))
    reach = jnp.where(reach <= CONSTANT_RANGE * jnp.abs(origin), 0, reach)
    # A reciprocal that underflows would make the column look constant.
    reach = jnp.where(reach < 1 / jnp.finfo(x.dtype).tiny, reach, jnp.nan)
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


@without_derivative
def _middle_pairs(rows: Array, inverse: Array, noise: Array) -> tuple[Array, Array]:
    """Return the two middle pairs among those whose squared distance exceeds their `noise`."""
    # In units of a typical distance, far rows are seen to be far, and get exact differences.
    some = jnp.square((rows - jnp.roll(rows, 1, axis=0)) * inverse).sum(axis=1)
    counted = some > noise + jnp.roll(noise, 1)
    typical = jnp.exp(jnp.log(jnp.where(counted, some, 1)).sum() / jnp.maximum(counted.sum(), 1))
    typical = typical.astype(rows.dtype)
    squares = of_squared_distances(rows, rows, inverse * lax.rsqrt(typical))
    distinct = squares * typical > noise[:, None] + noise
    return jnp.divmod(middle_positions(jnp.where(distinct, squares, 0)), len(rows))


def default_bandwidth(x: Array, per_column: bool) -> Array:
    """Return one bandwidth for each column, or a single one for the unstandardised rows."""
    standardized, _, deviation = standardize(x)
    # Differences come from the raw rows, since centring beside an outlier rounds the others.
    x = spread_rows(x, ordering(standardized), MEDIAN_ROWS)
    unit = deviation if per_column else lax.stop_gradient(deviation.max())
    inverse = safe_divide(1.0, unit) * (deviation > 0)
    rows, fixed, spread = lax.stop_gradient((x, inverse, deviation * inverse))
    # Rows are ties if they differ by no more than their own rounding, and little beside the spread.
    sizes = jnp.minimum(jnp.square(rows * fixed).sum(axis=1), 2 * TIE**2 * jnp.square(spread).sum())
    i, j = _middle_pairs(rows, fixed, (TIE * epsilon(x.dtype)) ** 2 * sizes)
    # The derivative of `inverse` holds its square, which may be out of range.
    steps = safe_divide((x[i] - x[j]) * fixed, unit * fixed)
    bandwidth = unit * safe_sqrt(jnp.square(steps).sum(axis=1)).mean()
    return jnp.where(bandwidth == 0, IGNORED, bandwidth)
