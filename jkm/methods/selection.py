"""The choice of `reg` for a regression: by leave-one-out, or by held-out error at large n."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import exponential_draws, random_rows
from jkm.base.precision import compiled, default_tol
from jkm.base.sharding import replicated
from jkm.base.tables import Data
from jkm.base.tracing import is_traced, only_if, safe_divide
from jkm.kernels.samples import Sample, Variable
from jkm.operators.base import Centering, Gram
from jkm.operators.costs import Work
from jkm.operators.paths import leave_one_out
from jkm.operators.planner import plan, rough_solver

# Exact leave-one-out on a full-rank matrix is cubic, and takes seconds at this size.
LOO_ROWS = 3000
# Beyond it, a pilot value comes from leave-one-out on a Nyström model of at most this size.
PILOT_RANK = 480
PILOT_ROWS = 2**16
# The pilot stands if the model misses no more than this many degrees of freedom.
MISSED_DOF = 8
# Otherwise a fifth of at most this many rows is held out, while `reg` steps down from above.
HELD_OUT_ROWS = 10_000
HELD_OUT_STEPS = 16
# The grid has about two values a decade, from the dtype's floor to full shrinkage.
GRID_SIZES = {4: 24, 8: 40}
FULL_SHRINKAGE = 1e4
# A `reg` is passed over if rounding could move its fit by this many default tolerances.
DRIFT = 4
# Copies with less than this share of the weight cannot sway the choice, and cost a pass to merge.
FEW_COPIES = 1e-4


def loo_errors(
    gram: Gram, together: Centering, y: Array, regs: Array
) -> tuple[Array, Array, Array]:
    """Return the leave-one-out and GCV errors, each (regs, targets), and which regs resolve.

    `together` is the operator's centring, with the weight of each copy moved to its original.
    """
    gram = gram if together.scale is None else gram.reweighted(jnp.square(together.scale[:, 0]))
    residuals, free, resolved = leave_one_out(gram, gram.centering(y), regs)
    counted = gram.centering.weigh(jnp.ones_like(y[:, :1]))[:, 0] > 0
    loo = jnp.square(residuals / free[:, :, None]).mean(axis=1)
    gcv = jnp.square(residuals / free.mean(axis=1, where=counted)[:, None, None]).mean(axis=1)
    return loo, gcv, resolved


def loo_is_affordable(
    sample: Sample, rank: int | None, landmarks: Data, max_rank: int | None
) -> bool:
    """Say whether the operator that is fitted can also give the exact leave-one-out error."""
    if rank is not None or landmarks is not None:
        return True
    return max_rank is None and (sample.n <= LOO_ROWS or sample.features is not None)


@compiled
def best_reg(gram: Gram, together: Centering, y: Array, *, per_target: bool) -> Array:
    """Return the `reg` with the least leave-one-out error, as a constant."""
    gram, together, y = lax.stop_gradient((gram, together, y))
    if together.scale is not None:
        own = gram.centering.weigh(jnp.ones_like(together.scale))
        copies = jnp.where(together.scale == 0, jnp.square(own), 0).mean()
        together = together.replace(scale=jnp.where(copies > FEW_COPIES, together.scale, own))
    tiny = float(jnp.finfo(y.dtype).tiny) ** 0.5
    low = jnp.maximum(_least_reg(gram), tiny)
    high = FULL_SHRINKAGE * jnp.maximum(gram.trace() / gram.n, low)
    logs = jnp.linspace(jnp.log(low), jnp.log(high), GRID_SIZES[y.dtype.itemsize])
    regs = jnp.exp(logs)
    errors, _, _ = loo_errors(gram, together, _unit(y, per_target), regs)
    errors = errors if per_target else errors.sum(axis=1)
    if gram.sample.features is None:
        # An error E in K moves a fit by `E @ residuals / (n·reg)`, so only noiseless targets are
        # safe at the floor. The last error is that of the constant fit.
        drift = jnp.sqrt(safe_divide(errors, errors[-1])).T * gram.rounding() / (gram.n * regs)
        errors = jnp.where(DRIFT * default_tol(y.dtype) < drift.T, jnp.nan, errors)
    return jnp.exp(minimizer(logs, errors))


def _unit(y: Array, per_target: bool) -> Array:
    """Scale the targets so that their squares stay in range."""
    return safe_divide(y, jnp.abs(y).max(axis=0 if per_target else None))


def minimizer(grid: Array, errors: Array) -> Array:
    """Return the vertex of the parabola through the least error and its neighbours."""
    errors = jnp.where(jnp.isnan(errors), jnp.inf, errors)
    best = errors.argmin(axis=0)
    before, at, after = (
        jnp.take_along_axis(errors, jnp.clip(best + i, 0, len(grid) - 1)[None], axis=0)[0]
        for i in (-1, 0, 1)
    )
    offset = (before - after) / (2 * (before + after - 2 * at))
    inside = (best > 0) & (best < len(grid) - 1) & jnp.isfinite(offset)
    return grid[best] + jnp.where(inside, offset, 0) * (grid[1] - grid[0])


class _Regression(NamedTuple):
    sample: Sample
    centering: Centering
    y: Array

    def take(self, rows: Array) -> _Regression:
        """Return the regression on some of the rows, with weights of mean 1."""
        centering = self.centering
        if centering.scale is not None:
            scale = replicated(centering.scale[rows])
            centering = centering.replace(scale=scale * lax.rsqrt(jnp.square(scale).mean()))
        return _Regression(self.sample.take(rows), centering, replicated(self.y[rows]))


def estimate_reg(
    variable: Variable,
    y: Array,
    centering: Centering,
    status: Array,
    per_target: bool,
    max_rank: int | None,
    key: Array | None,
) -> Array:
    """Choose `reg` in time and memory that do not grow faster than n."""
    data = lax.stop_gradient(_Regression(variable.sample, centering, y))
    n, draws = len(y), exponential_draws(key, len(y))
    if n > PILOT_ROWS:
        data, draws = _pilot_rows(data, draws), draws[:PILOT_ROWS]
    rank, some = max_rank or PILOT_RANK, variable._replace(sample=data.sample)
    pilot = plan(some, None, Work(), centering=data.centering, status=status, rank=rank, key=key)
    reg = best_reg(pilot, data.centering, data.y, per_target=per_target)
    if max_rank is None:
        reg = _confirmed(reg, pilot, data, draws)
    # The penalty n·reg is a ratio of noise to signal, so it carries over between sample sizes.
    return reg if n == pilot.n else jnp.maximum(reg * pilot.n / n, _least_reg(pilot))


def _least_reg(gram: Gram) -> Array:
    return 4 * gram.least_shift() / gram.n


@compiled
def _pilot_rows(data: _Regression, draws: Array) -> _Regression:
    return data.take(random_rows(draws, PILOT_ROWS))


def _confirmed(reg: Array, pilot: Gram, data: _Regression, draws: Array) -> Array:
    """Return the pilot's `reg`, or a held-out search's where the pilot misses too much of K."""
    start, doubtful = _doubts(pilot, reg)

    def searched() -> Array:
        return jnp.where(doubtful, _held_out_reg(data, start, draws), reg)

    if is_traced(doubtful):
        return only_if(doubtful.any(), searched, lambda: reg)
    return searched() if np.asarray(doubtful).any() else reg


@compiled
def _doubts(pilot: Gram, reg: Array) -> tuple[Array, Array]:
    missed = pilot.discarded * pilot.sample.diagonal.mean()
    return reg + missed / pilot.n, (missed > MISSED_DOF * reg) & (pilot.status == 0)


@compiled
def _held_out_reg(data: _Regression, pilot: Array, draws: Array) -> Array:
    sample, centering, y = data
    n = sample.n
    rows = random_rows(draws, min(n, HELD_OUT_ROWS))
    test, train = jnp.split(rows, [len(rows) // 5])
    weights = centering.weigh(centering.weigh(jnp.ones_like(y[:, :1])))
    part, own, _ = data.take(train)
    gram, smoother = rough_solver(part, own, draws[: len(train)])
    cross = sample.block(sample.take(test).points, part.points)
    floor = _least_reg(gram)

    def search(y: Array, pilot: Array) -> Array:
        logs = jnp.log(100 * pilot) - math.log(10) / 2 * jnp.arange(HELD_OUT_STEPS, dtype=y.dtype)

        def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
            i, errors = state
            reg = jnp.exp(logs[i])
            fit = smoother(reg * n / len(train)).fit(gram.centering(y[train]))
            predicted = cross @ fit.coefficients + gram.centering.mean(y[train] - fit.values)
            error = (weights[test] * (y[test] - predicted) ** 2).sum()
            return i + 1, errors.at[i].set(jnp.where(reg >= floor, error, jnp.nan))

        def falling(state: tuple[Array, Array]) -> Array:
            i, errors = state
            return (i < HELD_OUT_STEPS) & (errors[jnp.maximum(i - 1, 0)] <= 1.002 * errors.min())

        _, errors = lax.while_loop(falling, step, (jnp.asarray(0), jnp.full_like(logs, jnp.inf)))
        return jnp.exp(minimizer(logs, errors))

    y = _unit(y, bool(pilot.ndim))
    if pilot.ndim:
        return lax.map(lambda pair: search(*pair), (y.T[:, :, None], pilot))
    return search(y, pilot)
