"""The cubic smoothing spline."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import Numeric, as_numbers
from jkm.base.encoding import read_like, read_numbers
from jkm.base.precision import common_dtype, compiled, epsilon
from jkm.base.records import static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, all_finite, deliver, first, poison, unless
from jkm.base.tables import Data, Schema
from jkm.linalg.bending import Side, leave_one_out, meet, ratio, sweeps
from jkm.methods.copies import without_copies
from jkm.methods.results import Result
from jkm.methods.selection import minimizer
from jkm.methods.targets import from_zero, read_targets
from jkm.methods.weights import read_weights, weights_status

# GCV is evaluated on a grid of this size over its whole range, and then on one around the best.
GRID_SIZE = 32
# Up to this many rows a whole grid is swept at once, which is faster and takes more memory.
BATCHED_ROWS = 2**16
# The grid ends where the fit is within about this share of interpolation, or of a straight line.
GRID_END = 1e-4
# A variance from m residuals, equal in pairs, is too small by exp(-LUCK/m) under 1% of the time.
LUCK = 20.0


class Curve(NamedTuple):
    """A spline of `(y - mean) / height` in `x / unit`, as what lies either side of each gap."""

    knots: Array
    sides: Array
    stiffness: Array
    unit: Array
    mean: Array
    height: Array


class SplineResult(Result):
    """A fitted natural cubic spline.

    Attributes:
        reg: The `reg` that was given or chosen. A chosen one rounds to zero or infinity if the
            dtype cannot hold the cube of x's unit, which does not affect the curve.
        dof: The trace of the map from `y` to the fitted values: 2 for a line, and the number of
            distinct x for interpolation.
    """

    reg: Array
    dof: Array
    curve: Curve
    schema: Schema = static(default=Schema(1))
    is_vector: bool = static(default=True)

    @on_any_mesh
    def predict(self, x: Data) -> Array:
        """Return the curve at `x`. Beyond the data it goes on as a straight line."""
        if self.reg.ndim:
            raise JKMError("This is a batch of fits. Call it under `jax.vmap`, or pick one.")
        points = read_like("x", x, self.schema, self.reg.dtype)
        return deliver(*_predict(self.curve, self.status, points, is_vector=self.is_vector))


@on_any_mesh
def spline(x: Data, y: Data, *, reg: Numeric = None, weights: Data = None) -> SplineResult:
    """Fit the curve f that minimises `Σ wᵢ(yᵢ - f(xᵢ))² / Σ wᵢ + reg·∫f''²`.

    Costs one sort and O(n).

    Args:
        x: Inputs, (n,) or (n, 1), in any order and with any ties.
        y: Targets, (n,) or (n, 1).
        reg: A scalar, in units of x³. SciPy's `lam` is `reg·Σ wᵢ`. Zero interpolates, through the
            mean of tied rows. `None` chooses by generalised cross-validation, and is a constant
            under `grad`.
        weights: Non-negative sample weights, (n,).

    >>> x = np.linspace(0, 3, 50)
    >>> print(jkm.spline(x, np.sin(x)).predict([np.pi / 2]).round(3))
    [1.]
    """
    (x, x_table), (y, y_table) = read_numbers("x", x, any_origin=True), read_targets(y, True)
    for table, fix in (x_table, "use `ridge`"), (y_table, "fit several under `jax.vmap`"):
        if (width := table.numbers.shape[1]) != 1:
            raise JKMError(f"`{table.name}` has {width} columns. Pass one, or {fix}.")
    dtype = common_dtype([x.dtype, y.dtype])
    weights = read_weights(weights, [x_table, y_table], dtype)
    reg = None if reg is None else as_numbers("reg", reg, dtype)
    fit = _fit(x.astype(dtype), y.astype(dtype), weights, reg)
    curve = fit.curve._replace(mean=from_zero(fit.curve.mean, y_table.schema))
    return fit.replace(curve=curve, schema=x_table.schema, is_vector=y_table.is_vector).delivered()


@compiled
def _fit(x: Array, y: Array, weights: Array, reg: Array | None) -> SplineResult:
    inputs = x, y, weights, reg
    status = first(
        unless(all_finite(x), Status.NONFINITE_X),
        unless(all_finite(y), Status.NONFINITE_Y),
        weights_status(weights),
        unless(jnp.asarray(reg is None or (reg >= 0) & jnp.isfinite(reg)), Status.BAD_REG),
    )
    order = jnp.argsort(x[:, 0])
    x, y, weights = x[order, 0], y[order, 0], ratio(weights[order], weights.max())

    # In these units the numbers stay within the range of float32, whatever those of the data.
    unit, least, most = _scales(*lax.stop_gradient((x, weights)))
    mean = lax.stop_gradient(jnp.average(y, weights=weights))
    height = lax.stop_gradient(jnp.abs(y - mean).max(where=weights > 0, initial=0))
    height = jnp.where(height > 0, height, 1)
    gaps, y = ratio(jnp.diff(x), unit), jnp.where(weights > 0, ratio(y - mean, height), 0)
    status = first(status, unless(unit > 0, Status.CONSTANT_X))

    if reg is None:
        once = without_copies(x[:, None], y[:, None], weights)
        chosen = _choose_stiffness(*lax.stop_gradient((gaps, y, once)), least, most)
        reg = lax.stop_gradient(chosen / weights.sum() * unit * unit * unit)
        stiffness = chosen * (weights.sum() / lax.stop_gradient(weights.sum()))
    else:
        stiffness = ratio(ratio(ratio(reg, unit), unit), unit) * weights.sum()
    # Beyond these ends the curve is the interpolant, or the line, to rounding.
    eps = epsilon(y.dtype)
    stiffness = jnp.minimum(stiffness + eps * least, jnp.minimum(most / eps, _largest(y)))

    left, right = sweeps(gaps, y, weights, stiffness)
    dof = leave_one_out(left, right, y, weights)[1].sum()
    sides = jnp.stack([jnp.stack(side.observe(y, weights)) for side in (left, right)])
    curve = Curve(x, sides, stiffness, unit, mean, height)
    # An automatic `reg` may be beyond the dtype's range, and the curve does not depend on it.
    fit = SplineResult(status, stiffness, dof, curve).sealed(inputs)
    return fit.replace(reg=jnp.where(fit.status == 0, reg, fit.reg))


def _largest(like: Array) -> float:
    """Return a bound on the stiffness and its inverse that leaves room for sums and products."""
    return float(jnp.finfo(like.dtype).max) * epsilon(like.dtype) ** 2 * 2**16


def _scales(x: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the mean gap, and in that unit the stiffnesses at which smoothing begins and ends."""
    counted = weights > 0
    count = counted.sum().astype(x.dtype)
    latest = lax.cummax(jnp.where(counted, x, -jnp.inf))
    gaps = jnp.diff(latest)
    unit = (latest[-1] - x[counted.argmax()]) / count
    narrowest = gaps.min(where=gaps > 0, initial=jnp.inf) / unit
    # The penalty's eigenvalues lie between about 500/(Σw·range³) and 48/(w·gap³).
    least = weights.min(where=counted, initial=1) * narrowest**3 / 48
    floor = 1 / _largest(x) / epsilon(x.dtype)
    return unit, jnp.maximum(least, floor), weights.sum() * count**3 / 500


