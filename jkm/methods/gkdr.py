"""Gradient-based kernel dimension reduction."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import Key, Numeric, as_count, as_regs, per_variable
from jkm.base.precision import compiled, default_tol, epsilon
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, first, unless
from jkm.base.tables import Data, Schema
from jkm.base.tracing import only_if, safe_divide
from jkm.kernels.base import Kernel
from jkm.kernels.radial import Gaussian
from jkm.kernels.samples import Kernels, variable_of
from jkm.linalg.direct import orthonormalize, shifted_cholesky
from jkm.linalg.eigen import top_of_matrix
from jkm.linalg.tall import held
from jkm.linalg.tiles import split
from jkm.methods.subspace import Columns, Subspace, read_reduction
from jkm.operators.base import Centering, Gram, Smoother
from jkm.operators.costs import Work
from jkm.operators.planner import plan, regression_work

# A narrow kernel on x sees local slopes, and a wide one on y keeps its few smooth features.
DEFAULT_KERNELS = Gaussian(scale=0.75, per_column=False), Gaussian(scale=2.0)
DEFAULT_REG = 1e-4
# Entries of the gradients that are held at one time.
GRADIENT_ENTRIES = 2**20


class GKDRResult(Subspace):
    """The subspace of `gkdr`. `eigenvalues` are the largest `dim` of M, descending."""

    eigenvalues: Array


@on_any_mesh
def gkdr(
    x: Data,
    y: Data,
    dim: int,
    *,
    iterations: int = 1,
    kernel: Kernels = None,
    reg: Numeric = DEFAULT_REG,
    standardize: bool = True,
    tol: Numeric = None,
    rank: int | tuple[int | None, ...] | None = None,
    max_rank: int | tuple[int | None, ...] | None = None,
    key: Key = None,
) -> GKDRResult:
    """Return the directions in which the regression of y's features on x varies most.

    They are the top eigenvectors of `M = Σᵢ ∇k(xᵢ)ᵀ (K_X + nε)⁻¹ G_Y (K_X + nε)⁻¹ ∇k(xᵢ)`. Costs
    O(n²·d·q) where y has rank q, or in float64 O(n³) if that is less, in O(n² + nd + d²) memory.

    Args:
        x: Numeric inputs, (n, d).
        y: Responses or labels, (n,) or (n, t).
        dim: The dimension of the subspace.
        iterations: Each one after the first repeats the estimate with M as the metric on x.
        kernel: One kernel or a pair. That of x must be a `Gaussian`, and sees the standardised
            columns. The default has 0.75 times the median bandwidth for x, and twice it for y.
        reg: ε.
        standardize: Whether to scale the columns of x to unit variance first.
        tol: As in `ridge`, like `rank`, `max_rank` and `key`.

    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> print(abs(jkm.gkdr(x, np.sin(x[:, 1]), 1).basis[:, 0]).round(1))
    [0. 1. 0.]
    """
    columns, schema, kx, vy, dim = read_reduction(x, y, dim, kernel, DEFAULT_KERNELS, standardize)
    if not isinstance(kx, Gaussian):
        raise JKMError(f"`kernel` for x is {type(kx).__name__}. Pass a `Gaussian`, or use `kdr`.")
    dtype = vy.sample.dtype
    kx = kx._bind(Schema(schema.width), dtype)
    (reg,) = as_regs(reg, 1, dtype, DEFAULT_REG)
    ranks, rooms = per_variable("rank", rank, 2), per_variable("max_rank", max_rank, 2)
    for_y = {"tol": tol, "rank": ranks[1], "max_rank": rooms[1], "key": key}
    gy = plan(vy, reg, Work(inverse=True), relative=True, **for_y)
    if gy.root is None and not _can_fold(dtype):
        gy = plan(vy, reg, Work(), relative=True, rank=gy.n, key=key)

    outer: Any = None
    status = columns.status
    for _ in range(as_count("iterations", iterations)):
        points, stretch = stretched(columns.z, outer)
        gx = plan(
            variable_of(kx, points),
            reg,
            regression_work(gy),
            centering=Centering(centered=False),
            status=status,
            tol=tol,
            rank=ranks[0],
            max_rank=rooms[0],
            key=key,
        )
        outer, status = gradient_outer_product(gx, gy, reg, stretch)
        kx = kx.replace(per_column=False)  # Standardising would undo the metric.
    fit = _result(columns, outer, status, gx.sample.kernel, gy, reg, dim=dim)
    return fit.with_schema(schema).delivered()


@compiled
def stretched(z: Array, metric: Array | None) -> tuple[Array, Array | None]:
    """Return `z @ A` and A, where `AAᵀ` is the metric scaled to a mean eigenvalue of 1."""
    if metric is None:
        return z, None
    metric = safe_divide(metric, jnp.diag(metric).mean())
    stretch = shifted_cholesky(metric, 8 * len(metric) * epsilon(z.dtype))
    return z @ stretch, stretch


@compiled
def gradient_outer_product(
    gx: Gram, gy: Gram, reg: Array, stretch: Array | None
) -> tuple[Array, Array]:
    """Return M, in the coordinates before `stretch`, and a status."""
    smoother, (n, d) = gx.smoother(reg), gx.sample.points.shape
    wide = gy.root is None or (gx.root is None and gy.root.shape[1] * d > 4 * n)
    fold = wide and _can_fold(gx.sample.dtype)
    kernel = gx.sample.kernel
    assert isinstance(kernel, Gaussian)
    width = kernel.bandwidth * kernel.scale
    # Differences are expanded, and cancel as far as the rows lie from their centre in bandwidths.
    reach = jnp.sqrt(jnp.square(lax.stop_gradient(gx.sample.points / width)).sum(axis=1).mean())
    resolved = unless(4 * epsilon(reach.dtype) * reach < default_tol(reach.dtype), Status.FAR_ROWS)
    moments = _by_folding(smoother, gy, reach) if fold else _by_features(smoother, gy)
    # The Gaussian's gradient at xᵢ is k(xⱼ, xᵢ)·(xⱼ - xᵢ)/σ².
    factor = jnp.broadcast_to(width**-2, d)
    outer = factor[:, None] * moments * factor
    outer = outer if stretch is None else stretch @ outer @ stretch.T
    return (outer + outer.T) / 2, first(gx.status, gy.status, smoother.status, resolved)


def _can_fold(dtype: np.dtype) -> bool:
    """Say whether the dtype bears folding, which squares the condition number."""
    return dtype.itemsize == 8


def _by_features(smoother: Smoother, gy: Gram) -> Array:
    """Sum the outer products of the gradients of each of y's features in turn."""
    gx, x = smoother.gram, smoother.gram.sample.points
    assert gy.root is not None

    def outer(rows: Array) -> Array:
        a = rows.T
        pulled = (gx @ (a[:, :, None] * x[:, None]).reshape(len(x), -1)).reshape(*a.shape, -1)
        gradients = pulled - (gx @ a)[:, :, None] * x[:, None]
        return jnp.einsum("nqd,nqe->de", gradients, gradients)

    chunks = split(smoother.solve(held(gy.root)).T, max(1, GRADIENT_ENTRIES // x.size), "constant")
    step = jax.checkpoint(lambda total, rows: (total + outer(rows), None), prevent_cse=False)
    return lax.scan(step, jnp.zeros((x.shape[1],) * 2, x.dtype), chunks)[0]


def _by_folding(smoother: Smoother, gy: Gram, reach: Array) -> Array:
    """Return `Σᵢⱼₗ Kᵢⱼ Fⱼₗ Kₗᵢ (xⱼ - xᵢ)(xₗ - xᵢ)ᵀ`, with `F = (K + nε)⁻¹ G_Y (K + nε)⁻¹`."""
    k, x = smoother.gram.dense(), smoother.gram.sample.points
    f = smoother.solve(smoother.solve(gy.dense()).T)

    def folded() -> Array:
        mixed = k * (f @ k)
        return x.T @ ((k @ k) * f - mixed - mixed.T + jnp.diag(mixed.sum(axis=0))) @ x

    def of_column(column: Array) -> Array:
        terms = k * (f @ (k * (column[:, None] - column)))
        return (terms.sum(axis=1) - terms.sum(axis=0)) @ x

    far = reach > epsilon(x.dtype) ** -0.125  # Folding expands two differences at once.
    return only_if(far, lambda: lax.map(jax.checkpoint(of_column, prevent_cse=False), x.T), folded)


@compiled
def _result(
    columns: Columns, outer: Array, status: Array, kx: Kernel, gy: Gram, reg: Array, *, dim: int
) -> GKDRResult:
    values, axes = top_of_matrix(outer, dim)
    frame = columns.frame(orthonormalize(axes))
    fit = GKDRResult(status, *frame, (kx, gy.sample.kernel), reg, values)
    return fit.sealed((columns.z, kx, gy.sample, reg))
