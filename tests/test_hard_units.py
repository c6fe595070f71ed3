"""Columns in units, or at origins, that the dtype can hold but their squares and sums cannot."""

import jax
import numpy as np
import pytest

import jkm
from tests.catalog import ROWS
from tests.support import accuracy, assert_close

RNG = np.random.default_rng(0)
X, NEW, NOISE = RNG.normal(size=(3, ROWS, 3))
Y = X[:, :2] + NOISE[:, :2] * [1.5, 0.5]

LOSSES = {
    "hsic": lambda x: jkm.hsic(x, Y),
    "mmd": lambda x: jkm.mmd(x[:30], x[30:], kernel=jkm.Matern()),
    "kcca": lambda x: jkm.kcca(x, Y).regularized_correlations[0],
    "conditional_trace": lambda x: jkm.conditional_trace(x, Y, kernel=jkm.Laplacian()),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.float32) for name in LOSSES), ("hsic", np.float64)],
    indirect=["dtype"],
)
def test_a_gradient_follows_a_tiny_or_huge_column(name, dtype):
    gradient = jax.jit(jax.grad(LOSSES[name]))
    for power in (-20, 20) if dtype == np.float32 else (-200, 200):
        units = np.array([10.0**power, 1, 1])
        assert_close(np.asarray(gradient(X * units)) * units, gradient(X), accuracy(dtype) / 10)


def test_a_tangent_follows_a_tiny_column_and_passes_a_far_cell(float32):
    step, far = np.zeros((2, *X.shape), np.float32)
    step[3, 0], far[0, 0] = 1, 1e30
    slope = jax.jit(lambda x: jax.jvp(LOSSES["hsic"], (x,), (step,))[1])
    assert_close(slope(X * [1e-20, 1, 1]), 1e20 * slope(X), 1e-3)
    assert_close(slope(X + far), slope(X + far / 1e27), 1e-3)


def steep(dtype):
    """Return X with one column repeated, in units that span more digits than the dtype has."""
    return X[:, [0, 1, 0]] * np.array([1e5, 0.01, 3e5]) ** (1 if dtype == np.float32 else 3)


def test_linear_methods_without_a_penalty_ignore_the_units(dtype):
    x, options, tol = steep(dtype), {"kernel": jkm.Linear(), "reg": 0}, accuracy(dtype) / 10
    a, b = (np.linalg.qr(v - v.mean(axis=0))[0] for v in (X[:, :2], Y))
    correlations, centred = np.linalg.svd(a.T @ b)[1], Y - Y.mean(axis=0)
    residuals = centred - a @ a.T @ centred
    assert_close(jkm.kcca(x, Y, n_components=2, **options).correlations, correlations, tol)
    assert_close(jkm.hsic(x, Y, normalized=True, **options), correlations @ correlations, tol)
    assert_close(jkm.conditional_trace(x, Y, **options), (residuals**2).sum() / ROWS, tol)
    assert_close(jkm.ridge(x, Y, **options).predict(x), Y - residuals, tol)


def test_a_canonical_direction_has_unit_norm_in_any_units(float32):
    many = np.c_[X, np.random.default_rng(1).normal(size=(ROWS, 27))] * np.geomspace(1e-3, 1e4, 30)
    for x in steep(np.float32)[:, :2], many:
        fit = jkm.kcca(x, Y, n_components=2, kernel=jkm.Linear(), reg=0)
        assert_close(fit.directions[0].norm(), np.ones(2), 1e-3)


@pytest.mark.parametrize("kernel", [jkm.Linear(), jkm.Polynomial(2)], ids=["linear", "quadratic"])
def test_a_small_penalty_keeps_the_short_columns(kernel, float32):
    x, y, regs = steep(np.float32)[:, :2], Y[:, 1], np.array([1e-7, 1e-5, 1e-3])
    with jax.enable_x64(True):
        features = np.asarray(kernel.features(x))
    features = features - features.mean(axis=0)
    penalties = [np.sqrt(ROWS * reg) * np.eye(features.shape[1]) for reg in regs]
    bases = [np.linalg.qr(np.vstack([features, penalty]))[0][:ROWS] for penalty in penalties]
    hats = [basis @ basis.T + 1 / ROWS for basis in bases]
    errors = [np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2) for hat in hats]
    path = jkm.ridge_path(x, y, regs, kernel=kernel)
    assert_close(path.loo_mse, errors, 1e-3)
    assert_close(path.best.predict(x), hats[np.argmin(errors)] @ y, 1e-3)
    assert np.mean((jkm.ridge(x, y, kernel=kernel).predict(x) - y) ** 2) < min(errors)
