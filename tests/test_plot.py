"""Each plot draws the numbers of its result, under the names of the columns."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import jkm
from jkm import plot
from tests.support import assert_close

pyplot.switch_backend("agg")

N = 40
A, B, NOISE, OTHER = np.random.default_rng(0).normal(size=(4, N))
X = pd.DataFrame({"age": 40 + 10 * A, "pay": 1e4 * B})
Y = pd.DataFrame({"spend": np.tanh(A) + 0.1 * NOISE, "debt": OTHER})
LABELS = pd.Series(np.where(A > 0, "old", "young"), name="group")


@pytest.fixture(autouse=True)
def _figures():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def test_a_sweep_is_drawn_with_its_first_grid_upwards():
    values, grids = np.array([[3, 2, np.nan], [4, 5, 1]]), {"scale": [1, 2], "reg": [1e-3, 0.1, 1]}
    _, given = pyplot.subplots()
    ax = plot.sweep(values, grids, best="min", log=True, ax=given)
    assert ax is given
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), values)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("reg", "scale")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.001", "0.1", "1"]
    assert ax.lines[0].get_xydata().tolist() == [[2, 1]]
    assert plot.sweep(values, grids, best="max").lines[0].get_xydata().tolist() == [[1, 1]]
    with pytest.raises(jkm.JKMError, match="one axis for each"):
        plot.sweep(values.T, grids)
    with pytest.raises(jkm.JKMError, match="no cell that is finite"):
        plot.sweep(np.nan * values, grids)


def test_a_ridge_path_is_drawn_in_order_of_reg():
    path = jkm.ridge_path(X, Y, [1.0, 1e-3, 1e-1])
    loo, gcv, best = plot.path(path).lines
    assert_close(loo.get_xdata(), [1e-3, 1e-1, 1.0])
    assert_close(loo.get_ydata(), np.asarray(path.loo_mse)[[1, 2, 0]])
    assert_close(gcv.get_ydata(), np.asarray(path.gcv)[[1, 2, 0]])
    assert best.get_xdata()[0] == path.best.reg
    assert plot.path(path.replace(regs=np.array([1, 0, 0.1]))).get_xlim()[0] <= 0
    with pytest.raises(jkm.JKMError, match="batch"):
        plot.path(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), path))
    with pytest.raises(jkm.JKMError, match="Pass a result of `ridge_path`"):
        plot.path(path.best)


@pytest.mark.thorough
def test_a_kcca_path_has_a_line_for_each_pair():
    path = jkm.kcca_path(X, Y, n_components=2)
    *pairs, best = plot.path(path).lines
    assert_close(np.transpose([line.get_ydata() for line in pairs]), path.correlations)
    assert best.get_xdata()[0] == path.best.reg[0]


def test_canonical_scores_and_correlations():
    fit = jkm.kcca(X, Y, n_components=2)
    ax = plot.scores(fit, component=1)
    assert_close(ax.collections[0].get_offsets(), np.transpose(np.array(fit.scores)[..., 1]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("f(age, pay)", "g(spend, debt)")
    assert f"{fit.correlations[1]:.3f} on training" in ax.get_title()
    ax = plot.scores(fit, X, Y[::-1], color=LABELS)
    assert f"{fit.correlate(X, Y[::-1])[0]:.3f} on new" in ax.get_title()
    sizes = {points.get_label(): len(points.get_offsets()) for points in ax.collections}
    assert sizes == LABELS.value_counts().to_dict()
    assert_close(plot.spectrum(fit).lines[0].get_ydata(), fit.regularized_correlations)
    with pytest.raises(jkm.JKMError, match="`component` is 2"):
        plot.scores(fit, component=2)
    with pytest.raises(jkm.JKMError, match="`x` contains NaN"):
        plot.scores(fit.replace(status=np.int32(jkm.Status.NONFINITE_X)))


def test_the_title_of_scores_says_which_rows_were_given():
    fit = jkm.kcca(X, Y, n_components=2)
    assert plot.scores(fit, X[::-1], Y[::-1]).get_title().endswith("on training rows")
    some = X.assign(pay=X["pay"] + (X.index < 10))
    assert plot.scores(fit, some, Y).get_title().endswith("on 40 rows, 30 seen in training")


def test_loadings_are_those_of_the_standardised_columns():
    fit = jkm.gkdr(X, Y["spend"], 2)
    assert_close(plot.spectrum(fit, log=True).lines[0].get_ydata(), fit.eigenvalues)
    known = np.array([[0.6, 0.8], [-0.8, 0.6]])
    fit = fit.replace(projection=known / X.std(ddof=0).to_numpy()[:, None])
    ax = plot.projection(fit, X[["pay", "age"]], Y["spend"])
    assert_close(ax.collections[0].get_offsets(), fit.transform(X))
    assert_close(ax.collections[0].get_array(), Y["spend"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("−0.80 pay + 0.60 age", "0.80 age + 0.60 pay")
    tips = {text.get_text(): text.xy for text in ax.texts}
    assert np.sign([tips["age"], tips["pay"]]).tolist() == np.sign(known).tolist()

    line = fit.replace(projection=fit.projection[:, :1])
    ax = plot.projection(line, X, Y[["spend"]])
    assert_close(ax.collections[0].get_offsets(), np.c_[line.transform(X), Y["spend"]])
    assert ax.get_ylabel() == "spend"
    with pytest.raises(jkm.JKMError, match="one column"):
        plot.projection(line, X, Y)


def drawn_log_pvalue(result, component=0):
    """Read the curve at the statistic, and check that the observed point is drawn there."""
    curve, point = plot.null(result, component=component).lines
    statistic = np.ravel(result.statistic)[component]
    assert (np.diff(curve.get_ydata()) <= 1e-3).all()
    height = np.interp(statistic, *curve.get_data())
    np.testing.assert_allclose(point.get_xydata(), [[statistic, height]], atol=1e-12)
    return height * np.log(10)


TESTS = {
    "hsic": lambda x, y, **options: jkm.hsic_test(x, y, **options),
    "joint": lambda x, y, **options: jkm.hsic_test(x, y, B, **options),
    "mmd": lambda x, y, **options: jkm.mmd_test(x, 2 * np.abs(y[:25]), **options),
    "kci": lambda x, y, **options: jkm.kci_test(x, y, B, **options),
    "kcca": lambda x, y, **options: jkm.kcca_test(x, y, 3, **options),
}


@pytest.mark.parametrize("permutations", [None, 99])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.thorough] * (name != "hsic")) for name in TESTS]
)
def test_the_drawn_tail_at_the_statistic_is_the_p_value(name, permutations):
    # Independent, dependent, constant, and with many ties.
    for x, y in (A, NOISE), (A, A + NOISE / 4), (0 * A, NOISE), (np.sign(A), np.sign(NOISE)):
        result = TESTS[name](x, y, permutations=permutations)
        drawn = [drawn_log_pvalue(result, k) for k in range(result.statistic.size)]
        np.testing.assert_allclose(
            np.maximum.accumulate(drawn), np.ravel(result.log_pvalue), rtol=1e-6, atol=1e-6
        )


@pytest.mark.thorough
@pytest.mark.parametrize("name", TESTS)
def test_both_nulls_describe_one_distribution(name, float32):
    """The tail at the statistic would be right in any units, so this checks the scale."""
    matched, resampled = (TESTS[name](A, NOISE, permutations=b) for b in (None, 4000))
    null, draws = matched.null, np.asarray(resampled.null.statistics)
    np.testing.assert_allclose(null.deviation, draws.std(axis=-1), rtol=0.1)
    assert (np.abs(null.mean - draws.mean(axis=-1)) < 0.1 * null.deviation).all()
    for result in matched, resampled:
        own = np.ravel(result.null.log_tail(result.statistic))
        np.testing.assert_allclose(np.maximum.accumulate(own), result.log_pvalue, atol=1e-3)


@pytest.mark.thorough
def test_the_example_of_the_manual(float32):
    page = (Path(__file__).parent.parent / "docs" / "plots.md").read_text()
    names = {}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names)
    assert all(ax.has_data() for ax in names["axes"].flat)


def test_extras_are_not_loaded_with_jkm_and_are_named_when_missing():
    code = """
import importlib, sys
import jkm
for module, package in ("plot", "matplotlib"), ("causallearn", "causallearn"):
    assert package not in sys.modules
    sys.modules[package] = None
    try:
        importlib.import_module("jkm." + module)
    except ModuleNotFoundError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert re.findall(r'pip install "jkm\[(\w+)\]"', output) == ["plot", "causallearn"]