def _choose_stiffness(gaps: Array, y: Array, weights: Array, least: Array, most: Array) -> Array:
    """Minimise `Σ wᵢrᵢ² / (n - dof)²`, where n counts the rows of positive weight."""

    def score(log_stiffness: Array) -> tuple[Array, Array]:
        sides = sweeps(gaps, y, weights, jnp.exp(log_stiffness))
        residuals, _, free = leave_one_out(*sides, y, weights)
        free = jnp.where(weights > 0, free, 0)
        total = free.sum()
        gcv = (weights * jnp.square(ratio(residuals, total) * len(y))).mean()
        return gcv, jnp.square(ratio(free, total)).sum()

    def zoom(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        grid = jnp.linspace(*state, GRID_SIZE)
        batch = GRID_SIZE if len(y) <= BATCHED_ROWS else None
        gcv, concentration = lax.map(score, grid, batch_size=batch)
        # Near interpolation only the closest few points have residuals, and GCV dips whenever they
        # happen to agree. So a local minimum counts for less the fewer residuals it rests on.
        padded = jnp.pad(gcv, 1, constant_values=jnp.inf)
        is_minimum = (gcv <= padded[:-2]) & (gcv <= padded[2:])
        best = jnp.where(is_minimum, gcv * jnp.exp(LUCK * concentration), jnp.inf).argmin()
        around = grid[jnp.maximum(best - 1, 0)], grid[jnp.minimum(best + 1, GRID_SIZE - 1)]
        return around, minimizer(grid, gcv)

    ends = jnp.log(least) + math.log(GRID_END), jnp.log(most) - math.log(GRID_END)
    return jnp.exp(lax.scan(zoom, ends, length=2)[1][-1])


@compiled
def _predict(curve: Curve, failure: Array, x: Array, *, is_vector: bool) -> tuple[Array, Array]:
    knots, (left, right), stiffness, unit, mean, height = curve
    x = x[:, 0]
    inside = jnp.where(x < knots[0], knots[0], jnp.where(x > knots[-1], knots[-1], x))
    after = jnp.clip(jnp.searchsorted(knots, inside, side="right"), 1, len(knots) - 1)

    def reach(side: Array, knot: Array, distance: Array) -> Side:
        return Side(*side[:, knot]).advance(ratio(distance, unit), stiffness)

    value, slope, _ = meet(
        reach(left, after - 1, inside - knots[after - 1]),
        reach(right, after, knots[after] - inside),
    )
    values = mean + height * (value + slope * ratio(x - inside, unit))
    status = first(
        failure,
        unless(all_finite(x), Status.NONFINITE_X),
        unless(all_finite(values), Status.OVERFLOW),
    )
    values = poison(values, failure, x) * jnp.where(jnp.isfinite(x), 1, jnp.nan).astype(x.dtype)
    return values if is_vector else values[:, None], status
