"""Kernel dimension reduction."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jkm.base.arguments import (
    Key,
    Numeric,
    as_count,
    as_key,
    as_numbers,
    as_regs,
    exponential_draws,
)
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, first
from jkm.base.tables import Data, Schema
from jkm.base.tracing import is_traced, undifferentiable
from jkm.kernels.base import Kernel
from jkm.kernels.radial import Gaussian, Radial
from jkm.kernels.samples import Kernels, variable_of
from jkm.linalg.descent import Descent, Optimizer
from jkm.methods.dependence import unexplained
from jkm.methods.kdr_search import Budget, Search, find_axes
from jkm.methods.subspace import Columns, Subspace, project, read_reduction
from jkm.operators.base import Gram
from jkm.operators.planner import plan_regression

# The search minimises a low-rank model of the objective, and is trusted if the two agree this well.
AGREEMENT = 0.01


class KDRResult(Subspace):
    """The subspace of `kdr`.

    Attributes:
        objective: `conditional_trace(transform(x), y)` for the result's `kernel` and `reg`, and
            for x with any outliers replaced.
        history: The search's objective at the start of its last stage and after each step.
        converged: Whether the search ended at a stationary point.
        rank: The ranks that `objective` needed for the projected x and for y.
    """

    objective: Array
    history: Array
    converged: Array
    rank: tuple[Array, Array]


@on_any_mesh
def kdr(
    x: Data,
    y: Data,
    dim: int,
    *,
    kernel: Kernels = None,
    reg: Numeric = None,
    optimizer: Optimizer | None = None,
    steps: int | None = None,
    restarts: int = 0,
    init: Numeric = None,
    standardize: bool = True,
    tol: Numeric = None,
    rank: int | tuple[int | None, ...] | None = None,
    max_rank: int | tuple[int | None, ...] | None = None,
    key: Key = None,
) -> KDRResult:
    """Minimise `conditional_trace(x @ B, y)` over `BᵀB = I`, so that `y ⊥ x` given `x @ B`.

    The search starts from two gKDR estimates and the best linear directions, descends from each at
    a wide bandwidth and then at the final one, and keeps the best. A step costs O(n·r²), where r
    grows with `dim`. The search cannot be differentiated.

    Args:
        x: Numeric inputs, (n, d).
        y: Responses or labels, (n,) or (n, t).
        dim: The dimension of the subspace.
        kernel: One kernel, or a pair for the projected x and for y. The first has a scalar
            bandwidth, by default half the median distance of a standard Gaussian in `dim`
            dimensions. The second has the usual default.
        reg: ε, by default `max(0.1/n, 1e-4)`.
        optimizer: Any optax optimiser. Defaults to L-BFGS. Build it once, since each new one
            compiles again.
        steps: The most steps in each stage, by default 100.
        restarts: The number of further, random starts.
        init: A (d, dim) matrix in the units of `projection`. It replaces the default starts, and
            skips the wide stage.
        standardize: Whether to scale the columns of x to unit variance first.
        tol: Applies to `objective` as in `ridge`, like `rank`, `max_rank` and `key`.

    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> print(abs(jkm.kdr(x, x[:, 1] ** 2, 1).basis[:, 0]).round(1))
    [0. 1. 0.]
    """
    defaults = Gaussian(), Gaussian()
    columns, schema, kx, vy, dim = read_reduction(x, y, dim, kernel, defaults, standardize)
    n, dtype = vy.sample.n, vy.sample.dtype
    (reg,) = as_regs(reg, 1, dtype, max(0.1 / n, 1e-4))
    adaptive = init is None and isinstance(kx, Radial) and kx.bandwidth is None
    kx = _with_default_bandwidth(kx._bind(Schema(dim), dtype), columns.z, dim=dim)
    if init is not None:
        init = as_numbers("init", init, dtype, (1, 2)).reshape(len(init), -1)
        if init.shape != (schema.width, dim):
            raise JKMError(f"`init` has shape {init.shape}. Pass shape {(schema.width, dim)}.")
    search = Search(columns, vy.sample, kx, reg, init, exponential_draws(key, n), as_key(key))
    if is_traced(search):
        search = undifferentiable(search, "the search of `kdr`")
    steps = None if steps is None else as_count("steps", steps)
    restarts = as_count("restarts", restarts, least=0)
    options = {"tol": tol, "rank": rank, "max_rank": max_rank, "key": key}

    budget = Budget.of(vy.sample, dim)
    while True:
        descent, kx, status = find_axes(
            search,
            dim=dim,
            budget=budget,
            optimizer=optimizer,
            steps=steps,
            restarts=restarts,
            adaptive=adaptive,
        )
        projected, _ = project(columns.z, 0.0, descent.params)
        variables = variable_of(kx, projected), vy
        gx, gy = plan_regression(variables, reg, status=status, **options)
        fit, agrees = _result(columns, descent, gx, gy, reg)
        if is_traced(agrees) or agrees or fit.status or rank or budget.enlarged(n) == budget:
            return fit.with_schema(schema).delivered()
        budget = budget.enlarged(n)
        search, restarts, adaptive = search._replace(init=fit.projection, kernel=kx), 0, False


@compiled
def _with_default_bandwidth(kernel: Kernel, z: Array, *, dim: int) -> Kernel:
    """Fill in a scalar bandwidth that does not depend on the projection."""
    # The Wilson-Hilferty median of chi-squared is good to 2% in one dimension, and better above.
    median = math.sqrt(2 * {1: 0.454936, 2: 1.386294}.get(dim, dim * (1 - 2 / (9 * dim)) ** 3))
    variances = jnp.square(z).mean(axis=0)
    spread = jnp.sqrt(variances.mean(where=variances > 0))
    bandwidth = median / 2 * jnp.where(spread > 0, spread, 1)

    def fill(part: Any) -> Any:
        unset = isinstance(part, Radial) and part.bandwidth is None
        return part.replace(bandwidth=bandwidth) if unset else part

    return jax.tree.map(fill, kernel, is_leaf=lambda part: isinstance(part, Radial))


@compiled
def _result(
    columns: Columns, descent: Descent, gx: Gram, gy: Gram, reg: Array
) -> tuple[KDRResult, Array]:
    objective, status = unexplained(gx, gy, reg)
    agrees = jnp.abs(descent.value - objective) <= AGREEMENT * objective + gy.rounding()
    fit = KDRResult(
        first(columns.status, status),
        *columns.frame(descent.params),
        kernel=(gx.sample.kernel, gy.sample.kernel),
        reg=reg,
        objective=objective,
        history=descent.history,
        converged=descent.converged & agrees,
        rank=(gx.rank, gy.rank),
    )
    return fit.sealed(()), agrees
