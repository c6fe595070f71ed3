"""What is left of a variable's features once z has been regressed out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import random_rows
from jkm.base.precision import compiled
from jkm.base.tables import Schema
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.bandwidth import standardize
from jkm.kernels.base import Kernel
from jkm.kernels.radial import Gaussian, Radial
from jkm.kernels.samples import Sample, variable_of
from jkm.linalg.direct import eigh
from jkm.linalg.evidence import BlockRidge, LeftOut
from jkm.methods.adaptive import (
    LEARNED_ROWS,
    ROUNDS,
    Covariates,
    covering_rows,
    regress,
    typical_distance,
)
from jkm.methods.misfit import Misfit, Neighbors
from jkm.methods.warping import unit_columns, warp
from jkm.operators.factors import leading_features, smooth_nystrom

# Kernel principal components of each residual and of each variable, and their landmarks.
COMPONENTS, LANDMARKS = 6, 24
# Data under a kernel that is not radial enter the regressions as this many principal components.
COORDINATES = 16
# z determines a variable if nine in ten residuals are below this share of its deviation.
DETERMINED = 1e-2
# The bandwidth on a fitted mean in typical distances, and its least value in deviations of the
# residuals. Left-out fits differ by the rows that they leave out, so a kernel that resolved a flat
# mean would see x and y themselves.
MEAN_WIDTH, LEAST_WIDTH = 0.6, 0.5
# The size of a residual is regressed beside its components, with this weight and this cap.
SIZE_WEIGHT, LARGEST_SIZE = 0.3, 5
# A row whose residual is expected to exceed the median by more than this factor is scaled down,
# by this power of the excess. A fit that blurs a step misses just there.
USUAL_SIZE, DAMPING = 1.35, 1.5
# A spread that z sets is never fitted well. So features lose up to this share of their part along
# the residual's size, as the share of that size's variance that z explains crosses this range.
SPREAD_LOSS, EXPLAINED_SPREAD = 0.5, (0.02, 0.08)
# The median counts as at least this share of the mean, since a rare flag's is near zero.
LEAST_SIZE = 0.3
# These share the power between dependence in the mean, in the spread, and on the variable itself.
# The last is the share that its own features lose of what the residual's features hold already.
FLATTENING, OWN_WEIGHT, OVERLAP = 0.18, 1.1, 0.3
# The second regression starts from the first one's metric, plus this share for all directions.
ISOTROPY = 0.3
# The width of the bumps on a fitted mean, in its deviations, and their number.
MEAN_BUMPS = (0.8, 6), (0.25, 16)
# Beyond this many typical distances from its median, a variable's own features see its logarithm.
TAIL = 3.0
# Left-out fits differ among like rows just by each row's own value, which a regression on them
# would recover. So a fit that serves as a regressor keeps the row's leverage, up to this much.
OWN_SHARE = 0.1
# The updates of the penalties in a small regression.
UPDATES = 4
# A variable is warped only if that gains this much log likelihood a row.
WARP_GAIN = 0.1

Levels = tuple[tuple[int, int], ...]


class Residualized(NamedTuple):
    """One variable given z, which is the same whatever it is tested against. Rows are shuffled.

    Attributes:
        mean: The variable's fit, in units of the bandwidth on it.
        features: The residuals of its features.
        coupling: Bounds the norm of the covariances that fitting leaves between a row and the rest.
        misfit: How much of the residuals is still a function of z.
        determined: Whether z leaves nothing of the variable.
    """

    mean: Array
    features: Array
    coupling: Array
    misfit: Misfit
    determined: Array
    kernel: Kernel
    status: Array


class _Round(NamedTuple):
    """A regression on z, and a small one after it on the variable's fitted mean.

    The first round has the variable as its `targets`, and then fits their residuals. The second
    has the features of what is left, and then fits the variable's `own` features.
    """

    variable: Array
    targets: Array
    own: Array
    mean_blocks: list[Array]
    metric: Array


class _Outcome(NamedTuple):
    """The left-out fits of both regressions in a round, and the neighbours under its metric."""

    on_z: LeftOut
    on_mean: LeftOut
    mean_blocks: list[Array]
    metric: Array
    neighbors: Neighbors


def label_counts(schema: Schema) -> Levels:
    """Return the position of each label column, with its number of labels."""
    return tuple((position, len(levels)) for position, levels in schema.levels)


@compiled
def residualize(
    samples: list[Sample], draws: Array, *, levels: tuple[Levels, ...]
) -> list[Residualized]:
    """Regress each of the variables on the last one, z. This is nearly all of a test's work.

    The variables are padded to one width and taken in a loop, so that each step compiles once.
    """
    order = random_rows(draws)
    z, variables = _transformed(samples, levels, draws, order)
    kernels = [_kernel(sample, order) for sample in samples[:-1]]
    count, _, width = variables.shape
    bounded = jax.vmap(_drawn_in)(variables, variables)
    eye = jnp.eye(z.points.shape[1], dtype=variables.dtype)
    columns = max(width, COMPONENTS + 1)

    def second_round(first: _Outcome) -> _Round:
        residuals = first.on_mean.residuals[..., :width]
        points = jnp.stack([jax.vmap(unit_columns)(residuals)[0], bounded], axis=1)
        of_residuals, own = _components_of_each(kernels, points).swapaxes(0, 1)
        sizes = SIZE_WEIGHT * _sizes(residuals)
        targets = jnp.dstack([of_residuals, sizes - sizes.mean(axis=1, keepdims=True)])
        metrics = first.metric / jnp.trace(first.metric, axis1=1, axis2=2)[:, None, None]
        targets, own = _padded(targets, columns), _padded(own, columns)
        metrics += ISOTROPY * eye / len(eye)
        return _Round(variables, targets, own, first.mean_blocks, metrics)

    def play(rounds: _Round, is_first: Array) -> tuple[_Round, _Outcome]:
        outcomes = lax.map(lambda each: _solve(z, each, is_first), rounds)
        return lax.cond(is_first, second_round, lambda _: rounds, outcomes), outcomes

    targets, shapes = _padded(variables, columns), jax.eval_shape(_mean_blocks, *[variables[0]] * 2)
    no_mean = [jnp.zeros((count, *block.shape), block.dtype) for block in shapes]
    start = _Round(variables, targets, targets, no_mean, jnp.stack([eye] * count))
    _, outcomes = lax.scan(play, start, jnp.array([True, False]))
    parts = variables, bounded, _entry(outcomes, 0), _entry(outcomes, 1)
    done = lax.map(lambda each: _gather(*each), parts)
    each = enumerate(samples[:-1])
    return [Residualized._make((*_entry(done, i), s.kernel, s.status)) for i, s in each]


def _entry[T](stacked: T, i: int) -> T:
    return jax.tree.map(lambda array: array[i], stacked)


def _columns(sample: Sample, levels: Levels, draws: Array, order: Array) -> tuple[Array, Array]:
    """Return numbers, and centred columns that are not to be scaled, which carry a variable."""
    points, nothing = sample.points[order], jnp.zeros((sample.n, 0), sample.dtype)
    if not levels and not isinstance(sample.kernel, Radial):
        scores, variance = leading_features(sample, min(COORDINATES, sample.n), draws)
        return nothing, safe_divide(scores[order], jnp.sqrt(variance / scores.shape[1]))
    numeric = np.array(sorted(set(range(points.shape[1])) - set(dict(levels))), int)
    hot = [2 * jax.nn.one_hot(points[:, i].astype(int), k, dtype=sample.dtype) for i, k in levels]
    indicators = jnp.hstack([nothing, *hot])
    return points[:, numeric].astype(sample.dtype), indicators - indicators.mean(axis=0)


def _padded(array: Array, width: int) -> Array:
    return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])])


def _transformed(
    samples: list[Sample], levels: tuple[Levels, ...], draws: Array, order: Array
) -> tuple[Covariates, Array]:
    """Return z, and the other variables in a stack, with the columns warped that gain by it."""
    parts = [_columns(s, own, draws, order) for s, own in zip(samples, levels, strict=True)]
    raw = standardize(jnp.hstack([numbers for numbers, _ in parts]))[0]
    edges = np.cumsum([numbers.shape[1] for numbers, _ in parts])[:-1]
    raws, warps, slopes = (jnp.split(a, edges, axis=-1) for a in (raw, *warp(raw)))
    *others, of_z = (other for _, other in parts)
    labels = tuple(count for _, count in levels[-1])
    z = Covariates.of(jnp.hstack([warps[-1], of_z]), raws[-1], labels)

    width = max(a.shape[1] + b.shape[1] for a, b in zip(raws, others, strict=False))
    given, warped, slope = (
        jnp.stack([_padded(jnp.hstack(pair), width) for pair in zip(own, rest, strict=False)])
        for own, rest in ((raws, others), (warps, others), (slopes, [0 * a[0] for a in others]))
    )
    # A quick fit of both forms tells which is the more likely.
    blocks = [z.raw, z.points, _bumps(z.points, z.landmarks, 0.7 * z.points.std(0).sum() ** 0.5)]
    fits = lax.map(
        lambda y: BlockRidge.of(blocks, y, UPDATES).left_out().residuals,
        jnp.concatenate([given, warped]),
    )
    as_given, as_warped = jnp.split(jnp.log(fits.std(axis=1)), 2)
    return z, jnp.where((as_warped - slope < as_given - WARP_GAIN)[:, None], warped, given)


def _kernel(sample: Sample, order: Array) -> Radial:
    """Return the variable's kernel, with a bandwidth in units of its typical distance."""
    kernel, one = sample.kernel, jnp.ones((), sample.dtype)
    if not isinstance(kernel, Radial):
        return Gaussian(one, one)
    points = sample.points[order[:LEARNED_ROWS]].astype(sample.dtype)
    return kernel.replace(bandwidth=1 / typical_distance((points - points[0]) / kernel.bandwidth))


