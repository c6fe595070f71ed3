"""Tests of independence and of equal distributions."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.arguments import Numeric, per_variable
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import first
from jkm.base.tables import Data, Schema
from jkm.kernels.base import Product, Restricted
from jkm.kernels.custom import KernelLike
from jkm.kernels.dot import Linear
from jkm.kernels.samples import (
    Kernels,
    Sample,
    Variable,
    name_views,
    read_two_samples,
    read_variables,
    variable_of,
)
from jkm.methods.testing import TestResult, cell_by_cell, read_resampling
from jkm.nulls.distributions import MatchedNull, NullDistribution
from jkm.nulls.permutation import MOST_WEIGHTS, invariants, permutation_null
from jkm.nulls.resampling import log_resampled, shuffle
from jkm.nulls.tails import sum_of
from jkm.nulls.ties import log_table_probability
from jkm.operators.base import Gram
from jkm.operators.costs import Work
from jkm.operators.planner import on_cheapest_form
from jkm.operators.traces import trace_product

# Passes over a full-rank matrix that the null's moments take.
MOMENT_PASSES = 8


@on_any_mesh
def hsic_test(
    x: Data,
    y: Data,
    *views: Data,
    kernel: Kernels = None,
    permutations: int | None = None,
    groups: Data = None,
    tol: Numeric = None,
    rank: int | tuple[int | None, ...] | None = None,
    max_rank: int | tuple[int | None, ...] | None = None,
    key: Array | None = None,
) -> TestResult:
    """Test whether the variables are independent. The statistic is `hsic(x, y)`.

    The default null is a weighted sum of chi-squares that has the first three moments of the
    permutation distribution. Costs O(n·r²) at numerical rank r, and otherwise O(n²).

    With more variables the null is joint independence, and the statistic is the sum of the HSIC of
    each variable with all those before it.

    Args:
        x: The first variable, (n, d) or (n,). Rows must be exchangeable under the null.
        y: The second variable.
        views: Further variables.
        kernel: One kernel, or a tuple with one for each variable.
        permutations: Asks for a null of this many random permutations.
        groups: A label for each row. Rows are permuted within their groups, by default 999 times.
        tol: As in `ridge`, like `rank`, `max_rank` and `key`.

    >>> x = np.random.default_rng(0).normal(size=100)
    >>> bool(jkm.hsic_test(x, x**2).pvalue < 1e-6)
    True
    """
    variables = read_variables(name_views((x, y, *views)), kernel, least_rows=3)
    samples = [variable.sample for variable in variables]
    count, codes = read_resampling(permutations, groups, samples[0].n)
    pairs = [(functools.reduce(_joined, samples[:i]), samples[i]) for i in range(1, len(samples))]
    ranks, rooms = (
        per_variable(n, v, len(samples)) for n, v in (("rank", rank), ("max_rank", max_rank))
    )
    # A joined variable takes the setting of its last part.
    limits = [
        {"rank": ranks[j], "max_rank": rooms[j]} for i in range(len(pairs)) for j in (i, i + 1)
    ]
    result = paired_test([s for pair in pairs for s in pair], limits, count, codes, tol, key)
    return result.replace(kernel=tuple(sample.kernel for sample in samples)).delivered()


@on_any_mesh
def mmd_test(
    x: Data,
    y: Data,
    *,
    kernel: KernelLike | None = None,
    permutations: int | None = None,
    groups: Data = None,
    tol: Numeric = None,
    rank: int | None = None,
    max_rank: int | None = None,
    key: Array | None = None,
) -> TestResult:
    """Test whether two samples have one distribution. The statistic is `mmd(x, y)`.

    It is `hsic_test` between the pooled rows and the sample that each came from, so the samples may
    differ in size. `groups` has a label for each row of x and then of y, or is a pair.

    >>> x, y = np.random.default_rng(0).normal(size=(2, 100))
    >>> bool(jkm.mmd_test(x, 3 * y[:60]).pvalue < 1e-3)
    True
    """
    (sample, _), size = read_two_samples(x, y, kernel, least_rows=2)
    if isinstance(groups, tuple) and len(groups) == 2:
        traced = any(isinstance(part, Array) for part in groups)
        groups = jnp.concatenate(groups) if traced else np.concatenate(groups)
    count, codes = read_resampling(permutations, groups, sample.n)
    sides = np.where(np.arange(sample.n) < size, sample.n / size, -sample.n / (sample.n - size))
    contrast = variable_of(Linear(), jnp.asarray(sides[:, None], sample.dtype)).sample
    result = paired_test(
        [sample, contrast], [{"rank": rank, "max_rank": max_rank}, {}], count, codes, tol, key
    )
    return result.replace(kernel=sample.kernel).delivered()


@compiled
def _joined(a: Sample, b: Sample) -> Sample:
    """Return the sample of both variables' columns, under the product of their kernels."""
    split, points = a.points.shape[1], jnp.hstack([a.points, b.points])
    columns = tuple(range(points.shape[1]))
    kernel = Product(Restricted(a.kernel, columns[:split]), Restricted(b.kernel, columns[split:]))
    return Sample(kernel, points, a.diagonal * b.diagonal, None, first(a.status, b.status))


