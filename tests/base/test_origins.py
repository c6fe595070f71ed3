"""Dates, Unix seconds and other columns that lie far from zero for their spread."""

import datetime
import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jkm
from tests import reference as ref
from tests.catalog import ROWS, sample
from tests.support import accuracy, assert_close

X, Y = sample(ROWS)
EPOCH = 1_700_000_000
STEPS = np.arange(ROWS, dtype=float)
WAVE = np.sin(STEPS / 5)
NARROW = jkm.Gaussian(4.0)
INSTANTS = (EPOCH + np.arange(ROWS)).astype("M8[s]")
TOKYO = pd.Series(INSTANTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")


@pytest.mark.parametrize(
    "dates",
    [
        INSTANTS.astype("M8[ns]"),
        INSTANTS.tolist(),
        TOKYO,
        TOKYO.tolist(),
        [stamp.to_pydatetime() for stamp in TOKYO],
        pd.DatetimeIndex(INSTANTS).to_period("s"),
        pl.from_pandas(TOKYO),
        pa.array(INSTANTS, pa.timestamp("s", "Asia/Tokyo")),
    ],
)
def test_dates_of_any_kind_and_resolution_are_the_same_seconds(dates, dtype):
    expected = ref.gaussian(STEPS, STEPS, 4.0)
    assert_close(jkm.gram(NARROW, INSTANTS, dates), expected, accuracy(dtype) / 10)


def test_days_months_and_durations_are_seconds(dtype):
    days, expected = np.arange(ROWS).astype("m8[D]"), ref.gaussian(STEPS, STEPS, 4.0)
    dates = np.datetime64("2020-01-01") + days
    for data in days, days.tolist(), pd.Series(days), dates, dates.tolist(), pl.Series(dates):
        assert_close(jkm.gram(jkm.Gaussian(4 * 86400), data), expected, accuracy(dtype) / 10)
    months = np.array(["2020-01", "2020-03"], "M8[M]")
    assert_close(jkm.gram(NARROW, months, months.astype("M8[ms]")), np.eye(2))
    assert_close(NARROW(datetime.time(9, 0, 4), datetime.time(9)), np.exp(-0.5), 1e-6)


def test_dates_are_not_confused_with_numbers_or_durations():
    f = jkm.RKHSFunction(NARROW, pd.DataFrame({"t": INSTANTS}), WAVE)
    for new in INSTANTS.astype("M8[ns]").astype(int), INSTANTS - INSTANTS[0]:
        with pytest.raises(jkm.JKMError, match="Pass dates there"):
            f(new)
    with pytest.raises(jkm.JKMError, match="too close"):
        jkm.gram(NARROW, INSTANTS[0] + np.arange(ROWS).astype("m8[ns]"))


def _subspace(function):
    def run(x, new):
        fit = function(np.c_[x, Y])
        assert_close(fit.mean[0], np.mean(x), 1e-6)
        return fit.transform(np.c_[new, Y])

    return run


CALLS = {
    "ridge": lambda x, new: jkm.ridge(x, WAVE, reg=1e-3).predict(new),
    "variance": lambda x, new: jkm.ridge(x, WAVE, reg=1e-3).variance(new),
    "landmarks": lambda x, new: jkm.ridge(x, WAVE, reg=1e-3, landmarks=new[::8]).predict(new),
    "trend": lambda x, new: jkm.ridge(x, WAVE, reg=1e-3, kernel=jkm.Linear()).predict(new),
    "spline": lambda x, new: jkm.spline(x, WAVE, reg=1e-3).predict(new),
    "kpca": lambda x, new: jkm.kpca(x, 2).transform(new),
    "gkdr": _subspace(lambda x: jkm.gkdr(x, WAVE, 1)),
    "kica": _subspace(jkm.kica),
    "hsic": lambda x, new: jkm.hsic(x, new, kernel=(jkm.Linear(), jkm.Laplacian())),
    "mmd": lambda x, new: jkm.mmd(x, new[:1] + 9),
    "gram": lambda x, new: jkm.gram(jkm.Gaussian(), x, np.r_[new, new + 10**7]),
    "points": lambda x, new: NARROW(x[3], new[5]),
}


@pytest.mark.parametrize("name", CALLS)
def test_unix_seconds_in_float32_give_the_result_without_their_offset(name, float32):
    expected = CALLS[name](STEPS, STEPS + 0.5)
    for stamps in EPOCH + STEPS, EPOCH + np.arange(ROWS):
        assert_close(CALLS[name](stamps, stamps + 0.5), expected, 1e-3)


def test_nanoseconds_are_taken_off_as_integers(dtype):
    stamps = EPOCH * 10**9 + np.arange(ROWS)
    f = jkm.RKHSFunction(NARROW, stamps, WAVE)
    assert_close(f(stamps + 1), ref.gaussian(STEPS + 1, STEPS, 4.0) @ WAVE, accuracy(dtype) / 10)


def test_unix_seconds_in_a_jax_array_of_integers_get_an_origin(float32):
    stamps = jax.numpy.asarray(EPOCH + np.arange(ROWS))
    assert_close(jkm.gram(NARROW, stamps), ref.gaussian(STEPS, STEPS, 4.0), 1e-5)


def test_new_rows_keep_what_the_fitted_rows_did_not_need(float32):
    exact = jkm.RKHSFunction(NARROW, 10**7 + STEPS, WAVE)
    assert_close(exact(10**7 + STEPS + 0.5), ref.gaussian(STEPS + 0.5, STEPS, 4.0) @ WAVE, 1e-5)
    # Only the bandwidth is fine beside these rows' rounding.
    weeks = jkm.RKHSFunction(NARROW, EPOCH + 100_001 * STEPS, WAVE)
    assert_close(weeks(EPOCH + 100_001 * STEPS + 4), np.exp(-0.5) * WAVE, 1e-5)


def test_traced_rows_are_exact_or_refused(float32):
    fit = jkm.ridge(EPOCH + STEPS, WAVE, reg=1e-3)
    assert_close(jax.jit(fit.predict)(EPOCH + np.arange(ROWS)), fit.predict(EPOCH + STEPS), 1e-4)
    with pytest.raises(jkm.JKMError, match="transformation casts"):
        jax.jit(fit.predict)(EPOCH + STEPS)


def test_an_origin_that_matters_is_not_taken_off(float32):
    stamps, linear = EPOCH + STEPS, jkm.Linear()
    trend = jkm.ridge(stamps, WAVE, reg=1e-3, kernel=linear)
    for call in (
        lambda: jkm.gram(linear, stamps),
        lambda: jkm.kpca(stamps, 1, kernel=jkm.Polynomial()),
        lambda: jkm.ridge(stamps, WAVE, kernel=linear, intercept=False),
        lambda: jkm.ridge(STEPS, 1e6 + WAVE, intercept=False),
        lambda: jkm.ridge(STEPS, stamps, reg=1e-3),
        lambda: trend.variance(stamps),
        lambda: trend.function + jkm.RKHSFunction(linear, [1.0], [1.0]),
    ):
        with pytest.raises(jkm.JKMError, match="jax_enable_x64"):
            call()


@pytest.mark.parametrize(
    "fit",
    [
        lambda y: jkm.ridge(STEPS, y, reg=1e-3),
        lambda y: jkm.ridge_path(STEPS, y, [1e-3]).best,
        lambda y: jkm.spline(STEPS, y, reg=1e-3),
    ],
)
def test_a_far_target_is_predicted_to_float32s_rounding(fit, float32):
    found = np.asarray(fit(1e5 + WAVE).predict(STEPS), float) - 1e5
    assert np.abs(found - fit(WAVE).predict(STEPS)).max() <= np.spacing(np.float32(1e5))


def test_functions_and_operators_of_different_origins_combine(float32):
    def figures(x):
        f, g = (jkm.mean_embedding(rows, kernel=NARROW) for rows in (x, x + 7))
        a, b = (jkm.cross_covariance(rows, WAVE, kernel=NARROW) for rows in (x, x + 7))
        return (f - g)(x), f.inner(g), a(g)(WAVE), a.hs_inner(b)

    for found, expected in zip(figures(EPOCH + STEPS), figures(STEPS), strict=True):
        assert_close(found, expected, 1e-3)
    with pytest.raises(jkm.JKMError, match="too far"):
        jkm.mean_embedding(STEPS, kernel=NARROW) - jkm.mean_embedding(EPOCH + STEPS, kernel=NARROW)


STAMPS = EPOCH + STEPS
PAIRS = np.c_[STAMPS, Y]
USES = {
    "ridge": (
        lambda: jkm.ridge(STAMPS, WAVE, reg=1e-3),
        lambda fit: (fit.predict(STAMPS + 0.5), fit.variance(STAMPS), fit.function.norm()),
    ),
    "spline": (lambda: jkm.spline(STAMPS, WAVE, reg=1e-3), lambda fit: fit.predict(STAMPS + 0.5)),
    "svm": (lambda: jkm.svm(STAMPS, WAVE > 0), lambda fit: fit.decision(STAMPS)),
    "gkdr": (lambda: jkm.gkdr(PAIRS, WAVE, 1), lambda fit: fit.transform(PAIRS)),
    "function": (lambda: jkm.mean_embedding(STAMPS), lambda f: (f - 0.3 * f)(STAMPS)),
    "operator": (lambda: jkm.cross_covariance(STAMPS, WAVE, key=1), lambda a: a.hs_norm()),
}


@pytest.mark.parametrize("name", USES)
def test_a_float64_fit_keeps_its_precision_where_float64_is_off(name):
    make, use = USES[name]
    fit = make()
    expected, stored = jax.tree.leaves(use(fit)), pickle.dumps(fit)
    with jax.enable_x64(False):
        for each in fit, pickle.loads(stored):
            for found, own in zip(jax.tree.leaves(use(each)), expected, strict=True):
                assert_close(found, own, 1e-12)


def test_a_float64_function_combines_with_a_float32_one():
    wide = jkm.mean_embedding(STAMPS, kernel=NARROW)
    with jax.enable_x64(False):
        narrow = jkm.mean_embedding(STAMPS, kernel=NARROW)
        for value in wide.inner(narrow), narrow.inner(wide):
            assert_close(value, ref.gaussian(STEPS, STEPS, 4.0).mean(), 1e-6)


def test_a_float64_fit_under_a_float32_transformation_is_right_or_refused():
    fits = [jkm.ridge(x, WAVE, reg=1e-3) for x in (STEPS, STAMPS)]
    expected = np.asarray(fits[0].predict(STEPS))
    with jax.enable_x64(False):
        near, far = pickle.loads(pickle.dumps(fits))
        assert_close(jax.jit(near.predict)(STEPS), expected, 1e-3)
        assert_close(jax.jit(fits[0].predict)(STEPS), expected, 1e-3)
        assert_close(jax.jit(lambda: far.predict(STAMPS))(), expected, 1e-5)
        for call, argument in [
            (far.predict, STAMPS),
            (lambda fit: fit.predict(STAMPS), far),
            (lambda factor: (factor * far.function).norm(), 2.0),
        ]:
            with pytest.raises(jkm.JKMError, match="transformation casts"):
                jax.jit(call)(argument)


def test_an_outlier_does_not_hide_a_column_that_float32_flushes_to_zero(float32):
    flag = 1e-39 * (np.arange(40) % 2)
    flag[3] = 1e-33
    with pytest.raises(jkm.JKMError, match="loses its variation"):
        jkm.hsic(flag, np.arange(40.0))