def _components(kernel: Radial, points: Array, variable: Array) -> Array:
    """Return about the leading kernel principal component scores."""
    # The residuals of a flag's equal values differ only by the fit, which is a function of z.
    sample = variable_of(kernel, points / typical_distance(points, variable)).sample
    gram = smooth_nystrom(sample, covering_rows(points, LANDMARKS))
    return gram.root @ eigh(gram.covariance())[1][:, -COMPONENTS:]


def _components_of_each(kernels: list[Radial], points: Array) -> Array:
    """Return the components of each variable's sets of points. Like kernels share a program."""

    def of_sets(kernel: Radial, sets: Array) -> Array:
        return lax.map(lambda each: _components(kernel, each, sets[-1]), sets)

    if len(set(map(jax.tree.structure, kernels))) > 1:
        return jnp.stack(list(map(of_sets, kernels, points, strict=True)))
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *kernels)
    return lax.map(lambda pair: of_sets(*pair), (stacked, points))


def _bumps(points: Array, centres: Array, width: Array | float) -> Array:
    one = jnp.ones((), points.dtype)
    return Gaussian(width * one, one).block(points, centres)


def _drawn_in(values: Array, variable: Array) -> Array:
    """Centre values, and pull in the variable's tails so that they do not set every scale."""
    head, reach = variable[:LEARNED_ROWS], TAIL * typical_distance(variable)
    values = reach * jnp.arcsinh((values - jnp.sort(head, axis=0)[len(head) // 2]) / reach)
    return values - values.mean(axis=-2, keepdims=True)


def _mean_blocks(variable: Array, residuals: Array) -> list[Array]:
    """Return features for a smooth or a sharp function of a variable's fit."""
    mean, whole = _drawn_in(jnp.stack([variable - residuals, variable]), variable)
    spread = jnp.stack([mean, whole - mean]).var(axis=1).sum(axis=1).max()
    mean = safe_divide(mean, safe_sqrt(spread))
    centres = mean[covering_rows(mean, MEAN_BUMPS[-1][1])]
    return [mean, *(_bumps(mean, centres[:count], width) for width, count in MEAN_BUMPS)]


def _solve(z: Covariates, problem: _Round, is_first: Array) -> _Outcome:
    """Play one round for one variable."""
    variable, targets, own, blocks, metric = problem
    on_z, metric = regress(z, targets, blocks, metric, jnp.where(is_first, ROUNDS, 1))
    residuals = on_z.residuals * (1 - jnp.minimum(on_z.leverages[:, None], OWN_SHARE))

    def after_first() -> tuple[Neighbors, list[Array], Array, Array]:
        # A function of the fit sharpens the steps that the fit has blurred.
        blocks = _mean_blocks(variable, residuals[:, : variable.shape[1]])
        return Neighbors.of(z, metric, on_z), blocks, 0 * targets, on_z.residuals

    def after_second() -> tuple[Neighbors, list[Array], Array, Array]:
        # The law of the variable given z follows from its mean and from the law of its residual.
        unused = jax.tree.map(jnp.zeros_like, jax.eval_shape(Neighbors.of, z, metric, on_z))
        return unused, blocks, targets - residuals, own

    neighbors, blocks, fitted, y = lax.cond(is_first, after_first, after_second)
    on_mean = BlockRidge.of([*blocks, fitted], y, UPDATES).left_out()
    on_z, on_mean = (fit._replace(root=fit.root[:, :0]) for fit in (on_z, on_mean))
    return _Outcome(on_z, on_mean, blocks, metric, neighbors)


def _sizes(residuals: Array) -> Array:
    """Return the length of each row, in units of their mean."""
    sizes = jnp.linalg.norm(residuals, axis=-1, keepdims=True)
    return jnp.minimum(safe_divide(sizes, sizes.mean(axis=-2, keepdims=True)), LARGEST_SIZE)


def _features(second: _Outcome) -> Array:
    """Return the residuals of the two sets of components, in the balance that gives most power."""
    of_residual, of_own = (fit.residuals[:, :COMPONENTS] for fit in (second.on_z, second.on_mean))
    variances = jnp.square(of_residual).sum(axis=0)
    slopes = safe_divide(of_residual.T @ of_own, variances[:, None] + 1e-3 * variances.max())
    gains = (safe_divide(variances, variances.max()) + 0.01) ** -FLATTENING
    gains *= safe_sqrt(safe_divide(variances.sum(), variances @ gains**2))
    return jnp.hstack([gains * of_residual, OWN_WEIGHT * (of_own - OVERLAP * of_residual @ slopes)])


def _gather(
    variable: Array, bounded: Array, first: _Outcome, second: _Outcome
) -> tuple[Array, Array, Array, Misfit, Array]:
    """Weigh the rows of a variable's residuals, and sum up how well it was fitted."""
    both = jnp.stack([first.on_z.residuals, first.on_mean.residuals])[..., : variable.shape[1]]
    residuals = both[1]
    actual, surprise = _sizes(residuals)[:, 0], second.on_z.residuals[:, COMPONENTS] / SIZE_WEIGHT
    sizes = actual - surprise
    squares = jnp.square(jnp.stack([variable, residuals, bounded])).sum(axis=2)
    ordered = jnp.sort(jnp.vstack([squares[1:], sizes]), axis=1)
    (missed, bulk), (variance, noise) = ordered[:2, len(sizes) * 9 // 10], squares[:2].mean(axis=1)
    mean = variable - residuals
    mean /= jnp.maximum(MEAN_WIDTH * typical_distance(mean), LEAST_WIDTH * jnp.sqrt(noise))

    usual = USUAL_SIZE * jnp.maximum(ordered[2, len(sizes) // 2], LEAST_SIZE)
    weights = (usual / jnp.maximum(sizes, usual)) ** DAMPING * (1 - first.on_z.leverages)
    features = _features(second) * weights[:, None]
    explained, (low, high) = 1 - safe_divide(surprise.var(), actual.var()), EXPLAINED_SPREAD
    loss, along = SPREAD_LOSS * jnp.clip((explained - low) / (high - low), 0, 1), weights * surprise
    features -= loss * along[:, None] * safe_divide(along @ features, along @ along)

    # The squares of a row's correlations with the others sum to these odds.
    fits = jax.tree.map(lambda *a: jnp.stack(a), first.on_z, second.on_z, second.on_mean)
    odds = jnp.clip(((fits.leverages - fits.misfit) / (1 - fits.leverages)).max(axis=0), 0, 1)
    coupling = jnp.square(features).sum(axis=1) * jnp.sqrt(odds)
    misfit = Misfit.of(both, first.on_z.misfit, weights, first.neighbors)

    # An outlier can inflate the variance until any residual looks small beside it.
    determined = missed <= jnp.minimum(DETERMINED**2 * variance, bulk / 4)
    return mean, features, coupling, misfit, determined
