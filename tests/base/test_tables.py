"""Tables of every library give the result of the clean array, or an error that names the column."""

import datetime
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import jkm
from jkm.sklearn import KernelRidge, KernelSVC
from tests import reference as ref
from tests.catalog import ROWS, sample
from tests.support import accuracy, assert_close

X, Y = sample(ROWS)
UNIT = jkm.Gaussian(1.0)
CODES = np.arange(ROWS) % 3
JOBS = np.array(["u", "v", "w"])[CODES]
SAME = 1.0 * (CODES[:, None] == CODES)
COLUMNS = {"a": X[:, 0], "b": X[:, 1]}
libraries = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table, pa.record_batch])
def test_new_rows_and_landmarks_are_lined_up_by_name(frame, dtype):
    table, turned = frame(COLUMNS), frame({"note": [None] * ROWS, "b": X[:, 1], "a": X[:, 0]})
    fit = jkm.ridge(table, table["a"], reg=1e-3, weights=frame({"w": 1 + CODES})["w"])
    assert_close(fit.predict(turned), jkm.ridge(X, X[:, 0], reg=1e-3, weights=1 + CODES).predict(X))
    assert_close(jkm.gram(UNIT.on("b"), table, turned), jkm.gram(UNIT, X[:, 1]), accuracy(dtype))
    expected = jkm.hsic(X, X, landmarks=X[:5])
    assert_close(jkm.hsic(table, table, landmarks=turned[:5]), expected)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(JOBS),
        pl.Series(JOBS, dtype=pl.Categorical),
        pl.Series(JOBS, dtype=pl.Enum(["w", "v", "u", "unused"])),
        pa.array(CODES).dictionary_encode(),
        pa.chunked_array([JOBS[:5], JOBS[5:]]),
        pa.table({"job": pa.array(CODES).dictionary_encode()}),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(CODES).dictionary_encode())),
        pd.CategoricalIndex(CODES),
    ],
)
def test_strings_and_categories_are_labels(column):
    assert_close(jkm.gram(jkm.Gaussian(), column), SAME)


@libraries
def test_decimals_and_booleans_are_numbers(frame):
    table = frame({"a": [Decimal(int(code)) / 4 for code in CODES], "b": Y > 0})
    expected = np.c_[CODES / 4, Y > 0]
    assert_close(jkm.gram(UNIT, table), ref.gaussian(expected, expected, 1.0))


@libraries
def test_items_may_be_a_column(frame):
    words, kernel = ["banana", "nab"], jkm.Spectrum(2)
    for column in words, list(map(list, words)):
        table = frame({"word": column})
        for data in table, table["word"]:
            assert_close(jkm.gram(kernel, data), [[9, 2], [2, 2]])


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_estimators_read_names_and_labels(frame):
    columns = COLUMNS | {"job": JOBS}
    model = KernelRidge(kernel=jkm.Gaussian().on(["job", "a"]), reg=1e-3)
    expected = model.fit(pd.DataFrame(columns), Y).predict(pd.DataFrame(columns))
    assert_close(model.fit(frame(columns), frame({"y": Y})["y"]).predict(frame(columns)), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(columns.items()))))


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_sparse_data_give_the_result_of_dense(kind, dtype):
    x = (X * (X > 0)).astype(dtype)
    expected = jkm.ridge(x, Y, reg=1e-3).predict(x)
    assert_close(jkm.ridge(kind(x), Y, reg=1e-3).predict(kind(x)), expected)
    assert_close(KernelRidge(reg=1e-3).fit(kind(x), Y).predict(kind(x)), expected)
    assert_close(jkm.gram(jkm.Precomputed(kind(SAME)), np.arange(ROWS)), SAME)


def test_sparse_data_beyond_the_budget_are_refused():
    with pytest.raises(jkm.JKMError, match=r"budget.*`x` is sparse"):
        jkm.kpca(scipy.sparse.eye_array(10**6), 1)


@pytest.mark.parametrize("form", ["{:.3f}", "{:,.1f}", "${:.0f}", "{:.0f}%", "{:.0f}", "{:e}"])
def test_numerals_stored_as_strings_are_refused(form):
    prices = ["?", "", *map(form.format, 1000 * np.exp(X[2:, 0]))]
    for frame in pd.DataFrame, pl.DataFrame:
        table = frame(COLUMNS | {"price": prices})
        for call in jkm.ridge, jkm.hsic, lambda x, y: jkm.gkdr(x, y, 1), lambda x, _: jkm.mmd(x, x):
            with pytest.raises(jkm.JKMError, match=r"`x` has numbers stored as .* column 'price'"):
                call(table, Y)
    with pytest.raises(jkm.JKMError, match=r"`y` has numbers stored as .* column 'price'"):
        jkm.ridge(X, table["price"])


def test_dates_and_repeated_measurements_stored_as_strings_are_refused():
    with pytest.raises(jkm.JKMError, match="dates stored as strings"):
        jkm.kpca((np.datetime64("2020-01-01") + np.arange(ROWS)).astype(str), 1)
    with pytest.raises(jkm.JKMError, match=r"impute cells such as '\?'"):
        jkm.kpca(["?", *range(30)] * 10, 1)


