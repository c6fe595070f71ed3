"""The five promises, over every public function."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jkm
from jkm.base.sharding import on_any_mesh
from tests.catalog import CASES, ROWS, sample
from tests.checks import (
    assert_formula,
    assert_same,
    cases,
    in_other_units,
    numeric,
    shuffled,
    spoiled,
)
from tests.support import accuracy, assert_close

DTYPES = np.float64, np.float32
SLOW_TO_COMPILE = {"kdr", "kica", "kci_test", "kcca_path", "svm", "sweep", "tune"}
QUICK = CASES.keys() - SLOW_TO_COMPILE
BLAME = {"x": "NONFINITE_X", "y": "NONFINITE_Y", "z": "NONFINITE_Z"}


def arguments(case, seed=0):
    return case.arrange(*sample(ROWS, seed))


def statuses(result):
    return np.asarray(result[1] if isinstance(result, tuple) else result.status)


def test_every_public_function_is_in_the_table():
    functions = {name for name in jkm.__all__ if inspect.isfunction(getattr(jkm, name))}
    # A function that takes no table of numbers has a test of its own below.
    own = {name for name in functions if f"test_promises_of_{name}" in globals()}
    assert functions == CASES.keys() | own


def test_every_function_of_data_takes_any_mesh():
    wrapper = on_any_mesh(id).__code__
    assert {name for name in CASES if getattr(jkm, name).__code__ is not wrapper} == {
        "sweep",
        "tune",
    }


@cases(QUICK, dtype=DTYPES)
def test_values_are_the_dense_formula(case, dtype):
    data = arguments(case)
    assert_formula(case, case(data), data, arguments(case, 1), dtype)


@cases(QUICK)
def test_nan_raises_in_a_plain_call(case):
    data = arguments(case)
    for name in numeric(data):
        message = "`loss` is NaN" if case.name == "tune" else f"`{name}`.* NaN"
        # The cells of a sweep run under `vmap`, so their failures wait for `check`.
        finish = jkm.check if case.name == "sweep" else id
        with pytest.raises(jkm.JKMError, match=message):
            finish(case(spoiled(data, name)))


@cases(["ridge", "mmd", "mean_embedding", "kcca_test"])
def test_jit_equals_the_plain_call_and_reports_nan(case):
    data, new, traced = arguments(case), arguments(case, 1), jax.jit(case)
    assert_same(case.read(traced(data), **new), case.read(case(data), **new), accuracy(np.float64))
    read = jax.jit(lambda result: case.read(result, **new))
    for name in numeric(data):
        result = traced(spoiled(data, name))
        assert all(np.isnan(values).all() for values in read(result).values())
        if case.name != "gram":  # A bare matrix has no room for a status.
            blame = jkm.Status["BAD_LOSS" if case.name == "tune" else BLAME[name]]
            assert (statuses(result) == blame).all()
            with pytest.raises(jkm.JKMError, match="NaN"):
                jkm.check(result)


# What a result can compute, besides the numbers that its case reads.
USES = {
    "ridge": lambda fit, x, y: (fit.variance(x), fit.function.norm(), (2 * fit.function)(x)),
    "svm": lambda fit, x, labels: fit.predict(x),
    "kcca": lambda fit, x, y: (fit.correlate(x, y), fit.directions[0](x)),
    "mean_embedding": lambda f, x: (f + f).inner(f),
    **dict.fromkeys(
        ["cross_covariance", "normalized_cross_covariance", "conditional_covariance"],
        lambda a, x, y: (a.hs_inner(a), a(jkm.mean_embedding(a.samples[a.SOURCE].points))(y)),
    ),
}


@cases(["ridge", "kcca"], where=lambda case: case.name in USES)
@pytest.mark.parametrize("n", [ROWS, pytest.param(600, marks=pytest.mark.thorough)])
def test_a_concrete_result_can_be_used_under_jit(case, n):
    result, new = case(case.arrange(*sample(n))), arguments(case, 1)

    def use(new):
        return jax.tree.leaves(USES[case.name](result, **new))

    if n == ROWS:  # The fault to fear is one of tracing, so the quick run compiles nothing.
        assert all(leaf.size for leaf in jax.eval_shape(use, new))
        return
    for traced, plain in zip(jax.jit(use)(new), use(new), strict=True):
        assert_close(1.0 * traced, 1.0 * plain, 1e-4)


@cases(["hsic"])
def test_vmap_equals_the_plain_calls_beside_a_bad_cell(case):
    cells, new = [arguments(case, seed) for seed in (0, 2)], arguments(case, 1)
    batch = jax.tree.map(lambda *values: np.stack(values), spoiled(cells[0], "x"), *cells)
    found = jax.jit(jax.vmap(lambda data: case.read(case(data), **new)))(batch)
    assert all(np.isnan(values[0]).all() for values in found.values())
    for i, data in enumerate(cells, 1):
        cell = {name: values[i] for name, values in found.items()}
        assert_same(cell, case.read(case(data), **new), accuracy(np.float64))


@cases(QUICK)
def test_a_result_is_immutable_and_holds_no_square_array(case):
    result = case(arguments(case))
    assert all(np.shape(leaf).count(ROWS) <= 1 for leaf in jax.tree.leaves(result))
    if dataclass := getattr(result, "__dataclass_fields__", None):
        with pytest.raises(AttributeError):
            setattr(result, next(iter(dataclass)), None)


@cases(["mmd"], where=lambda case: case.smooth)
def test_derivatives_are_right_and_nan_after_a_failure(case):
    data, new, rng = arguments(case), arguments(case, 1), np.random.default_rng(0)
    result = case(data)  # It fixes an automatic `reg` for the formula.
    formula = case.formula(result, new, **data)
    weights = {name: rng.normal(size=np.shape(v)) / np.abs(v).max() for name, v in formula.items()}
    steps = {name: rng.normal(size=values.shape) for name, values in data.items()}

    def total(numbers):
        return sum((numbers[name] * weight).sum() for name, weight in weights.items())

    def along(name, h):
        return total(case.formula(result, new, **data | {name: data[name] + h * steps[name]}))

    def loss(data):
        return total(case.read(case(data), **new))

    both = jax.jit(lambda data: (jax.grad(loss)(data), jax.jvp(loss, (data,), (steps,))[1]))
    gradient, tangent = both(data)
    h = 1e-8 if case.name == "gram" else 1e-6  # Its entries are sorted, and must not change places.
    slopes = {name: (along(name, h) - along(name, -h)) / (2 * h) for name in data}
    for name, slope in slopes.items():
        assert_close((np.asarray(gradient[name]) * steps[name]).sum(), slope, 1e-4)
    assert abs(tangent - sum(slopes.values())) <= 1e-4 * sum(map(abs, slopes.values()))
    assert all(np.isnan(leaf).all() for leaf in jax.tree.leaves(both(spoiled(data, "x"))))


@cases(["hsic_test", "mmd_test", "kcca_test", "svm", "kica"], where=lambda case: not case.smooth)
def test_a_search_or_a_test_refuses_a_derivative(case):
    data, new = arguments(case), arguments(case, 1)

    def loss(x):
        return sum(values.sum() for values in case.read(case(data | {"x": x}), **new).values())

    with pytest.raises(TypeError, match="cannot differentiate"):
        jax.eval_shape(jax.grad(loss), data["x"])


@cases(["ridge", "kpca", "hsic"])
def test_float32_stays_float32_although_float64_is_enabled(case):
    data = arguments(case)
    data |= {name: data[name].astype(np.float32) for name in numeric(data)}

    def numbers(data):
        result = case(data)
        return result, case.read(result, **data)

    dtypes = {leaf.dtype for leaf in jax.tree.leaves(jax.eval_shape(numbers, data))}
    assert {dtype for dtype in dtypes if dtype.kind == "f"} == {np.dtype(np.float32)}


@cases(QUICK)
def test_a_call_changes_no_setting_and_no_input(case):
    data, settings = arguments(case), dict(jax.config.values)
    case.read(case(data), **data)
    assert settings.items() <= jax.config.values.items()
    for name, values in arguments(case).items():
        np.testing.assert_array_equal(data[name], values)
        assert data[name].flags.writeable


@cases(QUICK)
def test_units_origins_and_row_order_do_not_matter(case):
    data, new = arguments(case), arguments(case, 1)
    expected = case.read(case(data), **new)
    moved, later = (in_other_units(case, d, [1000, 1e-3], [-7, 1e3]) for d in (data, new))
    assert_same(case.read(case(moved), **later), expected, accuracy(np.float64))
    if not case.drawn:
        assert_same(case.read(case(shuffled(data, 0)), **new), expected, accuracy(np.float64))


def test_promises_of_check():
    fit = CASES["ridge"](arguments(CASES["ridge"]))
    assert jkm.check(fit) is fit
    for status in list(jkm.Status)[1:]:
        with pytest.raises(jkm.JKMError) as failure:
            jkm.check({"good": fit, "bad": fit.replace(status=np.int32(status))})
        assert str(failure.value) == status.message
    with pytest.raises(jkm.JKMError, match="traced"):
        jax.eval_shape(jkm.check, fit)


def test_promises_of_encode():
    kernel, words = jkm.Spectrum(2), ["banana", "nab", "an"]
    rows = jkm.encode(kernel, words)
    assert rows.dtype == np.int32
    np.testing.assert_array_equal(jkm.encode(kernel, words[::-1])[::-1], rows)
    assert_close(jax.jit(jkm.gram)(kernel, rows), [[9, 2, 2], [2, 2, 0], [2, 0, 1]])
    with pytest.raises(jkm.JKMError, match="missing"):
        jkm.encode(kernel, ["banana", np.nan])


def test_promises_of_stiefel():
    optimizer = jkm.stiefel(optax.sgd(0.1))
    point, slope = np.eye(3, 1, dtype=np.float32), np.float32([[5], [-2], [1]])

    def step(slope):
        return optax.apply_updates(point, optimizer.update(slope, optimizer.init(point), point)[0])

    moved, failed = jax.jit(jax.vmap(step))(jnp.stack([slope, np.nan * slope]))
    assert moved.dtype == np.float32
    assert_close(moved, np.array([[1], [0.2], [-0.1]]) / 1.05**0.5, 1e-6)
    assert np.isnan(failed).all()


def test_promises_of_budget():
    x, settings = np.arange(4.0), dict(jax.config.values)
    with jkm.budget(memory=100):
        assert jax.config.values == settings
        with pytest.raises(jkm.JKMError, match="budget"):
            jkm.gram(jkm.Linear(), x)
    assert np.array_equal(jkm.gram(jkm.Linear(), x), np.outer(x, x))
