import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer
from sklearn.svm import SVC

import jkm
from jkm.linalg import working_sets
from tests import reference
from tests.support import assert_close

N = 120
KERNEL = jkm.Gaussian(1.0)
# LIBSVM stores the Gram matrix in float32, which limits how closely it can be matched.
PEER = 1e-4


def draw(n=N, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    score = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * rng.normal(size=n)
    return x, np.argsort(np.argsort(score)) * classes // n


NEW = draw(40, seed=1)[0]


def peer(x, labels, weights=None, **options):
    return SVC(**{"gamma": 0.5, "tol": 1e-9} | options).fit(x, labels, sample_weight=weights)


def duality_gap(fit, x, labels, cost):
    """Bound the relative excess of a linear fit's objective over the least one."""
    y, w = 2.0 * labels - 1, np.asarray(fit.function.coefficients)
    primal = w @ w / 2 + cost * np.maximum(0, 1 - y * np.asarray(fit.decision(x))).sum()
    # The least hinge loss without any penalty bounds the optimum from below.
    rows = -np.hstack([y[:, None] * (x - x.mean(axis=0)), y[:, None], np.eye(len(x))])
    prices = np.r_[np.zeros(len(w) + 1), np.full(len(x), cost)]
    bounds = [(None, None)] * (len(w) + 1) + [(0, None)] * len(x)
    return primal / linprog(prices, rows, -np.ones(len(x)), bounds=bounds).fun - 1


@pytest.mark.parametrize("cost", [1e-3, 1.0, 100.0])
def test_two_classes_match_scikit_learn(cost):
    x, labels = draw()
    fit, expected = jkm.svm(x, labels, kernel=KERNEL, cost=cost), peer(x, labels, C=cost)
    assert fit.converged
    assert_close(fit.decision(NEW), expected.decision_function(NEW), PEER)
    assert_close(fit.function(NEW) + fit.intercept, fit.decision(NEW))
    np.testing.assert_array_equal(fit.predict(NEW), expected.predict(NEW))
    np.testing.assert_array_equal(np.flatnonzero(fit.support), np.sort(expected.support_))


def test_the_optimality_conditions_hold_to_tol():
    x, labels = draw()
    fit, y = jkm.svm(x, labels, kernel=KERNEL, cost=10.0), 2 * labels - 1
    alpha = y * np.asarray(fit.function.coefficients)
    margins = y * (reference.gaussian(x, x, 1.0) @ (y * alpha) + float(fit.intercept))
    assert (alpha.min(), alpha.max()) == (0, 10)
    assert abs(y @ alpha) < 1e-9
    assert margins[alpha < 10].min() > 1 - 1e-6
    assert margins[alpha > 0].max() < 1 + 1e-6


def test_working_sets_match_scikit_learn_on_weighted_classes(dtype, monkeypatch):
    for name, size in {"WORKING_SET": 32, "TILE_ROWS": 48, "TILE_COLUMNS": 12}.items():
        monkeypatch.setattr(working_sets, name, size)
    x, labels = draw(301, classes=4)
    weights = np.random.default_rng(2).uniform(0.2, 3, len(x))
    fit = jkm.svm(x, labels, kernel=KERNEL, cost=3.0, weights=weights)
    expected = peer(x, labels, weights, C=3.0)
    tol = PEER if dtype == np.float64 else 2e-3
    assert fit.converged
    assert fit.steps > 10
    assert fit.decision(NEW).dtype == dtype
    assert_close(fit.decision(NEW), expected.decision_function(NEW), tol)
    np.testing.assert_array_equal(fit.predict(NEW), expected.predict(NEW))
    expected.decision_function_shape = "ovo"
    assert_close(fit.margins(NEW), expected.decision_function(NEW), tol)


def test_a_large_fit_holds_no_whole_matrix():
    x, labels = draw(5000)
    program = jax.jit(lambda x: jkm.svm(x, labels, kernel=KERNEL)).trace(x)
    for platform in "cuda", "tpu":
        text = program.lower(lowering_platforms=(platform,)).as_text()
        assert "5000x3x" in text
        assert "5000x5000" not in text


def test_a_linear_kernel_in_any_units():
    x, labels = draw(300)
    fit = jkm.svm(x + 1e6, labels, kernel=jkm.Linear())
    expected = peer(x, labels, kernel="linear").decision_function(NEW)
    assert_close(fit.decision(NEW + 1e6), expected, PEER)
    raw = x * [1e3, 1e2, 1e3]
    fit = jkm.svm(raw, labels, kernel=jkm.Linear())
    assert fit.converged
    assert duality_gap(fit, raw, labels, 1.0) < 1e-5


def test_a_quadratic_kernel_with_a_huge_feature_ends_and_says_how():
    x, labels = draw()
    fit = jkm.svm(x, labels, kernel=jkm.Polynomial(2))
    expected = peer(x, labels, kernel="poly", degree=2, gamma=1, coef0=1)
    assert fit.converged
    assert_close(fit.decision(NEW), expected.decision_function(NEW), PEER)
    with pytest.raises(jkm.JKMError, match="rounding hides the margins"):
        jkm.svm(x * [1e4, 1, 1] + [1e5, 0, 0], labels, kernel=jkm.Polynomial(2))


def test_raw_features_in_float32_give_the_float64_answer_or_fail(float32):
    x, labels = load_breast_cancer(return_X_y=True)
    fit = jkm.svm(x, labels, kernel=jkm.Linear())
    assert fit.converged
    assert fit.decision(x).dtype == np.float32
    assert (fit.predict(x) == labels).mean() == pytest.approx(0.963, abs=0.002)
    traced = jax.jit(lambda cost: jkm.svm(x, labels == 1, kernel=jkm.Linear(), cost=cost))
    assert traced(1.0).status == jkm.Status.LOST_MARGINS
    predict = jax.jit(lambda fit: fit.predict(x))
    assert np.isnan(predict(traced(1.0))).all()
    np.testing.assert_array_equal(predict(traced(1e-5)), traced(1e-5).predict(x))
    assert traced(1e-5).predict(x).dtype == bool


def test_default_steps_that_end_far_from_the_optimum_are_a_failure(monkeypatch):
    x, labels = draw(77)
    monkeypatch.setattr(importlib.import_module("jkm.methods.svm"), "BASE_STEPS", 1 - len(x))
    with pytest.raises(jkm.JKMError, match="default steps"):
        jkm.svm(x, labels, kernel=jkm.Gaussian(3.0), cost=1e6)


def test_precomputed_and_user_kernels():
    x, labels = draw()
    expected = peer(x, labels).decision_function(NEW)
    both = np.vstack([x, NEW])
    fit = jkm.svm(np.arange(N), labels, kernel=jkm.Precomputed(reference.gaussian(both, both, 1.0)))
    assert_close(fit.decision(np.arange(N, len(both))), expected, PEER)
    fit = jkm.svm(x, labels, kernel=lambda u, v: jnp.exp(-jnp.sum((u - v) ** 2) / 2))
    assert_close(fit.decision(NEW), expected, PEER)


def test_zero_weight_deletes_a_row():
    x, labels = draw()
    kept = np.arange(N) % 3 > 0
    fit, expected = jkm.svm(x, labels, kernel=KERNEL, weights=kept), peer(x[kept], labels[kept])
    assert_close(fit.decision(NEW), expected.decision_function(NEW), PEER)
    support = np.flatnonzero(kept)[np.sort(expected.support_)]
    np.testing.assert_array_equal(np.flatnonzero(fit.support), support)


@pytest.mark.parametrize(
    "classes", [["no", "yes"], [False, True], [-1, 1], [2, 10], [1.0, 2.0], [2**40, 2**40 + 1]]
)
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical])
def test_labels_come_back_as_they_went_in(classes, form):
    x, codes = draw()
    expected = jkm.svm(x, codes, kernel=KERNEL)
    fit = jkm.svm(x, form([classes[code] for code in codes]), kernel=KERNEL)
    assert fit.classes.tolist() == classes
    assert_close(fit.decision(NEW), expected.decision(NEW))
    assert fit.predict(NEW).tolist() == [classes[code] for code in expected.predict(NEW)]


