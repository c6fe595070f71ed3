"""The test of conditional independence."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import exponential_draws, random_rows
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import first
from jkm.base.tables import Data, Schema
from jkm.base.tracing import is_traced, safe_divide
from jkm.kernels.bandwidth import standardize
from jkm.kernels.base import Kernel
from jkm.kernels.radial import Gaussian, Radial
from jkm.kernels.samples import Kernels, Sample, read_variables, variable_of
from jkm.methods.adaptive import LeftOut, regress, typical_distance
from jkm.methods.hsic_test import hsic_test, paired_test
from jkm.methods.testing import TestResult, cell_by_cell, read_resampling
from jkm.nulls.permutation import MOST_WEIGHTS
from jkm.nulls.signs import sign_test
from jkm.operators.factors import leading_features, smooth_nystrom

# Kernel principal components of each residual and each variable, and landmarks of each weight.
COMPONENTS = 6
LANDMARKS = 48
# Data under a kernel that is not radial enter the regressions as this many principal components.
COORDINATES = 16
# z determines a variable if nine in ten residuals are below this share of its deviation.
DETERMINED = 1e-2
# The least bandwidth on a fitted mean, in deviations of its residuals. Left-out fits differ by the
# rows that they leave out, so a kernel that resolved a flat mean would see x and y themselves.
LEAST_WIDTH = 0.5
# Rows that are fitted from each other have opposed residuals, in x and y alike, which raises the
# statistic. This share of the bound on that rise keeps small strata near the nominal level.
BIAS_SHARE = 0.5
# The rank of the unconditional test behind a traced z, which keeps the call linear in n.
HIDDEN_RANK = 128

Levels = tuple[tuple[int, int], ...]


class Side(NamedTuple):
    """One variable given z, which is the same whatever it is tested against. Rows are shuffled.

    `shared` bounds the norm of the covariances that fitting leaves between a row and the others.
    """

    mean: Array
    residuals: Array
    shared: Array
    determined: Array
    kernel: Kernel
    status: Array


@on_any_mesh
def kci_test(
    x: Data,
    y: Data,
    z: Data,
    *,
    kernel: Kernels = None,
    permutations: int | None = None,
    key: Array | None = None,
) -> TestResult:
    """Test whether x and y are independent given z, in time linear in n.

    x is regressed on z. Kernel principal components of its residual and of x itself are regressed
    on z again, and their leave-one-out residuals are `Rx`. With `mx` the first fit, and the same
    for y, the statistic is the off-diagonal mean of `RxRxᵀ ∘ RyRyᵀ ∘ (K_z + 2·K_mx ∘ K_my)`. Its
    null is the wild bootstrap, by three moments or by `permutations` draws of random signs.

    The test holds its level as far as the regressions on z succeed. A variable that z determines
    has p = 1. A constant z, or one that is None or has no columns, gives `hsic_test`. The kernels
    of x and y see the residuals at the scale of the variables.

    >>> z, e, f = np.random.default_rng(0).normal(size=(3, 300))
    >>> bool(jkm.kci_test(z + e, z + f, z).pvalue > 0.01 > jkm.hsic_test(z + e, z + f).pvalue)
    True
    """
    if z is not None and getattr(z, "shape", ())[1:] != (0,):
        variables = read_variables({"x": x, "y": y, "z": z}, kernel, least_rows=8)
        samples = [variable.sample for variable in variables]
        hidden = is_traced(z)
        if hidden or not _is_constant(z, samples[2].kernel):
            count, _ = read_resampling(permutations, None, samples[2].n)
            levels = tuple(label_counts(variable.schema) for variable in variables)
            test = functools.partial(_test_any if hidden else _test, levels=levels, count=count)
            inputs = samples, exponential_draws(key, samples[2].n), key
            return cell_by_cell(lambda inputs: test(*inputs), inputs).delivered()
    pair = kernel[:2] if isinstance(kernel, tuple) else kernel
    return hsic_test(x, y, kernel=pair, permutations=permutations, key=key)


def _is_constant(z: Data, kernel: Kernel) -> bool:
    """Say whether concrete rows are all one finite row."""
    with jax.ensure_compile_time_eval():
        table = kernel._read("z", z)
        columns = table.numbers, *table.labels.values()
        return (
            all((c == c[0]).all() for c in columns) and np.isfinite(np.asarray(columns[0][0])).all()
        )


def label_counts(schema: Schema) -> Levels:
    """Return the position of each label column, with its number of labels."""
    return tuple((position, len(levels)) for position, levels in schema.levels)


def _coordinates(sample: Sample, levels: Levels, draws: Array) -> Array:
    """Return numeric columns of about unit variance that carry all of a variable."""
    points = sample.points
    if not levels and not isinstance(sample.kernel, Radial):
        scores, variance = leading_features(sample, min(COORDINATES, sample.n), draws)
        return safe_divide(scores, jnp.sqrt(variance / scores.shape[1]))
    numeric = sorted(set(range(points.shape[1])) - set(dict(levels)))
    hot = [2 * jax.nn.one_hot(points[:, i].astype(int), k, dtype=sample.dtype) for i, k in levels]
    columns = jnp.hstack(
        [standardize(points[:, np.array(numeric, int)].astype(sample.dtype))[0], *hot]
    )
    return columns - columns.mean(axis=0)


@compiled
def _test(
    samples: list[Sample],
    draws: Array,
    key: Array | None,
    *,
    levels: tuple[Levels, ...],
    count: int | None,
) -> TestResult:
    x, y = sides(samples, draws, levels=levels)
    return compare(x, y, samples[2], draws, key, count=count)


def _test_any(
    samples: list[Sample], draws: Array, key: Array | None, *, levels: Any, count: int | None
) -> TestResult:
    """Test given a z whose values are hidden, and may be constant."""
    (*pair, z), kernels = samples, tuple(sample.kernel for sample in samples)

    def conditional() -> TestResult:
        result = _test(samples, draws, key, levels=levels, count=count)
        return result.replace(null=result.null.padded(MOST_WEIGHTS))

    def unconditional() -> TestResult:
        result = paired_test(pair, [{"rank": HIDDEN_RANK}] * 2, count, None, None, key)
        return result.replace(kernel=kernels)

    return lax.cond((z.points == z.points[0]).all() & (z.status == 0), unconditional, conditional)


@compiled
def sides(samples: list[Sample], draws: Array, *, levels: tuple[Levels, ...]) -> list[Side]:
    """Regress each of the variables on the last one, z. This is nearly all of the test's work."""
    n, order = len(draws), random_rows(draws)
    *variables, z = (
        _coordinates(s, own, draws)[order] for s, own in zip(samples, levels, strict=True)
    )
    labels = tuple(count for _, count in levels[-1])
    components = min(COMPONENTS, n)
    width = max(2 * components, *(variable.shape[1] for variable in variables))

    def features(sample: Sample, variable: Array, residual: Array) -> Array:
        def scores(points: Array) -> Array:
            if isinstance(sample.kernel, Radial):
                own = variable_of(sample.kernel, points * standardize(sample.points)[2]).sample
            else:
                own = _gaussian(points)
            return leading_features(own, components, draws)[0]

        of_residual, of_own = lax.map(scores, jnp.stack([standardize(residual)[0], variable]))
        return jnp.hstack([of_residual, of_own])

    def padded(*arrays: Array) -> Array:
        return jnp.stack([jnp.pad(a, [(0, 0), (0, width - a.shape[1])]) for a in arrays])

    def to_features(residuals: Array) -> Array:
        pairs = zip(samples, residuals, variables, strict=False)
        return padded(*(features(sample, v, r[:, : v.shape[1]]) for sample, r, v in pairs))

    # Both rounds of regressions are steps of one loop, so that the regression compiles once.
    def round_of(targets: Array, is_first: Array) -> tuple[Array, LeftOut]:
        fits = lax.map(lambda target: regress(z, target, labels), targets)
        return lax.cond(is_first, to_features, lambda r: r, fits.residuals), fits

    _, rounds = lax.scan(round_of, padded(*variables), jnp.array([True, False]))

    def fit(step: int, side: int, columns: int) -> LeftOut:
        return LeftOut(*(part[step, side, :, :columns] for part in rounds))

    return [
        _side(samples[i], variable, fit(0, i, variable.shape[1]), fit(1, i, 2 * components))
        for i, variable in enumerate(variables)
    ]


