"""Kernels that are nearly constant on the data: the formula in float32, or a failure."""

import jax
import numpy as np
import pytest

import jkm
from tests import reference as ref
from tests.catalog import ROWS
from tests.support import N, aligned, assert_close

RNG = np.random.default_rng(0)
NARROW = RNG.normal(size=(2, ROWS, 2))
WIDE = (RNG.normal(size=(2, ROWS, 200)) + 1e4).astype(np.float32).astype(float)
UNIT = jkm.Gaussian(1.0)
# Each has a kernel, old and new rows, and a formula that is the kernel's up to centring.
FLAT = {
    "far columns": (jkm.Linear(), WIDE, lambda a, b: (a - 1e4) @ (b - 1e4).T),
    "wide": (jkm.Gaussian(1e4), NARROW, lambda a, b: ref.gaussian(a, b, 1e4)),
    "laplacian": (jkm.Laplacian(1e7), NARROW, lambda a, b: ref.laplacian(a, b, 1e7)),
    "matern": (jkm.Matern(1e4, nu=1.5), NARROW, lambda a, b: ref.matern(a, b, 1e4, 1.5)),
    "plus a constant": (UNIT + 1e7, NARROW, lambda a, b: ref.gaussian(a, b, 1.0)),
    "offset": (jkm.Polynomial(2, 1e10), WIDE - 1e4, lambda a, b: a @ b.T * (a @ b.T + 2e10)),
}


def problem(name):
    kernel, (x, new), formula = FLAT[name]
    y = x[:, 0] - x[:, 0].mean() + NARROW[1, :, 1] / 2
    return kernel, x, new, y, formula(x, x), formula(new, x), ref.gaussian(y, y, 1.0)


@pytest.mark.parametrize("name", FLAT)
def test_hsic_is_its_formula_in_a_plain_and_a_traced_call(name, float32):
    kernel, x, _, y, k, _, ky = problem(name)
    for call in jkm.hsic, jax.jit(jkm.hsic):
        assert_close(call(x, y, kernel=(kernel, UNIT)), ref.hsic(k, ky), 1e-3)


def test_float64_has_a_limit_too():
    _, x, _, y, _, _, ky = problem("wide")
    found = jkm.hsic(x, y, kernel=(jkm.Gaussian(scale=1e9), UNIT))
    u = x / ref.median_bandwidth(x) / 1e9
    assert_close(found, ref.hsic(u @ u.T, ky))


@pytest.mark.parametrize("name", ["far columns", "wide"])
def test_fits_are_their_formulas_on_new_rows(name, float32):
    kernel, x, new, y, k, k_new, ky = problem(name)
    reg = np.trace(ref.center(k)) / ROWS / 100
    fit, (values, scores) = jkm.kpca(x, 1, kernel=kernel), ref.kpca(k, k_new, 1)
    assert_close(fit.eigenvalues, values, 1e-3)
    assert_close(fit.transform(new), aligned(fit.transform(new), scores), 3e-3)
    fit = jkm.ridge(x, y, kernel=kernel, reg=reg)
    expected = ref.predict(ref.center(k), ref.center_new(k_new, k), y, reg)
    assert_close(fit.predict(new), expected, 3e-3)
    assert_close((fit.function + fit.function)(new) / 2 + fit.intercept, expected, 1e-2)
    found = jkm.kcca(x, y, kernel=(kernel, UNIT), reg=1e-2).regularized_correlations
    squares = np.linalg.eigvals(ref.smoother(k, 1e-2) @ ref.smoother(ky, 1e-2)).real
    assert_close(found[0], squares.max() ** 0.5, 1e-3)


@pytest.mark.parametrize("name", ["far columns", "wide"])
def test_statistics_tests_and_operators_are_their_formulas(name, float32):
    kernel, x, _, y, k, _, ky = problem(name)
    expected = ref.mmd(k[:30, :30], k[30:, 30:], k[:30, 30:])
    assert_close(jkm.mmd(x[:30], x[30:], kernel=kernel), expected, 1e-3)
    found = jkm.conditional_trace(y, x, kernel=(UNIT, kernel))
    assert_close(found, ref.conditional_trace(ky, k, 1e-3), 1e-3)
    operator = jkm.cross_covariance(x, y, kernel=(kernel, UNIT))
    assert_close(operator.hs_inner(operator), ref.hsic(k, ky), 1e-3)
    centred = jkm.Precomputed(ref.center(k)), UNIT
    found = jkm.hsic_test(x, y, kernel=(kernel, UNIT)).log_pvalue
    assert_close(found, jkm.hsic_test(np.arange(ROWS), y, kernel=centred).log_pvalue, 1e-2)


def test_an_svm_on_many_far_columns_is_that_on_centred_ones(float32):
    _, x, new, y, *_ = problem("far columns")
    far, near = (jkm.svm(a, y > 0, kernel=jkm.Linear()) for a in (x, x - 1e4))
    assert_close(far.decision(new), near.decision(new - 1e4), 1e-2)


@pytest.mark.thorough
def test_every_form_takes_an_anchor(form, float32):
    x, new = RNG.normal(size=(2, N, 2))
    k, k_new = (ref.gaussian(a, x, 1.0) for a in (x, new))
    fit = jkm.ridge(x, x[:, 0] ** 2, kernel=UNIT + 1e7, reg=1e-2, **form)
    assert_close(fit.predict(new), ref.predict(k, k_new, x[:, 0] ** 2, 1e-2), 1e-2)


def test_what_cannot_be_anchored_fails_and_a_constant_does_not(float32):
    kernel, x, _, y, *_ = problem("wide")
    fit = jax.jit(lambda x: jkm.kpca(x, 1, kernel=kernel))
    assert fit(x).status == jkm.Status.FLAT_KERNEL
    assert fit(0 * x + 0.1).eigenvalues == 0
    with pytest.raises(jkm.JKMError, match="nearly constant"):
        jkm.hsic(x, y, kernel=lambda a, b: 1e5 + a @ b)
    with pytest.raises(jkm.JKMError, match="nearly constant"):
        jkm.kci_test(x, y, y**2, kernel=(kernel, UNIT, UNIT))
    assert jkm.hsic_test(0 * x + 0.1, y, kernel=(kernel, UNIT)).pvalue == 1
    assert jax.jit(jkm.hsic)(0 * WIDE[0] + 0.1, y, kernel=(jkm.Linear(), UNIT)) == 0
