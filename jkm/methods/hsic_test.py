"""Tests of independence and of equal distributions."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.arguments import Key, Numeric, as_count, as_key, per_variable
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
from jkm.nulls.permutation import permutation_test
from jkm.operators.base import Gram
from jkm.operators.costs import Work
from jkm.operators.planner import on_cheapest_form

# Passes over a full-rank matrix that the null's moments take.
MOMENT_PASSES = 9


class Limit(NamedTuple):
    """The `rank` and the `max_rank` of one variable."""

    rank: int | None = None
    max_rank: int | None = None

    @classmethod
    def of(cls, *given: int | None) -> Limit:
        """Check both."""
        each = zip(cls._fields, given, strict=True)
        return cls(*(None if value is None else as_count(name, value) for name, value in each))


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
    key: Key = None,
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
    variables = read_variables(name_views((x, y, *views)), kernel, least_rows=3, centered=True)
    samples = [variable.sample for variable in variables]
    count, codes = read_resampling(permutations, groups, samples[0].n)
    pairs = [(functools.reduce(_joined, samples[:i]), samples[i]) for i in range(1, len(samples))]
    each = (per_variable(n, v, len(samples)) for n, v in (("rank", rank), ("max_rank", max_rank)))
    own = list(map(Limit.of, *each, strict=True))
    # A joined variable takes the setting of its last part.
    limits = tuple(own[j] for i in range(len(pairs)) for j in (i, i + 1))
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
    key: Key = None,
) -> TestResult:
    """Test whether two samples have one distribution. The statistic is `mmd(x, y)`.

    It is `hsic_test` between the pooled rows and the sample that each came from, so the samples may
    differ in size. `groups` has a label for each row of x and then of y, or is a pair.

    >>> x, y = np.random.default_rng(0).normal(size=(2, 100))
    >>> bool(jkm.mmd_test(x, 3 * y[:60]).pvalue < 1e-3)
    True
    """
    (sample, _), size = read_two_samples(x, y, kernel, least_rows=2, centered=True)
    if isinstance(groups, tuple) and len(groups) == 2:
        traced = any(isinstance(part, Array) for part in groups)
        groups = jnp.concatenate(groups) if traced else np.concatenate(groups)
    count, codes = read_resampling(permutations, groups, sample.n)
    sides = np.where(np.arange(sample.n) < size, sample.n / size, -sample.n / (sample.n - size))
    contrast = variable_of(Linear(), jnp.asarray(sides[:, None], sample.dtype)).sample
    limits = Limit.of(rank, max_rank), Limit()
    result = paired_test([sample, contrast], limits, count, codes, tol, key)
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
    limits: tuple[Limit, ...],
    count: int | None,
    groups: Array | None,
    tol: Numeric,
    key: Key,
) -> TestResult:
    """Test the sum of `Tr(AB)/n²` over consecutive pairs of samples."""
    return cell_by_cell(_planned, samples, groups, tol, as_key(key), limits=limits, count=count)


def _planned(
    samples: list[Sample],
    groups: Array | None,
    tol: Numeric,
    key: Array | None,
    *,
    limits: tuple[Limit, ...],
    count: int | None,
) -> TestResult:
    variables = [Variable(sample, Schema(sample.points.shape[1])) for sample in samples]
    options = [limit._asdict() | {"tol": tol, "key": key} for limit in limits]
    work = Work(products=MOMENT_PASSES if count is None else count + 3, blind=True)
    test = functools.partial(_pvalue, groups=groups, key=key, count=count)
    return on_cheapest_form(test, variables, work, options)


@compiled
def _pvalue(
    grams: list[Gram], groups: Array | None, key: Array | None, *, count: int | None
) -> TestResult:
    points, squared = [gram.sample.points for gram in grams], float(grams[0].n) ** 2
    total, log_pvalue, null, unit = permutation_test(grams, points, groups, key, count)
    status, statistic = first(*(gram.status for gram in grams)), total / squared
    return TestResult.of(status, statistic, log_pvalue, (), null.placed(statistic, unit / squared))
