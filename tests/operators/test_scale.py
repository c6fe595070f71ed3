"""What keeps large problems within memory: tiles, the budget, and the progress of long solves."""

import math
import sys

import jax
import numpy as np
import pytest

import jkm
from jkm.base import progress
from jkm.linalg.tiles import symmetric_product
from jkm.methods import selection
from jkm.operators import nystrom, planner
from tests import reference as ref
from tests.support import assert_close, assert_derivatives, draw

X, Y = draw(1300)
KERNEL, POINTS = jkm.Gaussian(2.0), X[:20]


@pytest.fixture
def tiled(monkeypatch):
    monkeypatch.setattr(planner, "CANDIDATE_ROWS", 200)


def nystrom_matrix(x, points, sigma=2.0):
    cross = ref.gaussian(x, points, sigma)
    return cross @ np.linalg.solve(ref.gaussian(points, points, sigma), cross.T)


def test_mirrored_tiles_give_the_whole_product():
    x, v = np.random.default_rng(0).normal(size=(2, 3100, 2))
    product = jax.jit(lambda x, v: symmetric_product(KERNEL.resolve(x).block, x, v))(x, v)
    assert_close(product, ref.gaussian(x, x, 2.0) @ v)


def test_a_tiled_nystrom_model_is_the_formula(tiled):
    k, weights = nystrom_matrix(X, POINTS), np.random.default_rng(0).uniform(size=len(X))
    options = {"kernel": KERNEL, "landmarks": POINTS}
    path = jkm.ridge_path(X, Y[:, 0], [1e-4, 1e-3, 1e-2], **options)
    assert_close(path.loo_mse[1], ref.loo_and_gcv(k, Y[:, 0], 1e-3)[0], 1e-7)
    assert_close(path.best.discarded, 1 - np.trace(k) / len(X), 1e-7)
    fit = jkm.ridge(X, Y, reg=1e-3, weights=weights, **options)
    assert_close(fit.predict(X), ref.predict(k, k, Y, 1e-3, weights=weights), 1e-7)


@pytest.mark.parametrize(
    "measure",
    [
        lambda **o: jkm.kcca(X, Y, **o).correlations,
        lambda **o: jkm.conditional_trace(X, Y, **o),
        pytest.param(lambda **o: jkm.kpca(X, 3, **o).transform(X), marks=pytest.mark.thorough),
        pytest.param(lambda **o: jkm.kcca_path(X, Y, **o).scores, marks=pytest.mark.thorough),
        pytest.param(lambda **o: jkm.hsic(X, Y, unbiased=True, **o), marks=pytest.mark.thorough),
        pytest.param(lambda **o: jkm.ridge(X, Y, **o).variance(X), marks=pytest.mark.thorough),
        pytest.param(lambda **o: jkm.mmd(X, Y, **o), marks=pytest.mark.thorough),
    ],
)
def test_a_tiled_factor_gives_what_a_held_one_does(measure, request):
    expected = measure(kernel=KERNEL, landmarks=POINTS)
    request.getfixturevalue("tiled")
    assert_close(measure(kernel=KERNEL, landmarks=POINTS), expected, 1e-6)


def test_a_tiled_model_has_the_formulas_derivatives(tiled):
    def fitted(x, points, sigma):
        return jkm.ridge(x, Y[:, 0], kernel=jkm.Gaussian(sigma), reg=1e-3, landmarks=points)

    def intercept(*args):
        return ref.ridge(nystrom_matrix(*args), Y[:, 0], 1e-3)[1]

    assert_derivatives(lambda *a: fitted(*a).intercept, intercept, (X, POINTS, 2.0), forward=False)


@pytest.mark.parametrize("tol", [1.0e-1, 0.0], ids=["whitened sum", "whitened tiles"])
def test_a_wide_tiled_model_is_the_formula_on_its_own_landmarks(tiled, monkeypatch, tol):
    monkeypatch.setattr(nystrom, "LEADING", 16)
    x = np.vstack([X, X[:3] + 100])
    y = np.append(Y[:, 0], [5, 5, 5])
    fit = jkm.ridge(x, y, kernel=KERNEL, reg=1e-4, rank=48, tol=tol)
    k = nystrom_matrix(x, np.asarray(fit.function.points))
    assert_close(fit.predict(x), ref.predict(k, k, y, 1e-4), 1e-6)
    assert fit.predict(x)[-3:].min() > 4  # Three rows far from the rest get landmarks.


