"""The test of each canonical pair."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import (
    Key,
    Numeric,
    as_count,
    as_key,
    as_regs,
    exponential_draws,
    per_variable,
)
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import first
from jkm.base.tables import Data, Schema
from jkm.kernels.dot import Linear
from jkm.kernels.samples import Kernels, Sample, Variable, read_variables, variable_of
from jkm.linalg.eigen import top_of_matrix
from jkm.linalg.tall import held
from jkm.methods.testing import TestResult, cell_by_cell, read_resampling
from jkm.nulls.deflation import without_pairs
from jkm.nulls.distributions import NullDistribution
from jkm.nulls.permutation import MOST_WEIGHTS, permutation_test
from jkm.nulls.signs import sign_test
from jkm.operators.base import Gram
from jkm.operators.costs import Work
from jkm.operators.planner import plan, plan_each
from jkm.operators.requests import is_limit
from jkm.rkhs.covariance import default_reg

# The default rank for one column and for more. Any rank gives a valid test, and these make the
# statistic exact for one or two columns, heavy tails included.
RANKS = 96, 160


@on_any_mesh
def kcca_test(
    x: Data,
    y: Data,
    n_components: int = 1,
    *,
    kernel: Kernels = None,
    reg: Numeric = None,
    permutations: int | None = None,
    rank: int | tuple[int | None, ...] | None = None,
    key: Key = None,
) -> TestResult:
    """Return one p-value for each canonical pair: that it and all later ones have no correlation.

    The statistic of a pair is the sum of the squared regularised correlations from that pair on.
    The first has the permutation null of `hsic_test`. Later ones have a wild-bootstrap null, since
    the views stay dependent when the earlier pairs are removed. The p-values never decrease, so
    the pairs up to the last significant one control the family-wise error.

    The views are Nyström models of `rank` 96 for one column and 160 for more, which makes the
    cost linear in n. `permutations` asks for resampled nulls, and `kernel` and `reg` are those of
    `kcca`.

    >>> rng = np.random.default_rng(0)
    >>> side = rng.integers(2, size=200)
    >>> x, y = 3 * side + rng.normal(size=(2, 200))
    >>> print(jkm.kcca_test(x, y, n_components=2).pvalue < 0.01)
    [ True False]
    """
    components = as_count("n_components", n_components)
    variables = read_variables({"x": x, "y": y}, kernel, least_rows=4, centered=True)
    samples = [variable.sample for variable in variables]
    n = samples[0].n
    regs = as_regs(reg, 2, samples[0].dtype, default_reg(n))
    ranks = per_variable("rank", rank, 2, tuple(RANKS[s.points.shape[1] > 1] for s in samples))
    count, _ = read_resampling(permutations, None, n)
    settings = {
        "ranks": tuple(as_count("rank", each) for each in ranks),
        "limits": tuple(map(is_limit, regs)),
        "components": components,
        "count": count,
    }
    return cell_by_cell(_planned, samples, regs, as_key(key), **settings).delivered()


def _planned(
    samples: list[Sample],
    regs: tuple[Array, ...],
    key: Array | None,
    *,
    ranks: tuple[int, ...],
    limits: tuple[bool, ...],
    components: int,
    count: int | None,
) -> TestResult:
    variables = [Variable(sample, Schema(sample.points.shape[1])) for sample in samples]
    grams = plan_each(variables, regs, Work(blind=True), rank=ranks, key=key)
    grams = [gram.replace(limit=limit) for gram, limit in zip(grams, limits, strict=True)]
    draws = exponential_draws(key, samples[0].n)
    return _test(grams, regs, draws, key, components=components, count=count)


@compiled
def _test(
    grams: list[Gram],
    regs: tuple[Array, ...],
    draws: Array,
    key: Array | None,
    *,
    components: int,
    count: int | None,
) -> TestResult:
    smoothers: list[Any] = [gram.smoother(reg) for gram, reg in zip(grams, regs, strict=True)]
    varies = [gram.trace() > gram.least_shift() * (gram.sample.features is None) for gram in grams]
    wx, wy = (held(s.root) * v for s, v in zip(smoothers, varies, strict=True))
    cross = wx.T @ wy
    observed = jnp.square(cross).sum()
    whitened = [plan(variable_of(Linear(), w), None, Work()) for w in (wx, wy)]
    points = [gram.sample.points for gram in grams]
    _, log_first, null, unit = permutation_test(whitened, points, None, key, count)
    null = null.placed(0, unit)
    statistics, logs = observed[None], log_first[None]
    nulls = jax.tree.map(lambda leaf: leaf[None], null.padded(MOST_WEIGHTS))

    if components > 1:
        squares, left = top_of_matrix(cross @ cross.T, components)
        scores = (wy @ (cross.T @ left * (squares > 0)))[:, :-1]

        def later(k: Array) -> tuple[Array, NullDistribution]:
            rest = without_pairs(wx, wy, scores * (jnp.arange(components - 1) < k))
            _, log_pvalue, null = sign_test(rest, draws, count, key)
            exists = squares[k] > 0
            return jnp.where(exists, log_pvalue, 0), null.padded(MOST_WEIGHTS).placed(0, exists)

        logs, nulls = jax.tree.map(
            lambda a, b: jnp.concatenate([a, b]),
            (logs, nulls),
            lax.map(later, jnp.arange(1, components)),
        )
        logs = lax.cummax(logs)
        statistics = jnp.maximum(observed - (jnp.cumsum(squares) - squares), 0)
    status = first(*(gram.status for gram in grams), *(s.status for s in smoothers))
    nulls = jax.vmap(lambda null, statistic: null.placed(statistic, 1))(nulls, statistics)
    return TestResult.of(status, statistics, logs, tuple(g.sample.kernel for g in grams), nulls)
