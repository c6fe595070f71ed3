import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import jkm
from tests.support import assert_close

X = np.random.default_rng(0).integers(255, size=(20, 2)).astype(float)
Y = np.sin(X[:, 0] / 50)
HOLED = np.where(X[3, 1] == X, np.nan, X)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, np.ndarray.tolist, np.uint8, np.asfortranarray, lambda x: x.astype(object)],
)
def test_containers_give_the_result_of_the_float_array(convert):
    for kernel in (jkm.Gaussian(), jkm.Linear()):
        expected = jkm.ridge(X, Y, kernel=kernel, reg=1e-3).predict(X)
        fit = jkm.ridge(convert(X), pd.Series(Y), kernel=kernel, reg=1e-3)
        assert_close(fit.predict(convert(X)), expected)


def test_new_tables_line_up_by_name_and_may_have_new_labels():
    table = pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(["u", "v"] * 10)})
    fit = jkm.ridge(table, Y, reg=1e-3)
    assert_close(fit.predict(table[["b", "a"]].assign(extra=1)[1:2]), fit.predict(table)[1:2])
    assert_close(fit.predict(table.assign(b="new")), fit.predict(table.assign(b="other")))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jkm.ridge(HOLED, Y), "`x` contains NaN"),
        (lambda: jkm.ridge(X, HOLED), "`y` contains NaN"),
        (lambda: jkm.mmd(X, HOLED), "`y` contains NaN"),
        (lambda: jkm.hsic(X, ["a", None] * 10), "`y` has missing values"),
        (lambda: jkm.ridge(X, Y, reg=1e-3).predict([[np.inf, 0]]), "`x` contains NaN or inf"),
        (lambda: jkm.ridge(X, Y, reg=1e-3).predict(X[0]), "1 columns where 2 are expected"),
        (lambda: jkm.ridge(X[:0], Y[:0]), "has shape"),
        (lambda: jkm.kpca(X[:1], 1), "`x` has too few rows"),
        (lambda: jkm.kcca(X, Y[1:]), "`x` has 20 rows and `y` has 19"),
        (lambda: jkm.ridge(X, Y, weights=Y[1:]), "`weights` has 19"),
        (lambda: jkm.ridge(X, Y, weights=-(Y**2), reg=1.0), "`weights` are negative"),
        (lambda: jkm.ridge(X, ["a", "b"] * 10), "`y` holds labels"),
        (lambda: jkm.ridge(X, Y, reg=-1.0), "`reg` .* is negative"),
        (lambda: jkm.ridge(X, Y, reg=[1.0, 2.0]), "`reg` has 2 values for 1 targets"),
        (lambda: jkm.ridge(X, Y, reg=1.0, tol=2), "`tol` is out of range"),
        (lambda: jkm.ridge(X, Y, rank=2, max_rank=2), "exclude each other"),
        (lambda: jkm.ridge(X, Y, reg=1e-3, max_rank=2), "`max_rank` is too small"),
        (lambda: jkm.ridge(X, Y, kernel="rbf"), "`kernel` is 'rbf'"),
        (lambda: jkm.gram(jkm.Gaussian([1.0]), X), "`bandwidth` has 1 values for 2"),
        (lambda: jkm.gram(jkm.Gaussian(0.0), X), "`kernel` has a parameter"),
        (lambda: jkm.gram(-1.0 * jkm.Linear(), X), "`kernel` has a parameter"),
        (lambda: jkm.gram(jkm.Matern(1.0, 2), X), "`nu` is 2"),
        (lambda: jkm.gram(jkm.Linear().on(5), X), "no column 5"),
        (lambda: jkm.hsic(X, Y, kernel=(jkm.Linear(),)), "`kernel` has 1 entries for 2"),
        (lambda: jkm.kpca(X, 0), "`n_components` is 0"),
        (lambda: jkm.kdr(X, Y, 3), "`dim` is 3"),
        (lambda: jax.jit(jkm.kpca)(X, 2), "`n_components` is traced"),
    ],
)
def test_bad_input_names_the_argument(call, message):
    with pytest.raises(jkm.JKMError, match=message):
        call()


def test_timestamps_are_refused_in_float32_where_their_origin_matters(float32):
    with pytest.raises(jkm.JKMError, match="jax_enable_x64"):
        jkm.kpca(1.7e9 + np.arange(100.0), 1, kernel=jkm.Polynomial())


def test_float32_data_stay_float32_when_float64_is_enabled():
    x = X.astype(np.float32)
    fit = jkm.ridge(x, x[:, 0], kernel=jkm.Gaussian(np.float64(50)) * 2.0)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(fit)} == {"float32", "int32"}


def test_a_fit_does_not_alias_its_input():
    x = X.copy()
    fit = jkm.ridge(x, Y, reg=1e-3)
    before = np.array(fit.predict(X))
    x[:] = 0
    assert_close(fit.predict(X), before, 0)


@pytest.mark.parametrize("setting", [None, "bfloat16"])
def test_every_product_asks_for_full_precision(setting, float32):
    def loss(x):
        options = {"max_rank": 10, "reg": 1e-2}
        fits = jkm.ridge(x, Y, **options), jkm.kcca(x, Y), jkm.gkdr(x, Y, 1)
        return fits[0].predict(x).sum() + fits[1].correlations[0] + fits[2].transform(x).sum()

    with jax.default_matmul_precision(setting):
        text = jax.jit(jax.grad(loss)).lower(X).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def test_import_changes_no_setting_and_loads_no_extra():
    code = (
        "import sys, jax; before = dict(jax.config.values); import jkm;"
        "assert before.items() <= jax.config.values.items();"
        "assert not {'optax', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