def test_a_nystrom_model_and_its_gradient_hold_no_factor():
    x = jax.ShapeDtypeStruct((1_000_000, 3), np.float64)
    loss = jax.grad(lambda x: jkm.ridge(x, x[:, 0], kernel=KERNEL, reg=1e-3, rank=400).intercept)
    assert jax.jit(loss).lower(x).compile().memory_analysis().temp_size_in_bytes < 1e6 * 400


def test_an_automatic_reg_from_some_rows_fits_as_well_as_that_from_all(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = np.sin(2 * x) + 0.5 * rng.normal(size=4000)
    monkeypatch.setattr(selection, "PILOT_ROWS", 1000)
    assert np.std(jkm.ridge(x, y).predict(x) - np.sin(2 * x)) < 2 * 0.5 * (12 / 4000) ** 0.5


@pytest.mark.parametrize(
    "call",
    [
        lambda x: jkm.ridge(x, x[:, 0]),
        lambda x: jkm.ridge(x, x[:, 0], reg=1e-3),
        lambda x: jkm.ridge_path(x, x[:, 0], [1e-3]),
        lambda x: jkm.kcca(x, x),
        lambda x: jkm.gram(KERNEL, x),
        lambda x: jax.eval_shape(lambda x: jkm.kpca(x, 2), x),
    ],
)
def test_a_problem_of_hours_is_refused_with_its_estimate_and_the_ways_out(call):
    x = np.random.default_rng(0).normal(size=(1_000_000, 8))
    with pytest.raises(jkm.JKMError, match=r"needs about [\d.,e+]+ .*`rank=`.*jkm.budget\("):
        call(x)


def test_the_budget_changes_the_form_and_not_the_answer():
    x = np.random.default_rng(0).normal(size=(1100, 6))
    expected = jkm.hsic(x, x)
    with jkm.budget(memory=4e6):
        assert_close(jkm.hsic(x, x), expected)
        with pytest.raises(jkm.JKMError, match=r"over the budget of 0\.004 GB"):
            jkm.hsic(x, x, normalized=True)
    with jkm.budget(operations=1e6):
        with jkm.budget(operations=math.inf):
            assert_close(jkm.hsic(x, x), expected)
        with pytest.raises(jkm.JKMError, match="operations=math"):
            jkm.hsic(x, x)
    with pytest.raises(jkm.JKMError, match="`memory` is -1"), jkm.budget(memory=-1):
        pass


@pytest.mark.parametrize("form", ["streamed"], indirect=True)
@pytest.mark.parametrize(
    ("label", "call"),
    [
        ("Solving", lambda **o: jkm.ridge(*draw(), reg=1e-3, **o).intercept),
        ("Sweeping", lambda **o: jkm.sweep(lambda a: a, {"a": [1.0, 2.0]}, batch_size=1, **o)),
        pytest.param(
            "Eigenpairs",
            lambda **o: jkm.kcca(*draw(), **o).correlations,
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_a_bar_shows_on_a_terminal_only_and_changes_nothing(label, call, form, monkeypatch, capsys):
    compiled = call()
    monkeypatch.setattr(planner, "LONG_ROWS", 0)
    monkeypatch.setattr(progress, "DELAY", 0)
    expected = call()
    assert_close(expected, compiled, 1e-6)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert np.array_equal(call(progress=False), expected)
    assert not capsys.readouterr().err
    assert np.array_equal(call(), expected)
    assert label in capsys.readouterr().err


@pytest.mark.thorough
@pytest.mark.parametrize("permutations", [None, 50])
def test_a_test_on_a_tiled_factor_has_the_exact_p_value(tiled, permutations):
    x, y = X[:, 0], X[:, 1] + 0.3 * X[:, 0]
    exact, model = (jkm.hsic_test(x, y, permutations=permutations, rank=r) for r in (None, 48))
    assert_close(model.log_pvalue, exact.log_pvalue, 1e-3)
