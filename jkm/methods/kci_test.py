"""The test of conditional independence."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import Key, as_key, exponential_draws, random_rows
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import first
from jkm.base.tables import Data
from jkm.base.tracing import is_traced, safe_sqrt
from jkm.kernels.base import Kernel
from jkm.kernels.radial import Radial
from jkm.kernels.samples import Kernels, Sample, read_variables
from jkm.methods.adaptive import covering_rows, gaussian_features
from jkm.methods.hsic_test import Limit, hsic_test, paired_test
from jkm.methods.misfit import shared_misfit
from jkm.methods.residuals import Levels, Residualized, label_counts, residualize
from jkm.methods.testing import TestResult, cell_by_cell, read_resampling
from jkm.nulls.permutation import MOST_WEIGHTS
from jkm.nulls.signs import Factor, off_diagonal_sum, sign_test
from jkm.operators.anchoring import anchored_if_flat, checked
from jkm.operators.factors import smooth_nystrom

# The landmarks of the kernel on z, and of that on the fitted means.
LANDMARKS = 48
# The weights of those two kernels and of a constant, which sees a dependence that holds for all z.
SHARES = 1.3, 1.0, 0.45
# The coupling of rows is bounded as for linear features. Together the features have this share.
BIAS_SHARE = 0.7
# The rank of the unconditional test behind a traced z, which keeps the call linear in n.
HIDDEN_RANK = 128


@on_any_mesh
def kci_test(
    x: Data,
    y: Data,
    z: Data,
    *,
    kernel: Kernels = None,
    permutations: int | None = None,
    key: Key = None,
) -> TestResult:
    """Test whether x and y are independent given z, in time linear in n.

    x is regressed on z. Kernel principal components of its residual and of x itself are regressed
    on z again, and their leave-one-out residuals are `Rx`, scaled down in rows that are fitted
    badly. With `mx` the first fit, and the same for y, the statistic is the off-diagonal mean of
    `RxRxᵀ ∘ RyRyᵀ ∘ (1.3·K_z + K_mx ∘ K_my + 0.45)`. Its null is the wild bootstrap, by three
    moments or by `permutations` random signs, and is widened for what the regressions have missed.

    A variable that z determines has p = 1. A constant z, or one that is None or has no columns,
    gives `hsic_test`. The kernels of x and y see the residuals at the scale of the variables.

    >>> z, e, f = np.random.default_rng(0).normal(size=(3, 300))
    >>> bool(jkm.kci_test(z + e, z + f, z).pvalue > 0.01 > jkm.hsic_test(z + e, z + f).pvalue)
    True
    """
    key = as_key(key)
    if z is not None and getattr(z, "shape", ())[1:] != (0,):
        variables = read_variables({"x": x, "y": y, "z": z}, kernel, least_rows=8)
        samples = [_resolvable(v.sample, is_z=v is variables[2]) for v in variables]
        hidden = is_traced(z)
        if hidden or not _is_constant(z, samples[2].kernel):
            count, _ = read_resampling(permutations, None, samples[2].n)
            levels = tuple(label_counts(variable.schema) for variable in variables)
            test, draws = _test_any if hidden else _test, exponential_draws(key, samples[2].n)
            return cell_by_cell(test, samples, draws, key, levels=levels, count=count).delivered()
    pair = kernel[:2] if isinstance(kernel, tuple) else kernel
    return hsic_test(x, y, kernel=pair, permutations=permutations, key=key)


def _resolvable(sample: Sample, is_z: bool) -> Sample:
    """Anchor or refuse a kernel that is nearly constant, if its centred features are needed."""
    if isinstance(sample.kernel, Radial):
        return sample if is_z else checked(sample)
    return checked(anchored_if_flat(sample.without_features()))


def _is_constant(z: Data, kernel: Kernel) -> bool:
    """Say whether concrete rows are all one finite row."""
    with jax.ensure_compile_time_eval():
        table = kernel._read("z", z)
        columns = table.numbers, *table.labels.values()
        return bool(
            all((c == c[0]).all() for c in columns) and np.isfinite(np.asarray(columns[0][0])).all()
        )


@compiled
def _test(
    samples: list[Sample],
    draws: Array,
    key: Array | None,
    *,
    levels: tuple[Levels, ...],
    count: int | None,
) -> TestResult:
    x, y = residualize(samples, draws, levels=levels)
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
        result = paired_test(pair, (Limit(HIDDEN_RANK),) * 2, count, None, None, key)
        return result.replace(kernel=kernels)

    return lax.cond((z.points == z.points[0]).all() & (z.status == 0), unconditional, conditional)


@compiled
def compare(
    x: Residualized,
    y: Residualized,
    z: Sample,
    draws: Array,
    key: Array | None,
    *,
    count: int | None,
) -> TestResult:
    """Test two variables against each other. They must share one z and one set of draws."""
    n, order = len(draws), random_rows(draws)
    on_z = z.replace(points=z.points[order], diagonal=z.diagonal[order])
    means = jnp.hstack([x.mean, y.mean])
    parts = [
        smooth_nystrom(on_z, jnp.arange(min(LANDMARKS, n))).factor * on_z.diagonal.mean() ** -0.5,
        gaussian_features(means, means[covering_rows(means, LANDMARKS)], 1.0),
        jnp.ones_like(means[:, :1]),
    ]
    local = jnp.hstack([share**0.5 * part for share, part in zip(SHARES, parts, strict=True)])
    weights, of_x, of_y = map(Factor.of, (local, x.features, y.features))

    # Rows that are fitted from each other have opposed residuals, in x and y alike.
    bias = BIAS_SHARE * (weights.diagonal() * x.coupling * y.coupling).sum()
    # At worst both fits miss the same function of z. Their misses are then correlated like a
    # variable with itself, times the share of the residuals that they make up.
    alone = jnp.array([off_diagonal_sum([weights, each, each]) for each in (of_x, of_y)])
    drift = shared_misfit(x.misfit, y.misfit, n) ** 2 * safe_sqrt(alone).prod()
    total, log_pvalue, null = sign_test([weights, of_x, of_y], draws, count, key, bias, drift)
    determined = x.determined | y.determined
    statistic, log_pvalue = (
        jnp.where(determined, 0, v) for v in (total / (n * (n - 1.0)), log_pvalue)
    )
    null = null.placed(statistic, (~determined).astype(total.dtype) / (n * (n - 1.0)))
    status = first(x.status, y.status, z.status)
    return TestResult.of(status, statistic, log_pvalue, (x.kernel, y.kernel, z.kernel), null)
