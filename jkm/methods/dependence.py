"""Measures of dependence between two variables."""

from typing import Any

from jax import Array

from jkm.base.arguments import Key, Numeric, as_regs
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, deliver_scalar, first, seal
from jkm.base.tables import Data
from jkm.kernels.samples import Kernels, read_variables
from jkm.operators.base import Gram
from jkm.operators.costs import Work
from jkm.operators.planner import plan_each, plan_regression
from jkm.operators.traces import trace_product
from jkm.rkhs.covariance import default_reg


@on_any_mesh
def hsic(
    x: Data,
    y: Data,
    *,
    kernel: Kernels = None,
    unbiased: bool = False,
    normalized: bool = False,
    reg: Numeric = None,
    return_status: bool = False,
    tol: Numeric = None,
    rank: int | tuple[int | None, ...] | None = None,
    landmarks: Data = None,
    max_rank: int | tuple[int | None, ...] | None = None,
    key: Key = None,
) -> Any:
    """Return the Hilbert-Schmidt independence criterion `‖Σ_YX‖²_HS = Tr(G_X G_Y) / n²`.

    Costs O(n·r²) at numerical rank r, and otherwise O(n²) time in tiles.

    Args:
        x: The first variable, (n, d) or (n,).
        y: The second variable.
        kernel: One kernel, or a pair. Defaults to `Gaussian()`.
        unbiased: Whether to return the U-statistic, whose mean is zero under independence.
        normalized: Whether to return `‖V_YX‖²_HS`, the sum of the squared regularised canonical
            correlations. This is cubic in n at full rank.
        reg: The ε of `normalized`, by default that of `kcca`.
        return_status: Whether to return the pair of the value and its status.
        tol: As in `ridge`, like `rank`, `landmarks`, `max_rank` and `key`.

    >>> print(jkm.hsic([0.0, 1.0, 2.0], [0.0, 2.0, 4.0], kernel=jkm.Linear()).round(4))
    1.7778
    """
    if normalized and unbiased:
        raise JKMError("`normalized` has no `unbiased` estimate. Pass only one of the two.")
    if reg is not None and not normalized:
        raise JKMError("`reg` applies to the normalised criterion only. Pass `normalized=True`.")
    variables = read_variables(
        {"x": x, "y": y}, kernel, least_rows=4 if unbiased else 2, centered=True
    )
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    if normalized:
        sample = variables[0].sample
        regs = as_regs(reg, 2, sample.dtype, default_reg(sample.n))
        grams = plan_each(variables, regs, Work(inverse=True, blind=True), **options)
        return deliver_scalar(*_normalized_hsic(grams, regs), return_status)
    grams = plan_each(variables, None, Work(products=1, blind=True), **options)
    return deliver_scalar(*_hsic(*grams, unbiased=unbiased), return_status)


@compiled
def _hsic(gx: Gram, gy: Gram, *, unbiased: bool) -> tuple[Array, Array]:
    n, total = float(gx.n), trace_product(gx, gy)
    value = total / n**2
    if unbiased:
        # The U-statistic is blind to centring, and a centred row sums to minus its diagonal entry.
        dx, dy = gx.diagonal(), gy.diagonal()
        total += dx.sum() * dy.sum() / ((n - 1) * (n - 2)) - dx @ dy * n / (n - 2)
        value = total / (n * (n - 3))
    return seal(value, first(gx.status, gy.status), (gx.sample, gy.sample))


@compiled
def _normalized_hsic(grams: list[Gram], regs: tuple[Array, ...]) -> tuple[Array, Array]:
    rx, ry = (gram.smoother(reg) for gram, reg in zip(grams, regs, strict=True))
    inputs = [gram.sample for gram in grams], regs
    return seal(trace_product(rx, ry), first(rx.status, ry.status), inputs)


@on_any_mesh
def conditional_trace(
    x: Data,
    y: Data,
    *,
    kernel: Kernels = None,
    reg: Numeric = 1e-3,
    return_status: bool = False,
    tol: Numeric = None,
    rank: int | tuple[int | None, ...] | None = None,
    landmarks: Data = None,
    max_rank: int | tuple[int | None, ...] | None = None,
    key: Key = None,
) -> Any:
    """Return the variance of y's features that x leaves unexplained, `Tr Σ_YY|X`.

    Equals `reg·Tr[G_Y (G_X + n·reg·I)⁻¹]`. Costs O(n·r²) at numerical rank r, and O(n³) if both
    have full rank. The other arguments are those of `hsic`.

    >>> x = np.linspace(-1, 1, 40)
    >>> bool(jkm.conditional_trace(x, x**2) < jkm.conditional_trace(x**2, x))
    True
    """
    variables = read_variables({"x": x, "y": y}, kernel, centered=True)
    (reg,) = as_regs(reg, 1, variables[0].sample.dtype, 1e-3)
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    gx, gy = plan_regression(variables, reg, **options)
    return deliver_scalar(*unexplained(gx, gy, reg), return_status)


@compiled
def unexplained(gx: Gram, gy: Gram, reg: Array) -> tuple[Array, Array]:
    """Return the conditional trace of planned operators, and its status."""
    smoother = gx.smoother(reg)
    value = (gy.trace() - trace_product(smoother, gy)) / gx.n
    status = first(gx.status, gy.status, smoother.status)
    return seal(value, status, (gx.sample, gy.sample, reg), smoother.blame)
