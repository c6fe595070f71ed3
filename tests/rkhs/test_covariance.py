"""Covariance operators against their defining identities and the dense formulas."""

import jax
import numpy as np
import pytest

import jkm
from tests import reference as ref
from tests.support import N, accuracy, assert_close, assert_derivatives, draw

WIDTHS, REG = (np.array([2.0, 10.0]), 1.5), 1e-2
KERNELS = tuple(map(jkm.Gaussian, WIDTHS))
KINDS = {
    "cross": lambda x, y, reg=REG, **options: jkm.cross_covariance(x, y, **options),
    "normalized": lambda x, y, reg=REG, **options: jkm.normalized_cross_covariance(
        x, y, reg=reg, **options
    ),
    "conditional": lambda x, y, reg=REG, **options: jkm.conditional_covariance(
        x, y, reg=reg, **options
    ),
}


def middle(kind, x, y, reg=REG, widths=WIDTHS):
    """Return M, and the side that the operator `Σ Mᵢⱼ k(·, yᵢ) ⊗ k(·, sourceⱼ)` maps from."""
    n = len(x)
    kx, ky, h = ref.gaussian(x, x, widths[0]), ref.gaussian(y, y, widths[1]), np.eye(n) - 1 / n

    def inverse_root(k):
        values, vectors = np.linalg.eigh(ref.center(k))
        return vectors / np.sqrt(values + n * reg) @ vectors.T

    if kind == "normalized":
        return inverse_root(ky) @ h @ inverse_root(kx), 0
    return (h / n, 0) if kind == "cross" else ((h - ref.smoother(kx, reg)) / n, 1)


def hs_inner(kind, a, b, reg=REG, widths=WIDTHS):
    (ma, side), (mb, _) = middle(kind, *a, reg, widths), middle(kind, *b, reg, widths)
    source, target = (ref.gaussian(a[i], b[i], widths[i]) for i in (side, 1))
    return np.trace(ma.T @ target @ mb @ source.T)


def function(side, dtype=float, columns=()):
    rng = np.random.default_rng(side)
    points = draw(7, seed=5)[side].astype(dtype)
    return jkm.RKHSFunction(KERNELS[side], points, rng.normal(size=(7, *columns)))


def values(f, side, at):
    return ref.gaussian(at, f.points, WIDTHS[side]) @ f.coefficients


def test_the_reproducing_property_gives_values_and_means():
    (x, y), f = draw(40), function(0)
    section = jkm.mean_embedding(x[:1], kernel=KERNELS[0])
    assert_close(f.inner(section), values(f, 0, x)[0])
    mean = jkm.mean_embedding(x, kernel=KERNELS[0])
    assert_close(f.inner(mean), values(f, 0, x).mean())
    gap = mean - jkm.mean_embedding(y, kernel=KERNELS[0])
    blocks = (ref.gaussian(a, b, WIDTHS[0]) for a, b in ((x, x), (y, y), (x, y)))
    assert_close(gap.norm() ** 2, ref.mmd(*blocks))


def test_cross_covariance_gives_the_covariance_of_functions():
    (x, y), f, g = draw(40), function(0), function(1)
    expected = np.cov(values(f, 0, x), values(g, 1, y), ddof=0)[0, 1]
    assert_close(g.inner(jkm.cross_covariance(x, y, kernel=KERNELS)(f)), expected)


def test_conditional_covariance_gives_the_least_penalised_error():
    (x, y), g = draw(40), function(1)
    target, kx = values(g, 1, y), ref.gaussian(x, x, WIDTHS[0])
    alpha, intercept = ref.ridge(kx, target, REG)
    least = np.mean((target - kx @ alpha - intercept) ** 2) + REG * alpha @ kx @ alpha
    assert_close(g.inner(jkm.conditional_covariance(x, y, kernel=KERNELS, reg=REG)(g)), least)


def test_normalized_cross_covariance_is_a_contraction_with_kccas_singular_functions():
    x, _ = draw(40)
    y = np.tanh(x)  # Dependence at its strongest.
    operator = jkm.normalized_cross_covariance(x, y, kernel=KERNELS, reg=1e-6)
    fit = jkm.kcca(x, y, n_components=2, kernel=KERNELS, reg=1e-6)
    left, right = fit.directions
    image = operator(left)
    assert_close(image(y), fit.regularized_correlations * right(y), 1e-5)
    assert 0.99 < image.norm()[0] <= 1
    f = function(0, columns=(2,))
    assert (operator(f).norm() <= f.norm()).all()


def assert_formulas(kind, n, dtype, **options):
    a, b = ([v.astype(dtype) for v in draw(*size)] for size in ((n, 0), (n - 9, 1)))
    first, second = (KINDS[kind](*data, kernel=KERNELS, **options) for data in (a, b))
    m, side = middle(kind, *a)
    f = function(side, dtype)
    expected = ref.gaussian(b[1], a[1], WIDTHS[1]) @ m @ values(f, side, a[side])
    results = first(f)(b[1]), first.hs_norm(), first.hs_inner(second)
    formulas = expected, hs_inner(kind, a, a) ** 0.5, hs_inner(kind, a, b)
    for result, formula in zip(results, formulas, strict=True):
        assert result.dtype == dtype
        assert_close(result, formula, accuracy(dtype))
    assert max(leaf.size for leaf in jax.tree.leaves(first)) <= 2 * n


