"""Hard cells, arguments and columns, at the one place where each enters the library."""

import datetime
from decimal import Decimal
from fractions import Fraction

import jax
import numpy as np
import pandas as pd
import pytest

import jkm
from tests import reference as ref
from tests.catalog import ROWS, sample
from tests.support import accuracy, assert_close, assert_derivatives

X, Y = sample(ROWS)
UNIT = jkm.Gaussian(1.0)
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 9)]
NANOSECONDS = 1_700_000_000_000_000_000 + np.arange(3)


@pytest.mark.parametrize("kind", [Decimal, Fraction])
def test_exact_numbers_are_numbers(kind):
    column = [kind("0.5"), kind("1.25"), kind(3)]
    for data in column, pd.Series(column):
        assert_close(jkm.gram(UNIT, data), ref.gaussian(column, column, 1.0))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.5, pd.NA, 2.5], "missing"),
        (pd.array([1, None, 2], "Int64").astype(object), "missing"),
        (["a", np.float32("nan"), "b"], "missing"),
        (["a", pd.NaT, "b"], "missing"),
        ([1.5, "?", 2.5], "mixes"),
        ([*DAYS, "?"], "mixes dates"),
        ([*DAYS, DAYS[1] - DAYS[0]], "mixes dates"),
        ([*DAYS, pd.NaT], "missing"),
        (np.array([1j, 2, 3], object), "complex"),
        (np.zeros(3, [("a", float), ("b", float)]), "dtype"),
        (pd.DataFrame({"t": NANOSECONDS, "a": [0.5, 1, 2]}), "integers"),
        ([2**70, 2**70 + 1, 2**70 + 2], "integers"),
    ],
)
def test_cells_that_are_neither_numbers_nor_labels_are_refused(column, message):
    with pytest.raises(jkm.JKMError, match=f"`x`.*{message}"):
        jkm.gram(UNIT, column)


def test_categories_may_be_anything():
    for values in DAYS, [1.5, "?", 2.5], NANOSECONDS:
        assert_close(jkm.gram(UNIT, pd.Series(values, dtype="category")), np.eye(3))


def test_labels_that_a_cast_would_merge_stay_distinct(float32):
    assert_close(jkm.gram(jkm.Delta(), 0.1 + 1e-10 * np.arange(3)), np.eye(3))
    f = jkm.RKHSFunction(jkm.Delta(), [0, 1, 2], [1.0, 2.0, 3.0])
    assert_close(f([1, 2**32 + 1, 7]), [2, 0, 0])
    with pytest.raises(jkm.JKMError, match="row indices"):
        jkm.RKHSFunction(jkm.Precomputed(np.eye(3)), [0, 1, 2], [1.0, 2.0, 3.0])([0, 1, 2**32])


def test_a_label_kernel_on_the_same_column_leaves_large_numbers_as_numbers(dtype):
    x = 1e9 * X[:, 0]
    expected = ref.gaussian(x, x, ref.median_bandwidth(x)) + 0.1 * np.eye(ROWS)
    assert_close(jkm.gram(jkm.Gaussian() + 0.1 * jkm.Delta(), x), expected, accuracy(dtype) / 10)


def test_a_missing_label_in_new_rows_is_refused():
    f = jkm.RKHSFunction(UNIT, pd.Categorical([0, 1, 2]), [1.0, 2.0, 3.0])
    with pytest.raises(jkm.JKMError, match="`x` has missing"):
        f([0, 1, np.nan])


def test_a_mask_of_columns_has_one_flag_for_each():
    assert_close(jkm.gram(UNIT.on([False, True]), X), ref.gaussian(X[:, 1], X[:, 1], 1.0))
    with pytest.raises(jkm.JKMError, match="mask of 1 for 2"):
        jkm.gram(UNIT.on([True]), X)


def test_repeated_column_names_are_not_guessed_at():
    table = pd.DataFrame(np.eye(3), columns=["a", "a", "b"])
    with pytest.raises(jkm.JKMError, match="repeat"):
        jkm.gram(UNIT, table, table.iloc[:, [2, 0, 1]])
    with pytest.raises(jkm.JKMError, match="repeat"):
        jkm.gram(UNIT.on("a"), table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reg": 1e-50}, "`reg` .* range of float32"),
        ({"reg": 1e50}, "`reg` .* range of float32"),
        ({"reg": np.complex64(1j)}, "`reg` is not"),
        ({"weights": np.ma.masked_less(Y + 9, 9)}, "`weights` has masked"),
    ],
)
def test_a_number_is_never_quietly_replaced(options, message, float32):
    with pytest.raises(jkm.JKMError, match=message):
        jkm.spline(X[:, 0], Y, **options)


def test_a_kernel_takes_two_points_as_gram_takes_rows(float32):
    assert (jkm.Delta()("a", "a"), jkm.Delta()("a", "b"), UNIT("a", "b")) == (1, 0, 0)
    assert jkm.Delta()(2**40, 2**40 + 1) == 0
    assert_close(jkm.Hamming(2.0)(["a", "b"], ["a", "c"]), np.exp(-0.5), 1e-6)
    assert_close(UNIT([0.0, "a"], [1.0, "b"]), np.exp(-1), 1e-6)
    table = pd.DataFrame({"a": [0.0, 1.0], "b": ["u", "v"]})
    assert_close(UNIT.on("a")(table.iloc[0], table.iloc[1][::-1]), np.exp(-0.5), 1e-6)


