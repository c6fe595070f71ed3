"""Rows that are copies of others do not fool cross-validation, and true replicates still count."""

import jax
import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score

import jkm
from tests import reference as ref
from tests.support import accuracy, assert_close

X, Y = load_diabetes(return_X_y=True)
RNG = np.random.default_rng(0)
SAMPLES = {"twice": np.arange(200) % 100, "bootstrap": RNG.integers(200, size=200)}


@pytest.mark.parametrize("rows", SAMPLES.values(), ids=SAMPLES)
def test_ridge_predicts_as_well_as_without_the_copies(rows, dtype):
    fit = jkm.ridge(X[rows], Y[rows])
    assert r2_score(Y[200:], fit.predict(X[200:])) > 0.42


def test_a_traced_fit_on_a_doubled_table_is_that_on_the_table(float32):
    rows, kernel = SAMPLES["twice"], jkm.Gaussian().resolve(X)
    predict = jax.jit(lambda x, y: jkm.ridge(x, y, kernel=kernel).predict(X))
    assert_close(predict(X[rows], Y[rows]), predict(X[:100], Y[:100]), accuracy(np.float32))


@pytest.mark.parametrize("rows", SAMPLES.values(), ids=SAMPLES)
def test_a_spline_does_not_interpolate_its_copies(rows, dtype):
    rng = np.random.default_rng(1)
    x, noise = rng.uniform(0, 6, 200), rng.normal(size=200)
    fit, grid = jkm.spline(x[rows], (np.sin(x) + 0.3 * noise)[rows]), np.linspace(0.2, 5.8, 200)
    assert fit.dof < 20
    assert np.mean((fit.predict(grid) - np.sin(grid)) ** 2) < 0.03


def test_a_path_gives_the_error_of_refits_without_a_row_and_its_copies():
    rows, regs = np.r_[:12, :4, :2], np.array([1e-6, 1e-3, 1e-1])
    x, y = X[rows], Y[rows]
    k = ref.gaussian(x, x, 0.2)

    def error(i, reg):
        kept = 1.0 * (rows != rows[i])
        return y[i] - ref.predict(k, k[i], y, reg / kept.mean(), weights=kept)

    expected = [np.mean([error(i, reg) ** 2 for i in range(len(rows))]) for reg in regs]
    assert_close(jkm.ridge_path(x, y, regs, kernel=jkm.Gaussian(0.2)).loo_mse, expected, 1e-6)


@pytest.mark.parametrize("levels", [5, 40])
@pytest.mark.parametrize("kind", ["measured", "flags", "exact"])
def test_rows_that_are_equal_by_chance_count_one_by_one(kind, levels):
    codes = np.arange(200) % levels
    x, mean = np.linspace(0, 3, levels)[codes], np.sin(np.linspace(0, 3, levels))[codes]
    y = {"measured": mean + RNG.normal(size=200), "flags": 1.0 * (RNG.random(200) < mean)}
    if kind == "exact":
        assert_close(jkm.ridge(codes.astype(str), mean).predict(codes.astype(str)), mean, 1e-3)
        return
    regs, k = np.array([1e-6, 1e-3, 1e-1]), ref.gaussian(x, x, 1.0)
    expected = [ref.loo_and_gcv(k, y[kind], reg)[0] for reg in regs]
    assert_close(jkm.ridge_path(x, y[kind], regs, kernel=jkm.Gaussian(1.0)).loo_mse, expected, 1e-6)


def test_folds_of_kernel_cca_keep_a_row_with_its_copies(float32):
    doubled = np.tile(np.random.default_rng(0).normal(size=(10, 2, 60, 20)), (2, 1))
    assert abs(np.mean([jkm.kcca_path(x, y, regs=[1e-3]).scores[0] for x, y in doubled])) < 0.15


@pytest.mark.thorough
@pytest.mark.parametrize("times", [1, 2])
def test_a_tiled_model_has_the_errors_of_its_distinct_rows(times, float32):
    x, noise = np.random.default_rng(2).normal(size=(2, 4200))
    y, regs, kernel = np.sin(2 * x) + noise, np.array([1e-4, 1e-2, 1.0]), jkm.Gaussian(0.7)
    options = {"kernel": kernel, "landmarks": np.linspace(-3, 3, 8)}
    rows = np.tile(np.arange(4200), times)
    path = jkm.ridge_path(x[rows], y[rows], regs, weights=np.ones(len(rows)), **options)
    assert_close(path.loo_mse, jkm.ridge_path(x, y, regs, **options).loo_mse, 1e-4)
