"""Hard data against every method, in both dtypes and on each form of the Gram operator."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jkm
from tests import reference as ref
from tests.catalog import CASES, METHODS, ROWS, gram, sample
from tests.checks import (
    assert_formula,
    assert_same,
    cases,
    in_other_units,
    numeric,
    spoiled,
)
from tests.support import N, accuracy, assert_close

DTYPES = np.float64, np.float32
FORMS = "dense", "iterative", "streamed", "lowrank"
QUICK = "ridge", "spline", "kpca", "kcca", "hsic", "hsic_test", "mmd_test", "gkdr"
TESTS = "hsic_test", "mmd_test", "kcca_test", "kci_test"


def among(*names):
    return [CASES[name] for name in names]


def in_each_dtype(quick=QUICK, among=METHODS, **options):
    """For what is settled before a form is chosen."""
    return cases(quick, among=among, dtype=DTYPES, **options)


def on_each_form(quick=QUICK, among=METHODS, dtype=DTYPES, **options):
    return cases(quick, among=among, dtype=dtype, form=FORMS, **options)


@pytest.fixture
def n(request):
    """The iterative forms need more rows, of a count that no tile or block divides."""
    return ROWS if request.node.callspec.params.get("form", "dense") == "dense" else N


@pytest.fixture
def run(case, form, n):
    """Call the case on the form. A path that iterates in every fold is kept short."""
    short = {"regs": [1e-3, 1e-1], "folds": 2} if case.name == "kcca_path" and n > ROWS else {}
    return lambda data, **options: case(data, **form, **short, **options)


def frozen_and_strided(values):
    values = np.repeat(values, 2, axis=0)[::2]
    values.flags.writeable = False
    return values


def as_pandas(values):
    return pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)


@in_each_dtype()
def test_containers_and_integers_give_the_result_of_floats(case, dtype):
    x, y = np.split(np.random.default_rng(0).integers(256, size=(ROWS, 3)).astype(float), [2], 1)
    counts, flags = case.arrange(x, y[:, 0]), case.arrange(1.0 * (x > 99), 1.0 * (y[:, 0] > 99))
    containers = [as_pandas, np.ndarray.tolist, frozen_and_strided, np.uint8, np.int64, jnp.uint8]
    for data, converters in (counts, containers), (flags, [np.bool_]):
        expected = case.read(case(data), **data)
        for convert in converters:
            brought = {name: convert(values) for name, values in data.items()}
            assert_same(case.read(case(brought), **brought), expected, accuracy(dtype) / 100)


@on_each_form(["hsic_test"], among("kdr", "hsic_test", "kcca_test", "kci_test"))
def test_strings_and_categories_are_labels(case, dtype, form, run, n):
    x, y = sample(n)
    codes = np.digitize(y, [-0.4, 0.4])
    data = case.arrange(x, np.array(["low", "mid", "top"])[codes])
    result = run(data)
    assert_formula(case, result, data, data, dtype)
    # As numbers, these categories would be nearly two classes.
    categories = run(data | {"y": pd.Categorical(np.array([10, 11, 99])[codes])})
    assert_same(case.read(categories, **data), case.read(result, **data), accuracy(dtype))


@on_each_form([], among("mmd_test"))
def test_two_samples_of_labels_share_their_codes(case, dtype, form, run, n):
    data = {"x": np.resize(["a", "b"], n // 3), "y": np.resize(["c", "b", "b"], n - n // 3)}
    result = run(data)
    assert_formula(case, result, data, data, dtype)
    assert result.pvalue < 0.01


@on_each_form()
def test_nan_and_infinity_are_blamed_on_their_argument(case, dtype, form, run, n):
    data = case.arrange(*sample(n))
    for name in numeric(data):
        for value in np.nan, -np.inf:
            with pytest.raises(jkm.JKMError, match=f"`{name}`.* NaN or infinite"):
                run(spoiled(data, name, value))


@in_each_dtype()
def test_too_few_and_unequal_rows_are_named(case, dtype):
    data = case.arrange(*sample(ROWS))
    for count in [0] if case.name == "mean_embedding" else [0, 1]:
        with pytest.raises(jkm.JKMError, match=r"`\w+` has (shape|too few rows)"):
            case({name: values[:count] for name, values in data.items()})
    for name in [] if "mmd" in case.name else list(data)[1:]:
        with pytest.raises(jkm.JKMError, match=f"has {ROWS} rows and `{name}` has {ROWS - 1}"):
            case(data | {name: data[name][1:]})


@in_each_dtype(["ridge", "kpca", "gkdr"], where=lambda case: case.name not in ("spline", "kica"))
def test_a_bandwidth_of_the_wrong_length_is_not_broadcast(case, dtype):
    with pytest.raises(jkm.JKMError, match="`bandwidth` has 3 values"):
        case(case.arrange(*sample(ROWS)), kernel=jkm.Gaussian([1.0, 2.0, 3.0]))


@on_each_form(["ridge"], where=lambda case: case.predicts)
def test_new_rows_alone_or_misshapen(case, dtype, form, run, n):
    data = case.arrange(*sample(n))
    predict, x = getattr(run(data), case.predicts), data["x"]
    batch = np.asarray(predict(x))
    row = np.abs(batch.reshape(n, -1)).max(axis=1).argmax()
    assert_close(predict(x[row : row + 1]), batch[row : row + 1], accuracy(dtype) / 10)
    with pytest.raises(jkm.JKMError, match=r"`x` has \d columns"):
        predict(x[0] if x.ndim == 2 else x.reshape(-1, 2))
    with pytest.raises(jkm.JKMError, match="`x` contains NaN"):
        predict(spoiled(data, "x")["x"])


@on_each_form(dtype=[np.float64])
def test_a_large_unit_and_a_far_origin_change_nothing(case, dtype, form, run, n):
    data = case.arrange(*sample(n))
    moved = in_other_units(case, data, [1000, 1], [0, 1e6])
    assert_same(case.read(run(moved), **moved), case.read(run(data), **data), accuracy(dtype))


@cases(["hsic_test", "mmd_test"], among=METHODS)
def test_timestamps_in_float32_give_the_result_without_their_offset(case, float32):
    data = case.arrange(*sample(ROWS))
    moved = in_other_units(case, {name: data[name] for name in numeric(data)}, [1, 1], [1.7e9] * 2)
    moved = data | moved
    assert_same(
        case.read(case(moved), **moved), case.read(case(data), **data), accuracy(np.float32)
    )


def hard_tables(n):
    x, y = sample(n)
    rows = np.arange(n)
    return {
        "repeated rows": (x[rows // 3], y[rows // 3]),
        "y mostly one value": (x, 1.0 * (y > np.quantile(y, 0.8))),
        "x mostly one row": (x * (rows % 5 == 0)[:, None], y),
        "constant column": (x * [1, 0] + 0.1, y),
        "collinear columns": (x[:, :1] * [1, -3], y),
        "years": (np.c_[2000 + (3 * x[:, 0]).round(), x[:, 1]], y),
        "an outlier": (x + [0, 1e6] * (rows == 0)[:, None], y),
        "far clusters": (x + [0, 1e3] * (rows % 4 == 0)[:, None], y),
    }


@on_each_form()
def test_hard_tables_give_the_formula(case, dtype, form, run, n):
    for name, table in hard_tables(n).items():
        print(name)  # Shown with a failure.
        data = case.arrange(*table)
        result = run(data)
        assert_formula(case, result, data, data, dtype)
        if case.name in TESTS:
            assert ((result.pvalue >= 0) & (result.pvalue <= 1)).all()


@on_each_form([], among("ridge", "kpca", "hsic", "gkdr"))
def test_an_outlier_beside_a_flag_is_right(case, dtype, form, run, n):
    """Most rows are then far closer to each other than to their mean."""
    (x, y), rows = sample(n), np.arange(n)
    data = case.arrange(np.c_[rows % 6 == 1, x[:, 1] + 1e6 * (rows == 0)], y)
    assert_formula(case, run(data), data, data, dtype)


@pytest.mark.thorough
def test_gkdr_refuses_clusters_too_far_apart_for_float32(float32):
    x, y = sample(48)
    with pytest.raises(jkm.JKMError, match="bandwidths apart"):
        jkm.gkdr(x + 1e5 * (np.arange(48) % 4 == 0)[:, None], y, 1)


@on_each_form()
def test_a_constant_x_explains_nothing(case, dtype, form, run, n):
    x, y = sample(n)
    data = case.arrange(x, y)
    data |= {name: np.full_like(data[name], 0.1) for name in (data if "mmd" in case.name else "x")}
    if case.name in ("spline", "kica"):
        with pytest.raises(jkm.JKMError, match=r"`x` has (only one value|constant)"):
            run(data)
        return
    result = run(data)
    found, tol = case.read(result, **data), accuracy(dtype) / 10
    if case.name in TESTS:
        assert (result.pvalue == 1).all()
    elif case.name in ("ridge", "ridge_path"):
        assert_close(found["predict"], np.full(n, y.mean()), tol / abs(y.mean()))
    elif case.name in ("svm", "mean_embedding", "conditional_trace", "conditional_covariance"):
        assert_formula(case, result, data, data, dtype)
    elif case.name == "kdr":
        assert_close(result.objective, np.trace(ref.center(gram(y))) / n, tol)
    else:
        assert all(np.abs(values).max() <= tol for values in found.values())


@in_each_dtype([], among("kci_test"))
def test_a_constant_z_gives_the_unconditional_test_also_when_traced(case, dtype):
    data = case.arrange(*sample(ROWS)) | {"z": np.ones((ROWS, 1))}
    expected = case.read(jkm.hsic_test(data["x"], data["y"]))
    for call in case, jax.jit(case):
        assert_same(case.read(call(data)), expected, accuracy(dtype))


@on_each_form()
def test_a_result_outlives_changes_to_its_data(case, dtype, form, run, n):
    data, new = case.arrange(*sample(n)), case.arrange(*sample(n, 1))
    # An array that is already in the working dtype needs no conversion, and so could be shared.
    data |= {name: data[name].astype(dtype) for name in numeric(data)}
    result = run(data)
    before = jax.tree.map(np.array, case.read(result, **new))
    for values in data.values():
        values[:] = 0
    assert_same(case.read(result, **new), before, 0)


@on_each_form([], among("ridge", "ridge_path"))
def test_rows_of_weight_zero_are_deleted(case, dtype, form, run, n):
    (x, y), kept = sample(n), np.arange(n) % 3 > 0
    sigma = np.array([2.0, 9.0])
    data = {"x": x, "y": np.where(kept, y, 1e6)}
    result = run(data, kernel=jkm.Gaussian(sigma), weights=kept)
    fit, k = getattr(result, "best", result), ref.gaussian(x, x[kept], sigma)
    assert_close(fit.predict(x), ref.predict(k[kept], k, y[kept], float(fit.reg)), accuracy(dtype))
    errors = [ref.loo_and_gcv(k[kept], y[kept], reg) for reg in getattr(result, "regs", [])]
    if errors:
        assert_close(np.c_[result.loo_mse, result.gcv], errors, accuracy(dtype))


@on_each_form([], among("ridge", "kcca", "conditional_trace"))
def test_repeated_rows_with_a_tiny_reg_are_right_or_refused(case, dtype, form, run, n):
    x, y = sample(n)
    x, reg = x[np.arange(n) % 6], 1e-10
    data = {"x": x, "y": y}
    if dtype == np.float32:
        with pytest.raises(jkm.JKMError, match=r"`reg` is too small|`max_rank` is too small"):
            run(data, reg=reg)
        return
    result = run(data, reg=reg if case.name != "kcca" else (reg, 1e-3))
    if case.name == "conditional_trace":
        assert_close(result[0], ref.conditional_trace(gram(x), gram(y), reg), accuracy(dtype))
    else:
        assert_formula(case, result, data, data, dtype)


@on_each_form(["kpca", "kcca"], among("kpca", "kcca", "gkdr", "kdr"))
def test_signs_do_not_depend_on_the_key(case, dtype, form, run, n):
    data = case.arrange(*sample(n))
    keyed = case.read(run(data, key=jax.random.key(7)), **data)
    assert_same(keyed, case.read(run(data), **data), 1e-2)
    # Whatever the form, the score that is furthest from zero is positive.
    scores = np.asarray(keyed["scores"][:n])
    assert (scores.max(axis=0) > -0.98 * scores.min(axis=0)).all()


@in_each_dtype(["hsic_test"], among(*TESTS))
def test_equal_variables_have_a_finite_log_pvalue(case, dtype):
    x, z = sample(ROWS)[0].T
    data = case.arrange(np.c_[x, z], x)
    result = case(data | {"y": data["y"] + 100} if case.name == "mmd_test" else data)
    assert ((result.log_pvalue > -1000) & (result.log_pvalue < -5)).all()
    assert_close(result.pvalue, np.exp(np.asarray(result.log_pvalue, float)), 1e-4)


@in_each_dtype([], among(*TESTS))
def test_permutations_count_the_observed_statistic_and_its_ties(case, dtype):
    x, y = sample(ROWS)
    assert_close(case(case.arrange(x, x[:, 0]), permutations=19).pvalue.sum(), 1 / 20, 1e-6)
    count = 20 * case(case.arrange(x, y[::-1]), permutations=19).pvalue
    assert_close(count, count.round(), 1e-6)
    # With one row apart from the rest in x, and two equal halves in y, all orders tie.
    single, halves = 1.0 * (np.arange(ROWS) == 0), np.arange(ROWS) % 2.0
    if case.name in ("hsic_test", "kcca_test"):
        assert case(case.arrange(np.c_[single, single], halves), permutations=19).pvalue == 1
