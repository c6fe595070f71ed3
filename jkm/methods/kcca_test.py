"""The test of each canonical pair."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import Numeric, as_count, as_regs, exponential_draws, per_variable
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import first
from jkm.base.tables import Data
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.dot import Linear
from jkm.kernels.samples import Kernels, read_variables, variable_of
from jkm.linalg.direct import orthonormalize
from jkm.linalg.eigen import top_of_matrix
from jkm.linalg.tall import held
from jkm.linalg.tiles import total
from jkm.methods.testing import TestResult, cell_by_cell, read_resampling
from jkm.nulls.distributions import MatchedNull, NullDistribution
from jkm.nulls.permutation import MOST_WEIGHTS, invariants, permutation_null
from jkm.nulls.resampling import log_resampled, shuffle
from jkm.nulls.signs import sign_test
from jkm.nulls.ties import log_table_probability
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
    key: Array | None = None,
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
    variables = read_variables({"x": x, "y": y}, kernel, least_rows=4)
    samples = [variable.sample for variable in variables]
    n = samples[0].n
    regs = as_regs(reg, 2, samples[0].dtype, default_reg(n))
    ranks = per_variable("rank", rank, 2, tuple(RANKS[s.points.shape[1] > 1] for s in samples))
    count, _ = read_resampling(permutations, None, n)
    limits = list(map(is_limit, regs))

    def run(inputs: Any) -> TestResult:
        samples, regs, key = inputs
        own = [variable._replace(sample=s) for variable, s in zip(variables, samples, strict=True)]
        grams = plan_each(own, regs, Work(), rank=ranks, key=key)
        grams = [gram.replace(limit=limit) for gram, limit in zip(grams, limits, strict=True)]
        return _test(
            grams, regs, exponential_draws(key, n), key, components=components, count=count
        )

    return cell_by_cell(run, (samples, regs, key)).delivered()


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
    n, cross = len(wx), wx.T @ wy
    observed = total(jnp.square(cross))
    null: NullDistribution
    if count is None:
        a, b = (invariants(plan(variable_of(Linear(), w), None, Work())) for w in (wx, wy))
        ties = log_table_probability(grams[0].sample.points, grams[1].sample.points, wx.dtype)
        null = MatchedNull.of(permutation_null(observed, a, b, n), ties)
        log_first, null = null.log_tail(0), null.placed(0, a.norm * b.norm)
    else:

        def resample(key: Array) -> Array:
            return total(jnp.square(wx.T @ wy[shuffle(key, n, None)]))

        log_first, null = log_resampled(observed, resample, count, key, observed, entries=wy.size)
    statistics, logs = observed[None], log_first[None]
    nulls = jax.tree.map(lambda leaf: leaf[None], null.padded(MOST_WEIGHTS))

    if components > 1:
        squares, left = top_of_matrix(cross @ cross.T, components)
        right = safe_divide(cross.T @ left, safe_sqrt(squares))

        def later(k: Array) -> tuple[Array, NullDistribution]:
            earlier = jnp.arange(components) < k
            rest = [_without(w, w @ axes * earlier) for w, axes in ((wx, left), (wy, right))]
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


def _without(features: Array, scores: Array) -> Array:
    """Return the residuals of the features' regression on the nonzero columns of `scores`."""
    basis = orthonormalize(scores) * scores.any(axis=0)
    return features - basis @ (basis.T @ features)