def test_a_traced_grid_fails_only_in_its_bad_cells():
    x, codes = draw()

    def cell(labels, cost, bandwidth):
        fit = jkm.svm(x, labels, kernel=jkm.Gaussian(bandwidth), cost=cost, n_classes=3)
        return fit.margins(NEW), fit.predict(NEW), fit.status, fit.converged

    # The middle class has no rows.
    labels = np.stack([2 * codes, 2 * codes, 2 * codes, 3 * codes])
    costs, bandwidths = np.array([0.5, 20.0, -1.0, 1.0]), np.array([1.0, 2.0, 1.0, 1.0])
    margins, predictions, status, converged = jax.jit(jax.vmap(cell))(labels, costs, bandwidths)
    for i in 0, 1:
        expected = peer(x, labels[i], C=costs[i], gamma=0.5 / bandwidths[i] ** 2)
        assert_close(-margins[i, :, 1], expected.decision_function(NEW), PEER)
        np.testing.assert_array_equal(predictions[i], expected.predict(NEW))
    assert status.tolist() == [0, 0, jkm.Status.BAD_COST, jkm.Status.BAD_LABELS]
    assert converged.tolist() == [True, True, False, False]
    assert np.isnan(margins[2:]).all()
    assert (predictions[2:] < 0).all()


