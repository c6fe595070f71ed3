"""kdr and gkdr."""

import jax
import numpy as np
import optax
import pytest

import jkm
from jkm.datasets import reduction, subspace_error
from jkm.methods import kdr_search
from tests import reference as ref
from tests.support import accuracy, assert_close, assert_derivatives, draw

X, Y = draw()
OPTIONS = {"kernel": (jkm.Gaussian(4.0), jkm.Gaussian(0.9)), "reg": 1e-3, "standardize": False}


def gkdr_formula(x, y, sigma=4.0):
    values, vectors = np.linalg.eigh(ref.gkdr_matrix(x, ref.gaussian(y, y, 0.9), sigma, 1e-3))
    return values[-1:], vectors[:, -1:]


def test_gkdr_matches_the_formula(form, dtype):
    fit, (values, basis) = jkm.gkdr(X, Y, 1, **OPTIONS, **form), gkdr_formula(X, Y)
    assert_close(fit.eigenvalues, values, accuracy(dtype))
    assert subspace_error(fit.basis, basis) < accuracy(dtype)
    assert_close(fit.transform(X), (X - X.mean(axis=0)) @ fit.projection, accuracy(dtype))


@pytest.mark.parametrize("options", [{}, {"max_rank": 224}], ids=["dense", "lowrank"])
def test_gkdr_derivatives(options):
    def loss(x, y):
        fit = jkm.gkdr(x, y, 1, **OPTIONS, **options)
        return fit.eigenvalues[0] * fit.basis[:, 0].prod()

    def formula(x, y):
        values, basis = gkdr_formula(x, y)
        return values[0] * basis.prod()

    assert_derivatives(loss, formula, (X, Y), 1e-3, forward=False)


def test_a_second_iteration_uses_the_first_as_its_metric():
    ky = ref.gaussian(Y, Y, 0.9)
    first = ref.gkdr_matrix(X, ky, 4.0, 1e-3)
    stretch = np.linalg.cholesky(first / np.diag(first).mean())
    second = stretch @ ref.gkdr_matrix(X @ stretch, ky, 4.0, 1e-3) @ stretch.T
    fit = jkm.gkdr(X, Y, 2, iterations=2, **OPTIONS)
    assert_close(fit.basis * fit.eigenvalues @ fit.basis.T, second, 1e-5)


def dense_objective(fit, u, y):
    kx = ref.gaussian(u, u, fit.kernel[0].bandwidth * fit.kernel[0].scale)
    return ref.conditional_trace(kx, ref.gaussian(y, y, fit.kernel[1].bandwidth), float(fit.reg))


def test_kdr_ends_at_a_minimum_of_the_dense_objective(dtype):
    x, y, basis = reduction("rational")
    fit = jkm.kdr(x, y, 2)
    assert fit.converged
    assert subspace_error(fit.basis, basis) < 0.3
    assert_close(fit.basis.T @ fit.basis, np.eye(2), accuracy(dtype) / 100)
    best = dense_objective(fit, np.asarray(fit.transform(x)), y)
    assert_close(fit.objective, best, accuracy(dtype))
    z, axes = (x - x.mean(0)) / x.std(0), fit.projection * x.std(0)[:, None]
    for step in 0.01 * np.random.default_rng(0).normal(size=(8, 4, 2)):
        assert dense_objective(fit, z @ np.linalg.qr(axes + step)[0], y) > best


def test_kdr_ignores_units_and_origins():
    x, y, _ = reduction("rational")
    moved = x * [1000, 1, 1, 0.01] + [0, 1e6, 0, 0]
    assert_close(jkm.kdr(moved, y, 2).transform(moved), jkm.kdr(x, y, 2).transform(x), 1e-4)


@pytest.mark.thorough
def test_kdr_meets_its_accuracy_under_vmap():
    draws = [reduction("linear", seed=seed) for seed in range(100, 108)]
    x, y, basis = map(np.stack, zip(*draws, strict=True))
    x[-1, 0, 0] = np.nan
    fits = jax.jit(jax.vmap(lambda x, y: jkm.kdr(x, y, basis.shape[2])))(x, y)
    assert fits.status.tolist() == [0] * 7 + [jkm.Status.NONFINITE_X]
    assert np.isnan(fits.basis[-1]).all()
    assert np.mean([subspace_error(b, basis[0]) for b in fits.basis[:-1]]) < 0.70


@pytest.mark.thorough
def test_kdr_takes_labels_and_refines_on_all_rows(monkeypatch):
    monkeypatch.setattr(kdr_search, "START_ROWS", 150)
    monkeypatch.setattr(kdr_search, "COMPARED_ROWS", 200)
    x = np.random.default_rng(0).normal(size=(400, 4))
    fit = jkm.kdr(x, np.where(np.abs(x[:, 2]) > 0.7, "far", "near"), 1, restarts=1)
    assert fit.converged
    assert subspace_error(fit.basis, np.eye(4)[:, [2]]) < 0.1


def test_kdr_out_of_steps_returns_its_best_iterate():
    x, y, _ = reduction("corner")
    fit = jkm.kdr(x, y, 1, optimizer=optax.adam(0.05), steps=3, init=np.ones(4))
    assert not fit.converged
    assert fit.history[-1] < fit.history[0]
    assert_close(fit.objective, fit.history.min(), 1e-3)


def test_the_search_cannot_be_differentiated():
    with pytest.raises(TypeError, match="cannot differentiate the search"):
        jax.grad(lambda x: jkm.kdr(x, Y, 1).objective)(X)