@pytest.mark.parametrize(
    ("kernel", "x", "y", "message"),
    [
        (jkm.Linear(), "a", "b", "needs numbers"),
        (UNIT, 0.0, np.nan, "`y` contains NaN"),
        (UNIT * jkm.Linear(), 1.7e9, 1.7e9 + 1, "jax_enable_x64"),
        (UNIT, [0.0, 1.0], [0.0], "shapes"),
        (jkm.Gaussian(), 0.0, 1.0, "unresolved"),
        (jkm.Gaussian(-1.0), 0.0, 1.0, "`kernel` has a parameter"),
        (jkm.Hamming(0.0), 0, 1, "`kernel` has a parameter"),
        (jkm.Intersection(), 1.0, -1.0, "negative"),
    ],
)
def test_a_kernel_on_two_points_fails_as_gram_does(kernel, x, y, message, float32):
    with pytest.raises(jkm.JKMError, match=message):
        kernel(x, y)


def test_two_close_points_are_not_mistaken_for_timestamps(float32):
    assert_close(UNIT(1.0, 1.0 + 1e-7), 1.0, 1e-6)
    assert np.isnan(jax.jit(jkm.Gaussian(-1.0))(0.0, 1.0))


def test_a_column_that_varies_only_by_rounding_is_constant(dtype):
    total = (0.1 * X[:, 0] + 0.7) + (0.3 - 0.1 * X[:, 0])
    assert np.ptp(total) > 0
    expected = ref.gaussian(X[:, 1], X[:, 1], ref.median_bandwidth(X[:, 1]))
    assert_close(jkm.gram(jkm.Gaussian(), np.c_[total, X[:, 1]]), expected, accuracy(dtype) / 10)


@pytest.mark.parametrize("d", [2, 12])
def test_the_default_bandwidth_sees_the_bulk_beside_far_rows(d, float32):
    x = np.random.default_rng(0).normal(size=(ROWS, d))
    for far, distance in (1, 1e8), (ROWS // 5, 1e4):
        moved = x + distance * (np.arange(ROWS) < far)[:, None]
        assert_close(jkm.Gaussian().resolve(moved).bandwidth, ref.median_bandwidth(moved), 1e-3)


@pytest.mark.parametrize("unit", [1e-40, 1e38])
def test_a_column_at_the_end_of_the_dtypes_range_is_not_taken_for_a_constant(unit, float32):
    with pytest.raises(jkm.JKMError, match="escale"):
        jkm.Gaussian().resolve(np.c_[X[:, 0], unit * (Y > 0)])


def test_values_that_differ_by_rounding_are_ties_for_the_default_bandwidth(dtype):
    x = np.where(np.arange(ROWS)[:, None] < 40, 0.3, X).astype(dtype)
    expected = ref.median_bandwidth(x)
    x[:20] = np.nextafter(x[:20], 1)
    assert_close(jkm.Gaussian().resolve(x).bandwidth, expected, 1e-5)


@pytest.mark.parametrize("unit", [1e-18, 1e18])
def test_a_spline_takes_units_whose_cube_the_dtype_cannot_hold(unit, float32):
    x = X[:, 0]
    assert_close(jkm.spline(unit * x, Y).predict(unit * x), jkm.spline(x, Y).predict(x), 1e-3)


@pytest.mark.thorough
def test_kica_finds_as_many_sources_as_there_are_independent_columns(dtype):
    sources = np.random.default_rng(0).uniform(size=(300, 2))
    x = sources @ [[1, 2, 3, 0], [1, -1, 0, 0]] + [300, 0, 300, 7]
    found = jkm.kica(x).transform(x)
    assert found.shape == sources.shape
    assert np.abs(np.corrcoef(sources.T, found.T)[:2, 2:]).max(axis=1).min() > 0.99
    with pytest.raises(jkm.JKMError, match="linearly dependent"):
        jkm.kica(x, 3)


@pytest.mark.thorough
def test_a_polynomial_fit_has_a_gradient_in_its_offset_alone():
    def formula(offset):
        k = (X @ X.T + offset) ** 2
        return ref.ridge(k, Y, 0.1)[1]

    def intercept(offset):
        return jkm.ridge(X, Y, kernel=jkm.Polynomial(2, offset), reg=0.1).intercept

    assert_derivatives(intercept, formula, (0.5,), forward=False)


@pytest.mark.thorough
def test_tune_passes_over_a_zero_at_which_the_slope_is_infinite():
    def loss(kernel):
        return (jax.numpy.square(kernel.features(X)).mean() - 1) ** 2

    fit = jkm.tune(loss, 0.5 * jkm.Polynomial(1, 0.0))
    assert fit.converged
    assert fit.loss < 1e-8


def test_a_zero_among_timestamps_does_not_hide_their_loss(float32):
    stamps = np.append(1.7e9 + np.arange(99), 0)
    assert_close(jkm.gram(UNIT, stamps), ref.gaussian(stamps, stamps, 1.0), 1e-6)
    with pytest.raises(jkm.JKMError, match="loses its variation"):
        jkm.gram(jkm.Linear(), stamps)