def _side(sample: Sample, variable: Array, own: LeftOut, features: LeftOut) -> Side:
    """Gather the fit of a variable, and that of its residual's features followed by its own."""
    squares = jnp.square(jnp.stack([own.residuals, variable])).sum(axis=2)
    (missed, bulk), (noise, variance) = jnp.quantile(squares, 0.9, axis=1), squares.mean(axis=1)
    # An outlier can inflate the variance until any residual looks small beside it.
    determined = missed <= jnp.minimum(DETERMINED**2 * variance, bulk / 4)
    mean = variable - own.residuals
    mean /= jnp.maximum(typical_distance(mean), LEAST_WIDTH * jnp.sqrt(noise))

    # The features of a residual inherit the leverage of its fit.
    of_residual = np.repeat([True, False], features.leverages.shape[1] // 2)
    inherited = own.leverages.mean(axis=1, keepdims=True) * of_residual
    leverages = jnp.clip(jnp.maximum(features.leverages, inherited), 0, 0.5)
    shared = (jnp.square(features.residuals) * jnp.sqrt(leverages / (1 - leverages))).sum(axis=1)
    return Side(mean, features.residuals, shared, determined, sample.kernel, sample.status)


@compiled
def compare(
    x: Side, y: Side, z: Sample, draws: Array, key: Array | None, *, count: int | None
) -> TestResult:
    """Test two sides of one z and one set of draws against each other."""
    n, order = len(draws), random_rows(draws)
    rows = jnp.arange(min(LANDMARKS, n))
    on_z = z.replace(points=z.points[order], diagonal=z.diagonal[order])
    on_means = _gaussian(jnp.hstack([x.mean, y.mean]), 1.0)
    weights = jnp.hstack(
        [
            smooth_nystrom(on_z, rows).factor * lax.rsqrt(on_z.diagonal.mean()),
            2**0.5 * smooth_nystrom(on_means, rows).factor,
        ]
    )

    bias = BIAS_SHARE * (jnp.square(weights).sum(axis=1) * x.shared * y.shared).sum()
    features = [weights, x.residuals, y.residuals]
    total, log_pvalue, null = sign_test(features, draws, count, key, bias)
    determined = x.determined | y.determined
    statistic, log_pvalue = (
        jnp.where(determined, 0, v) for v in (total / (n * (n - 1.0)), log_pvalue)
    )
    null = null.placed(statistic, (~determined).astype(total.dtype) / (n * (n - 1.0)))
    status = first(x.status, y.status, z.status)
    return TestResult.of(status, statistic, log_pvalue, (x.kernel, y.kernel, z.kernel), null)


def _gaussian(points: Array, bandwidth: float | None = None) -> Sample:
    one = jnp.ones((), points.dtype)
    width = typical_distance(points) if bandwidth is None else bandwidth * one
    return variable_of(Gaussian(width, one), points).sample
