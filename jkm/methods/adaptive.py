"""A regression on z that finds its own form, in time linear in n.

It is one ridge fit on blocks of features: a curve along each column, sharper ones along a few, a
surface over the best pair, Gaussian kernels in a learned metric, and steps. The marginal likelihood
gives each block its penalty, and each fit shows the next one where to look.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr

from jkm.base.arguments import exponential_draws
from jkm.base.precision import epsilon
from jkm.base.records import Record, static
from jkm.base.resources import Cost
from jkm.base.tracing import safe_divide
from jkm.kernels.radial import Gaussian
from jkm.kernels.samples import variable_of
from jkm.linalg.direct import eigh
from jkm.linalg.evidence import BlockRidge, LeftOut
from jkm.methods.gkdr import stretched
from jkm.methods.warping import unit_columns
from jkm.operators.factors import smooth_nystrom

# The form is learned on this many rows, and then fitted to all.
LEARNED_ROWS = 600
# The widths of the Gaussian kernels, in typical distances, and their landmarks. A label adds one.
WIDE, NARROW = 1.0, 0.4
WIDE_LANDMARKS, LANDMARKS = 24, 56
# Numbers may be the codes of strata, if this share of the rows repeat a landmark. The narrow kernel
# then has this width, which gives each stratum a mean of its own.
STRATIFIED, STRATUM_WIDTH = 0.9, 0.02
# The spacing, in standard deviations, and the number of the bumps that make up a curve.
BROAD, MEDIUM, SHARP, SURFACE = (1.6, 4), (1.0, 6), (0.29, 18), (0.58, 8)
# The broad curves of all columns have at most this many bumps.
BROAD_BUMPS = 120
# This many columns get a sharp curve and may get steps, and a pair is sought among so many.
SHARP_COLUMNS, PAIRED_COLUMNS = 2, 16
FREQUENCIES = 8
# A step is kept if it explains this many times the noise variance, which chance rarely does.
STEP_EVIDENCE = 12
# The most refinements of the form, and the updates of the penalties in each.
ROUNDS, UPDATES = 3, 1
# A block that has dropped out starts each round from this penalty, since its features have changed.
REVIVED = 10.0


class Covariates(Record):
    """The rows of z, in random order.

    Attributes:
        points: The warped numeric columns, and then a block of indicators for each label column.
        raw: The numeric columns before warping, in which a target may well be linear.
        landmarks: Some of the `points`, which cover the others.
        widths: Those of the two Gaussian kernels, in typical distances.
        labels: The size of each block of indicators.
    """

    points: Array
    raw: Array
    landmarks: Array
    widths: Array
    labels: tuple[int, ...] = static()

    @classmethod
    def of(cls, points: Array, raw: Array, labels: tuple[int, ...]) -> Covariates:
        """Choose the landmarks, or refuse more columns than the budget allows."""
        n, width = len(points), 300 + 2 * raw.shape[1] + 3 * sum(labels)
        cost = Cost(4 * raw.dtype.itemsize * (n + width) * width, 8 * (n + width) * width**2)
        cost.require(n, "Merge the rare labels of `z`, or drop some of its columns.")
        landmarks = points[covering_rows(points, LANDMARKS + sum(labels))]
        equal = (points[:LEARNED_ROWS, None] == landmarks).all(axis=2)
        repeats = (equal & (equal.sum(axis=0) > 1)).any(axis=1).mean()
        widths = jnp.array(
            [WIDE, jnp.where(repeats > STRATIFIED, STRATUM_WIDTH, NARROW)], raw.dtype
        )
        return cls(points, raw, landmarks, widths, labels)

    def head(self) -> Covariates:
        """Return the rows that a form is learned on."""
        return self.replace(points=self.points[:LEARNED_ROWS], raw=self.raw[:LEARNED_ROWS])


class Form(NamedTuple):
    """What is learned about a regression, besides its weights.

    Attributes:
        metric: The outer product of the fit's gradients, which the Gaussian kernels use.
        axes: One column for each sharp curve: some columns of z, and the metric's leading axis.
        pair: The two columns of z under the surface, likewise.
        steps: Rows `(axis, threshold)`, which are zero where there is no step.
        penalties: One for each block.
    """

    metric: Array
    axes: Array
    pair: Array
    steps: Array
    penalties: Array | None


def typical_distance(points: Array, source: Array | None = None) -> Array:
    """Return the median distance between distinct neighbours in a list of shuffled rows, or 1.

    Rows that are equal in `source` do not count as distinct.
    """
    distances = jnp.linalg.norm(jnp.diff(points[:LEARNED_ROWS], axis=0), axis=1)
    if source is not None:
        distances *= jnp.diff(source[:LEARNED_ROWS], axis=0).any(axis=1)
    distinct = distances > 64 * epsilon(points.dtype) * distances.max()
    middle = jnp.sort(distances)[-((distinct.sum() + 1) // 2)]
    return jnp.where(distinct.any(), middle, 1)


def covering_rows(points: Array, count: int) -> Array:
    """Draw rows by their squared distance from the earlier ones, so that no stratum is missed."""
    points = points[:LEARNED_ROWS]
    draws = exponential_draws(None, len(points))
    # Once every distinct row is taken, the draws choose among the rest, and rounding does not.
    least = epsilon(points.dtype) * points.var(axis=0).sum()

    def draw(gaps: Array, _: None) -> tuple[Array, Array]:
        row = (gaps / draws).argmax()
        squares = jnp.maximum(jnp.square(points - points[row]).sum(axis=1), least)
        return jnp.minimum(gaps, squares).at[row].set(-1), row

    return lax.scan(draw, jnp.full_like(points[:, 0], jnp.inf), length=min(count, len(points)))[1]


def gaussian_features(points: Array, landmarks: Array, width: Array | float) -> Array:
    """Return the Nyström features of a Gaussian kernel."""
    one, rows = jnp.ones((), points.dtype), jnp.vstack([landmarks, points])
    sample = variable_of(Gaussian(width * one, one), rows).sample
    return smooth_nystrom(sample, jnp.arange(len(landmarks))).factor[len(landmarks) :]


def _bumps(columns: Array, spacing: float, count: int) -> Array:
    """Return, for each row and column, the values of Gaussian bumps on a grid around zero."""
    grid = np.arange(count, dtype=columns.dtype) - (count - 1) / 2
    return jnp.exp(-jnp.square(columns[..., None] / spacing - grid) / 1.5)


def _broad_blocks(z: Covariates) -> list[Array]:
    d = z.raw.shape[1]
    numbers, indicators = jnp.split(z.points, [d], axis=1)
    # The raw columns have about the gradient of the warped ones.
    raw = numbers + lax.stop_gradient(z.raw - numbers)
    curves = _bumps(numbers, BROAD[0], BROAD[1] * (BROAD[1] * d <= BROAD_BUMPS))
    return [raw[..., None], jnp.dstack([numbers[..., None] / 2, curves]), indicators]


def _blocks(z: Covariates, form: Form, given: list[Array]) -> list[Array]:
    anchors, stretch = stretched(z.landmarks, form.metric)
    assert stretch is not None
    points = z.points @ stretch
    unit = typical_distance(lax.stop_gradient(points))
    along = z.points @ form.axes
    u, v = _bumps(z.points @ form.pair, *SURFACE).swapaxes(0, 1)
    widths = unit * z.widths
    wide, narrow = lax.map(lambda width: gaussian_features(points, anchors, width), widths)
    return [
        *_broad_blocks(z),
        *given,
        wide[:, : WIDE_LANDMARKS + sum(z.labels)],
        narrow,
        _bumps(along[:, -1], *MEDIUM),
        _bumps(along, *SHARP),
        (u[:, :, None] * v[:, None]).reshape(len(u), -1),
        (z.points @ form.steps[:, :-1].T > form.steps[:, -1]).astype(points.dtype),
    ]


def _screened(z: Covariates, form: Form, target: Array) -> Form:
    """Aim the sharp curves and the surface at the columns whose waves follow the target best."""
    d, columns = z.raw.shape[1], jnp.eye(len(form.metric), dtype=target.dtype)
    if not d:
        return form
    frequencies = np.arange(1, FREQUENCIES + 1, dtype=target.dtype)
    waves = unit_columns(jnp.cos(np.pi * frequencies * ndtr(z.points[:, :d, None])))[0]
    waves = waves * frequencies**-0.25
    # A column that acts only in an interaction shows in the target's size.
    both = unit_columns(jnp.stack([target, jnp.abs(target)], axis=1))[0]
    of_mean, of_size = jnp.square(jnp.tensordot(both, waves, (0, 0))).sum(axis=2)
    sharp = lax.top_k(of_mean, form.axes.shape[1] - 1)[1]
    form = form._replace(axes=form.axes.at[:, :-1].set(columns[:, sharp]))
    if d == 1:
        return form
    paired = lax.top_k(of_mean + of_size, min(d, PAIRED_COLUMNS))[1]
    waves = waves[:, paired]
    gains = jnp.square(jnp.tensordot(waves * both[:, :1, None], waves, (0, 0))).sum(axis=(1, 3))
    pair = jnp.stack(jnp.divmod(jnp.triu(gains, 1).argmax(), len(paired)))
    return form._replace(pair=columns[:, paired[pair]])


def _found_steps(z: Covariates, axes: Array, fit: BlockRidge) -> Array:
    """Return the best step along each axis, or zeros where it could be chance."""
    along, n = z.points @ axes, len(z.points)
    order = jnp.argsort(along, axis=0)
    ordered = jnp.take_along_axis(along, order, axis=0)
    # A smooth fit leaves residuals of opposite signs on the two sides of a step.
    sums = jnp.square(jnp.cumsum(fit.residuals[order], axis=0)).sum(axis=2)
    best = jnp.where(jnp.diff(ordered, axis=0) > 0, sums[:-1], 0).argmax(axis=0)
    thresholds = jnp.take_along_axis(ordered[:-1] + ordered[1:], best[None], axis=0)[0] / 2

    steps = (along > thresholds).astype(along.dtype)
    steps -= steps.mean(axis=0)
    fitted = jnp.square(steps.T @ fit.features @ fit.whitener).sum(axis=1)
    new = jnp.maximum(jnp.square(steps).sum(axis=0) - fitted, 0.1)
    gains = jnp.square(steps.T @ fit.residuals).sum(axis=1) / new
    is_real = gains > STEP_EVIDENCE * jnp.square(fit.residuals).sum() / n
    return jnp.vstack([axes, thresholds]).T * is_real[:, None]


def _tied(metric: Array, labels: tuple[int, ...]) -> Array:
    """Give each label one weight. A metric on its indicators would learn the targets by heart."""
    edges = list(itertools.accumulate(labels, initial=len(metric) - sum(labels)))
    weights = [jnp.diag(metric)[start:stop].mean() for start, stop in itertools.pairwise(edges)]
    blocks = [w * jnp.eye(size, dtype=w.dtype) for w, size in zip(weights, labels, strict=True)]
    return jax.scipy.linalg.block_diag(metric[: edges[0], : edges[0]], *blocks)


def _leading(columns: Array) -> Array:
    """Return the unit combination of the columns that has the largest sum of squares."""
    return eigh(columns.T @ columns)[1][:, -1]


def _refined(z: Covariates, form: Form, fit: BlockRidge, gradients: Array, turn: Array) -> Form:
    """Return the form that a fit with these gradients suggests."""
    metric, d = _tied(gradients.T @ gradients, z.labels), z.raw.shape[1]
    metric = jnp.where(jnp.trace(metric) > 0, metric, form.metric)
    found = _found_steps(z, form.axes, fit)
    steps = lax.dynamic_update_slice_in_dim(form.steps, found, turn * len(found), 0)
    axis = jnp.zeros_like(metric[0]).at[:d].set(_leading(gradients[:, :d]) if d else 0)
    axes = form.axes.at[:, -1].set(safe_divide(axis, (z.points @ axis).std()))
    return Form(metric, axes, form.pair, steps, jnp.minimum(fit.penalties, REVIVED))


def regress(
    z: Covariates, y: Array, given: list[Array], metric: Array, rounds: Array
) -> tuple[LeftOut, Array]:
    """Regress y's centred columns on z and on the `given` blocks of features.

    The form starts from `metric`, and is refined up to `ROUNDS` times. Return the last metric too.
    """
    head, some, known = z.head(), y[:LEARNED_ROWS], [block[:LEARNED_ROWS] for block in given]
    count, width = min(SHARP_COLUMNS, z.raw.shape[1]) + 1, len(metric)
    shapes = (width, count), (width, 2), (ROUNDS * count, width + 1)
    axes, pair, steps = (jnp.zeros(shape, y.dtype) for shape in shapes)
    form = Form(metric, axes, pair, steps, None)
    layout = jax.eval_shape(_blocks, head, form, known)
    sizes = [block.size // len(some) for block in layout]
    broad = sum(sizes[: len(_broad_blocks(head)) + len(given)])
    unfitted = BlockRidge.unfitted(layout, some)

    def learn(turn: Array, state: tuple[Form, BlockRidge]) -> tuple[Form, BlockRidge]:
        form, fit = state
        rest = some - fit.features[:, :broad] @ fit.weights[:broad]
        combination = _leading(rest)
        form = _screened(head, form, rest @ combination)
        blocks, pull = jax.vjp(lambda p: _blocks(head.replace(points=p), form, known), head.points)
        fit = BlockRidge.of(blocks, some, UPDATES + (turn == rounds), form.penalties)

        def refined() -> Form:
            weights = jnp.split(fit.weights @ combination, np.cumsum(sizes)[:-1])
            pairs = zip(weights, blocks, strict=True)
            (slopes,) = pull([jnp.broadcast_to(w.reshape(b.shape[1:]), b.shape) for w, b in pairs])
            return _refined(head, form, fit, slopes, turn)

        return lax.cond(turn < rounds, refined, lambda: form), fit

    # With few rows the last fit is one more turn of the loop, which spares compiling it.
    is_all = len(y) <= LEARNED_ROWS
    state = form._replace(penalties=unfitted.penalties), unfitted
    form, fit = lax.fori_loop(0, rounds + is_all, learn, state)
    if not is_all:
        fit = BlockRidge.of(_blocks(z, form, given), y, UPDATES + 1, form.penalties)
    return fit.left_out(), form.metric