def test_numerals_that_are_meant_as_labels_stay_labels():
    numerals = np.arange(ROWS).astype(str)
    assert_close(jkm.gram(jkm.Gaussian(), CODES.astype(str)), SAME)
    assert_close(jkm.gram(jkm.Gaussian(), pd.Categorical(numerals)), np.eye(ROWS))
    assert_close(jkm.gram(jkm.Delta(), numerals), np.eye(ROWS))
    table = pd.DataFrame({"id": numerals, "job": JOBS})
    assert_close(jkm.gram(jkm.Gaussian().on("job"), table), SAME)


@libraries
@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1.5, None], "(NaN|missing)"),
        ([1, None], "(NaN|missing)"),
        ([True, None], "missing"),
        (["u", None], "missing"),
        ([1.5, np.inf], "infinite"),
        ([datetime.datetime(2020, 1, 1), None], "NaN"),
    ],
)
def test_a_bad_cell_is_found_among_the_columns(frame, cells, cause):
    good = frame({"a": X[:, 0], "b": cells[:1] * ROWS})
    bad = frame({"a": X[:, 0], "b": cells[:1] * (ROWS - 1) + cells[1:]})
    with pytest.raises(jkm.JKMError, match=f"`y` .*{cause}.* in column 'b'"):
        jkm.gram(UNIT, good, bad)


def test_a_null_among_arrows_categories_is_missing():
    with pytest.raises(jkm.JKMError, match="missing"):
        jkm.gram(UNIT, pa.array([1, None, 2]).dictionary_encode())


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_nan_is_located_in_every_argument(convert, dtype):
    holed = convert(np.where(X[7, 1] == X, np.nan, X))
    fit = jkm.ridge(X, Y, reg=1e-3)
    for name, call in [
        ("x", lambda: jkm.ridge(holed, Y, reg=1e-3)),
        ("x", lambda: fit.predict(holed)),
        ("x", lambda: KernelRidge(reg=1e-3).fit(holed, Y)),
        ("y", lambda: jkm.hsic(X, holed)),
        ("y", lambda: jkm.gram(UNIT, X, holed)),
        ("landmarks", lambda: jkm.hsic(X, X, landmarks=holed[3:8])),
    ]:
        with pytest.raises(jkm.JKMError, match=f"`{name}` contains NaN.* column 1. .* 1 of "):
            call()


def test_a_transformation_still_gives_a_status():
    holed = np.where(X[7, 1] == X, np.nan, X)
    status = jax.jit(lambda y: jkm.gram(UNIT, holed, y))(X)
    assert np.isnan(status).all()


def test_a_label_among_numbers_is_located():
    table = pd.DataFrame(COLUMNS)
    fit = jkm.ridge(table, Y, reg=1e-3)
    labelled, mixed = table.assign(b=JOBS), table.assign(b=["?", *X[1:, 1]])
    for call in (
        lambda: fit.predict(labelled),
        lambda: fit.predict(mixed.to_numpy()),
        lambda: jkm.ridge(mixed, Y),
        lambda: jkm.kica(labelled),
        lambda: jkm.kpca(labelled, 1, kernel=jkm.Linear()),
        lambda: KernelSVC().fit(mixed.to_numpy(), CODES),
    ):
        with pytest.raises(jkm.JKMError, match=r"labels.* column ('b'|1)|column 'b' holds labels"):
            call()


def test_one_row_and_images_are_told_their_fix():
    table = pd.DataFrame(COLUMNS | {"job": JOBS})
    f = jkm.RKHSFunction(UNIT, table, Y)
    for row in table.iloc[0], pl.from_pandas(table).row(0), table.to_numpy()[0]:
        with pytest.raises(jkm.JKMError, match=r"single row.*(to_frame|`\[x\]`)"):
            f(row)
    with pytest.raises(jkm.JKMError, match=r"iloc\[\[0\]\]"):
        jkm.RKHSFunction(UNIT, table[["a"]], Y)(table[["a", "b"]].iloc[0])
    for fit in jkm.ridge, KernelRidge().fit:
        with pytest.raises(jkm.JKMError, match=r"x.reshape\(len\(x\), -1\)"):
            fit(np.zeros((ROWS, 8, 8)), Y)
    with pytest.raises(jkm.JKMError, match="collect"):
        jkm.kpca(pl.LazyFrame(COLUMNS), 1)


def test_an_integer_is_a_key():
    def score(key):
        return jkm.kcca_path(X, Y, regs=[1e-2], folds=2, kernel=jkm.Linear(), key=key).scores

    expected = score(jax.random.key(1))
    assert score(2) != expected
    for key in 1, np.uint8(1), jax.random.PRNGKey(1):
        assert_close(score(key), expected, 0)
    assert_close(jax.jit(score)(1), expected)
    with pytest.raises(jkm.JKMError, match="`key` is 'one'"):
        score("one")


def test_mmd_takes_one_row(dtype):
    k = ref.gaussian(X, X, 1.0)
    assert_close(jkm.mmd(X, X[:1], kernel=UNIT), k.mean() - 2 * k[0].mean() + 1, accuracy(dtype))
    with pytest.raises(jkm.JKMError, match="`y` has too few rows"):
        jkm.mmd(X, X[:1], unbiased=True)