@pytest.mark.parametrize("kind", KINDS)
def test_whole_matrices_match_the_formulas(kind):
    assert_formulas(kind, 40, np.float64)


def test_float32_matches_the_formulas(float32):
    assert_formulas("normalized", 40, np.float32)


@pytest.mark.parametrize("kind", ["normalized", "conditional"])
@pytest.mark.thorough
def test_factors_match_the_formulas(kind):
    assert_formulas(kind, N, np.float64, max_rank=128)


def test_linear_kernels_without_reg_give_the_classical_matrices():
    x, y = draw(40)
    x = x * [1e4, 1] + 1e3
    covariance = np.cov(x.T, y.T, ddof=0)
    cxx, cxy, cyy = covariance[:2, :2], covariance[:2, 2:], covariance[2:, 2:]
    explained = cxy.T @ np.linalg.solve(cxx, cxy)
    axes = jkm.RKHSFunction(jkm.Linear(), np.eye(2), np.eye(2))
    conditional = jkm.conditional_covariance(x, y, kernel=jkm.Linear(), reg=0)
    assert_close(jax.jit(lambda a: a(axes))(conditional)(np.eye(2)), cyy - explained)
    normalized = jkm.normalized_cross_covariance(x, y, kernel=jkm.Linear(), reg=0)
    squares = np.trace(np.linalg.solve(cyy, explained))
    assert_close(normalized.hs_inner(normalized), squares)


@pytest.mark.parametrize("kind", KINDS)
def test_derivatives(kind):
    (x, y), b = draw(20), draw(15, seed=1)

    def ours(x, width, reg):
        kernel = KERNELS[0], jkm.Gaussian(width)
        first, second = (KINDS[kind](*data, reg, kernel=kernel) for data in ((x, y), b))
        return reg + first.hs_norm() + first.hs_inner(second)

    def theirs(x, width, reg):
        own, mixed = (hs_inner(kind, (x, y), c, reg, (WIDTHS[0], width)) for c in ((x, y), b))
        return reg + own**0.5 + mixed

    assert_derivatives(ours, theirs, (x, WIDTHS[1], REG), forward=kind == "cross")


def test_a_bad_cell_fails_alone_under_vmap():
    (x, y), g = draw(40), function(1)

    def cell(reg):
        operator = jkm.conditional_covariance(x, y, kernel=KERNELS, reg=reg)
        return operator, *jax.value_and_grad(lambda a: operator(g * a).inner(g))(1.0)

    operators, errors, slopes = jax.jit(jax.vmap(cell))(np.array([REG, -1.0]))
    target = values(g, 1, y)
    assert_close(errors[0], target @ middle("conditional", x, y)[0] @ target)
    assert np.isnan([errors[1], slopes[1]]).all()
    assert operators.status.tolist() == [jkm.Status.OK, jkm.Status.BAD_REG]
    with pytest.raises(jkm.JKMError, match="batch"):
        operators.hs_norm()


def test_unequal_kernels_fail():
    (x, y), (u, v) = draw(40), draw(31, seed=1)
    operator = jkm.cross_covariance(x, y, kernel=KERNELS)
    wider = jkm.cross_covariance(u, v, kernel=(KERNELS[0], jkm.Gaussian(2.0)))
    for call in (
        lambda: operator.hs_inner(wider),
        lambda: operator(function(0).replace(kernel=jkm.Gaussian(2 * WIDTHS[0]))),
        lambda: operator(function(0).replace(kernel=jkm.Laplacian(WIDTHS[0]))),
    ):
        with pytest.raises(jkm.JKMError, match="different kernels"):
            call()
    value, status = jax.jit(lambda a, b: a.hs_inner(b, return_status=True))(operator, wider)
    assert np.isnan(value)
    assert status == jkm.Status.DIFFERENT_KERNELS


def test_bad_arguments_are_named():
    x, y = draw(40)
    operator = jkm.cross_covariance(x, y, kernel=KERNELS)
    for call, message in (
        (lambda: jkm.cross_covariance(x, y * np.nan, kernel=KERNELS), "`y` contains NaN"),
        (lambda: jkm.mean_embedding(x * np.nan, kernel=KERNELS[0]), "`x` contains NaN"),
        (lambda: jkm.cross_covariance(x, y[1:]), "40 rows"),
        (lambda: jkm.conditional_covariance(x, y, kernel=KERNELS, reg=-1), "`reg`"),
        (lambda: operator(np.ones(40)), "Pass an RKHSFunction"),
        (lambda: operator.hs_inner(1.0), "`other`"),
        (lambda: jkm.cross_covariance(x, y, kernel=KERNELS, max_rank=0), "`max_rank`"),
    ):
        with pytest.raises(jkm.JKMError, match=message):
            call()
