"""A regression that finds its own bandwidth, penalty and metric, in time linear in n."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import exponential_draws
from jkm.base.precision import epsilon
from jkm.base.resources import Cost
from jkm.kernels.base import BlockKernel
from jkm.kernels.distances import column_sum, of_squared_distances
from jkm.kernels.samples import variable_of
from jkm.linalg.tall import inner
from jkm.methods.gkdr import stretched
from jkm.operators.factors import smooth_nystrom

# Each value of a label adds one.
LANDMARKS = 80
# The candidates are compared on this many rows, and the winner is fitted to all.
COMPARED_ROWS = 600
PENALTIES = 10
# The metric is replaced this many times by the outer product of the best fit's gradients.
METRICS = 2
WIDTHS = 0.5, 1.0, 2.0
WIDTHS_FOR_ONE_COLUMN = 0.0625, 0.25, 0.5, 1.0, 2.0


class _Candidate(BlockKernel):
    """A Gaussian kernel on all columns at once, or the mean of one for each column."""

    bandwidth: Array
    additive: Array

    def block(self, x: Array, y: Array) -> Array:
        inverse, d = 1 / self.bandwidth, x.shape[1]

        def mean_over_columns() -> Array:
            terms = column_sum(
                lambda a, b, s: jnp.expm1(-d / 2 * ((a - b) * s) ** 2), x, y, inverse
            )
            return 1 + terms / d

        def joint() -> Array:
            return of_squared_distances(x, y, inverse, lambda squares: jnp.exp(-squares / 2))

        return lax.cond(self.additive, mean_over_columns, joint) if d > 1 else joint()

    def diagonal(self, x: Array) -> Array:
        return jnp.ones(len(x), x.dtype)


class LeftOut(NamedTuple):
    """The leave-one-out residuals of each target, and the leverages of its fit."""

    residuals: Array
    leverages: Array


class _Fit(NamedTuple):
    error: Array
    left_out: LeftOut
    outer: Array
    metric: Array
    width: Array
    additive: Array


def typical_distance(points: Array) -> Array:
    """Return the median distance between distinct neighbours in a list of shuffled rows, or 1."""
    distances = jnp.linalg.norm(jnp.diff(points[:COMPARED_ROWS], axis=0), axis=1)
    distinct = distances > 64 * epsilon(points.dtype) * distances.max()
    middle = jnp.sort(distances)[-((distinct.sum() + 1) // 2)]
    return jnp.where(distinct.any(), middle, 1)


def _covering_rows(z: Array, count: int) -> Array:
    """Draw rows by their squared distance from the earlier ones, so that no stratum is missed."""
    draws = exponential_draws(None, len(z))

    def draw(gaps: Array, _: None) -> tuple[Array, Array]:
        row = (gaps / draws).argmax()
        return jnp.minimum(gaps, jnp.square(z - z[row]).sum(axis=1)).at[row].set(-1), row

    return lax.scan(draw, jnp.full_like(z[:, 0], jnp.inf), length=min(count, len(z)))[1]


def _tied(metric: Array, labels: tuple[int, ...]) -> Array:
    """Give each label one weight. A metric on its indicators would learn the targets by heart."""
    edges = list(itertools.accumulate(labels, initial=len(metric) - sum(labels)))
    weights = [jnp.diag(metric)[start:stop].mean() for start, stop in itertools.pairwise(edges)]
    blocks = [w * jnp.eye(size, dtype=w.dtype) for w, size in zip(weights, labels, strict=True)]
    return jax.scipy.linalg.block_diag(metric[: edges[0], : edges[0]], *blocks)


def _fit(z: Array, y: Array, rows: Array, metric: Array, width: Array, additive: Array) -> _Fit:
    """Fit ridge with `rows` as landmarks, and each target's best penalty by leave-one-out."""
    points, stretch = stretched(z, metric)
    kernel = _Candidate(width * typical_distance(points), additive)
    gram = smooth_nystrom(variable_of(kernel, points).sample, rows)
    targets = gram.centering(y)
    least = jnp.maximum(4 * gram.least_shift(), 1e-6)
    shifts = jnp.geomspace(least, float(len(z)), PENALTIES, dtype=z.dtype)
    residuals, free, _ = gram.sweep_shifts(targets, shifts)
    errors = jnp.square(residuals / free[:, :, None]).sum(axis=1)
    best = errors.argmin(axis=0)
    chosen = residuals[best, :, jnp.arange(len(best))].T

    # At the ridge solution the weights are the features' products with the residuals.
    anchors, coefficients, _ = gram.combine(inner(gram.root, chosen) / shifts[best])
    assert anchors is not None
    assert stretch is not None
    weighted = (
        coefficients[:, :, None] * jnp.pad(anchors, [(0, 0), (0, 1)], constant_values=1)[:, None]
    )
    sums = jnp.tensordot(kernel.block(points, anchors), weighted, 1)
    gradients = (sums[..., :-1] - sums[..., -1:] * points[:, None]).reshape(
        -1, z.shape[1]
    ) @ stretch.T
    return _Fit(
        errors.min(axis=0).sum(),
        LeftOut(chosen / free[best].T, 1 - free[best].T),
        gradients.T @ gradients,
        metric,
        width,
        additive,
    )


def regress(z: Array, y: Array, labels: tuple[int, ...]) -> LeftOut:
    """Regress y's columns on z. The rows must be in random order.

    The last columns of z are indicators, in one block of each of the sizes in `labels`.
    """
    n, d = z.shape
    count = min(LANDMARKS + sum(labels), n)
    cost = Cost(4 * z.dtype.itemsize * (n + d) * (count + d), 32 * (n + 4 * d) * (count + d) ** 2)
    cost.require(n, "Merge the rare labels of `z`, or drop some of its columns.")
    widths = WIDTHS if d > 1 else WIDTHS_FOR_ONE_COLUMN
    rounds = 1 + METRICS * (d > 1)
    # Each row is a width, whether it starts a new metric, and whether the kernel is additive.
    plan = [(w, r > 0 and i == 0, False) for r in range(rounds) for i, w in enumerate(widths)]
    plan += [(1.0, False, True)] * (d > 1)
    part, eye = slice(COMPARED_ROWS), jnp.eye(d, dtype=z.dtype)
    rows = _covering_rows(z[part], count)

    def attempt(state: tuple[_Fit, Array], step: list[Array]) -> tuple[tuple[_Fit, Array], None]:
        (best, metric), (width, renew, additive) = state, step
        metric = jnp.where(renew & (jnp.trace(best.outer) > 0), _tied(best.outer, labels), metric)
        fit = _fit(z[part], y[part], rows, jnp.where(additive, eye, metric), width, additive)
        better = fit.error < best.error
        return (jax.tree.map(lambda a, b: jnp.where(better, a, b), fit, best), metric), None

    widths_, renewals, additives = zip(*plan, strict=True)
    steps = [jnp.array(widths_, z.dtype), jnp.array(renewals), jnp.array(additives)]
    one = jnp.ones((), z.dtype)
    nothing = _Fit(jnp.inf * one, LeftOut(y[part], y[part]), eye, eye, one, jnp.asarray(False))
    (best, _), _ = lax.scan(attempt, (nothing, eye), steps)
    if n <= COMPARED_ROWS:
        return best.left_out
    return _fit(z, y, _covering_rows(z, count), best.metric, best.width, best.additive).left_out