def test_running_out_of_steps_is_reported():
    fit = jkm.svm(*draw(), kernel=jkm.Gaussian(3.0), cost=1e6, steps=1)
    assert (fit.steps, fit.converged) == (1, False)
    assert np.isfinite(fit.decision(NEW)).all()


def test_the_decision_has_derivatives_and_the_search_has_none():
    x, labels = draw()
    fit = jkm.svm(x, labels, kernel=KERNEL)
    slopes = jax.grad(lambda new: fit.decision(new).sum())(NEW).sum(axis=1)
    assert_close(slopes, (fit.decision(NEW + 1e-5) - fit.decision(NEW - 1e-5)) / 2e-5, 1e-6)
    with pytest.raises(TypeError, match="cannot differentiate `svm`"):
        jax.grad(lambda cost: jkm.svm(x, labels, kernel=KERNEL, cost=cost).intercept)(1.0)


def test_transformations_name_what_they_need():
    x, codes = draw()
    with pytest.raises(jkm.JKMError, match="n_classes"):
        jax.jit(lambda labels: jkm.svm(x, labels, kernel=KERNEL))(codes)
    fit = jkm.svm(x, np.array(["a", "b"])[codes], kernel=KERNEL)
    with pytest.raises(jkm.JKMError, match="class_numbers"):
        jax.jit(fit.predict)(NEW)
    np.testing.assert_array_equal(fit.classes[jax.jit(fit.class_numbers)(NEW)], fit.predict(NEW))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.full((N, 3), np.nan)}, "`x` contains NaN"),
        ({"labels": np.zeros(N)}, "only one class"),
        ({"labels": np.linspace(0, 1, N)}, "fractional"),
        ({"labels": [np.nan] + [0, 1] * 59 + [1]}, "NaN"),
        ({"labels": [None] + ["a", "b"] * 59 + ["b"]}, "missing"),
        ({"labels": [0, 1]}, "`labels` has 2"),
        ({"labels": np.eye(N, 2)}, "2 columns"),
        ({"labels": np.arange(N) % 3, "n_classes": 2}, "`n_classes` is 2"),
        ({"x": np.zeros((1000, 3)), "labels": np.arange(1000)}, "1000 classes"),
        ({"weights": draw()[1]}, "only one class"),
        ({"weights": -np.ones(N)}, "`weights` are negative"),
        ({"weights": [1.0]}, "`weights` has 1"),
        ({"cost": 0.0}, "`cost`"),
        ({"cost": np.inf}, "`cost`"),
        ({"cost": [1.0, 2.0]}, "`cost` has shape"),
        ({"tol": -1.0}, "`tol`"),
        ({"steps": 0}, "`steps`"),
    ],
)
def test_bad_input_is_named(change, message):
    x, labels = draw()
    with pytest.raises(jkm.JKMError, match=message):
        jkm.svm(**{"x": x, "labels": labels, "kernel": KERNEL} | change)