def paired_test(
    samples: list[Sample],
    limits: list[dict[str, Any]],
    count: int | None,
    groups: Array | None,
    tol: Numeric,
    key: Array | None,
) -> TestResult:
    """Test the sum of `Tr(AB)/n²` over consecutive pairs of samples."""

    def run(inputs: Any) -> TestResult:
        samples, groups, tol, key = inputs
        variables = [Variable(sample, Schema(sample.points.shape[1])) for sample in samples]
        options = [limit | {"tol": tol, "key": key} for limit in limits]
        work = Work(products=MOMENT_PASSES if count is None else count + 2)
        return on_cheapest_form(
            lambda g: _pvalue(g, groups, key, count=count), variables, work, options
        )

    return cell_by_cell(run, (samples, groups, tol, key))


@compiled
def _pvalue(
    grams: list[Gram], groups: Array | None, key: Array | None, *, count: int | None
) -> TestResult:
    n, pairs = grams[0].n, list(zip(grams[::2], grams[1::2], strict=True))
    products = [trace_product(a, b) for a, b in pairs]
    total, status = jnp.stack(products).sum(), first(*(gram.status for gram in grams))
    statistic = total / float(n) ** 2
    null: NullDistribution
    if count is None:
        summaries = [(invariants(a), invariants(b)) for a, b in pairs]
        nulls = [permutation_null(p, *s, n) for p, s in zip(products, summaries, strict=True)]
        units = jnp.stack([a.norm * b.norm for a, b in summaries])
        unit = jnp.where(units.max() > 0, units.max(), 1)
        summed = sum_of([each.times(u) for each, u in zip(nulls, units / unit, strict=True)])
        ties = (
            log_table_probability(a.sample.points, b.sample.points, unit.dtype) for a, b in pairs
        )
        null = MatchedNull.of(summed, sum(ties))
        log_pvalue = null.log_tail(0)
        # The forms of a Gram matrix differ in how many eigenvalues they give.
        null = null.padded(len(pairs) * MOST_WEIGHTS).placed(statistic, unit / float(n) ** 2)
    else:

        def resample(key: Array) -> Array:
            orders = (shuffle(jax.random.fold_in(key, i), n, groups) for i in range(len(pairs)))
            each = zip(pairs, orders, strict=True)
            return jnp.stack([trace_product(a, b, order=order) for (a, b), order in each]).sum()

        # A constant variable leaves only rounding, which is relative to the uncentred matrices.
        noise = sum(a.rounding() * b.norm() for a, b in pairs)
        entries = n * max(n if gram.root is None else gram.root.shape[1] for gram in grams)
        log_pvalue, null = log_resampled(total, resample, count, key, total + noise, entries)
        null = null.placed(statistic, float(n) ** -2)
    return TestResult.of(status, statistic, log_pvalue, (), null)
