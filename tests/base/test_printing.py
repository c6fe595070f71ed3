"""What results, functions, operators and kernels print."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jkm
from jkm.methods.results import Result
from tests.support import draw

X, Y = draw(40)


class Sum(jkm.Kernel):
    """A user's kernel, with the name of one of the library's."""

    width: float = 1.0


@pytest.mark.parametrize(
    "source",
    [
        "Gaussian()",
        "Gaussian(bandwidth=[1.2, 0.3], per_column=False)",
        "Matern(scale=0.5, nu=1.5) + 2.5 * Linear()",
        "(Gaussian() + 1) * Delta().on(['job'])",
        "(Linear() * Polynomial(degree=3)).on([0, 2])",
        "Laplacian().on(slice(1, None, None))",
        "Spectrum(normalize=True, length=2)",
        "Custom(function=dot)",
        "Sum(width=2)",
    ],
)
def test_a_kernel_prints_as_the_code_that_builds_it(source):
    assert repr(eval(source, vars(jkm) | {"dot": jnp.dot, "Sum": Sum})) == source


def test_large_arrays_print_as_shapes():
    assert repr(jkm.Precomputed(np.eye(40))) == "Precomputed(matrix=<float64[40, 40]>)"
    f = jkm.RKHSFunction(jkm.Linear(), pd.DataFrame(X, columns=["dtype", "b"]), [1.0] * 40)
    assert "points=<DataFrame[40, 2]>" in repr(f)
    assert "coefficients=<list of 40>" in repr(f)


@pytest.fixture(scope="module")
def fits():
    with jax.enable_x64(True):
        fit = jax.vmap(lambda reg: jkm.ridge(X, Y[:, 0], kernel=jkm.Gaussian(2.0), reg=reg))
        return jax.device_get(fit(np.array([0.125, 0.5, -1.0])))


def cell(fits, i):
    return jax.tree.map(lambda leaf: jax.device_put(leaf[i]), fits)


def test_a_result_prints_its_figures_without_compiling(fits):
    fit = cell(fits, 0)
    jax.clear_caches()
    with jax.no_tracing():
        lines = repr(fit).splitlines()
    assert lines == [
        "RidgeResult(",
        f"    intercept={fits.intercept[0]:.4g},",
        "    reg=0.125,",
        "    rank=40,",
        "    discarded=0,",
        "    kernel=Gaussian(bandwidth=2),",
        ")",
    ]


def test_failures_are_named_and_counted(fits):
    assert "status=BAD_REG," in repr(cell(fits, 2))
    assert "status=BAD_REG," in repr(cell(fits, 2).function)
    assert "status" not in repr(cell(fits, 0).function)
    assert "status=<2 OK, 1 BAD_REG>," in repr(fits)
    assert "reg=[0.125, 0.5, nan]," in repr(fits)


def test_a_traced_result_prints_its_shapes(fits):
    printed = []
    jax.eval_shape(lambda fits: printed.append(repr(fits)), fits)
    assert "status=<traced int32[3]>" in printed[0]
    assert "bandwidth=<traced float64[3]>" in printed[0]


def deleted(leaf):
    array = jax.device_put(np.array(leaf))
    array.delete()
    return array


@pytest.mark.parametrize(
    "change",
    [
        lambda leaf: None,
        lambda leaf: object(),
        lambda leaf: 0,
        lambda leaf: leaf.shape,
        lambda leaf: leaf[:0],
        lambda leaf: leaf + 99.5,
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype),
        lambda leaf: jax.random.key(0),
        deleted,
    ],
)
def test_any_leaves_print(fits, change):
    assert repr(jax.tree.map(change, fits)).startswith("RidgeResult(")


def test_an_operator_prints_its_samples_and_penalty():
    text = repr(jkm.conditional_covariance(X, Y, kernel=jkm.Gaussian(2.0), reg=0.25))
    assert text.split() == [
        "ConditionalCovariance(",
        *("points=(<float64[40,", "2]>,", "<float64[40,", "2]>),"),
        "reg=0.25,",
        *("kernel=(Gaussian(bandwidth=2),", "Gaussian(bandwidth=2)),"),
        ")",
    ]


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in {child} | descendants(child)}


@pytest.mark.thorough
def test_every_kind_of_result_prints_its_main_figure_in_a_few_lines():
    y = Y[:, 0]
    results = [
        (jkm.ridge(X, y), "reg"),
        (jkm.ridge_path(X, y, [1e-3, 1e-2]), "loo_mse"),
        (jkm.spline(X[:, 0], y), "dof"),
        (jkm.svm(X, y > 0), "converged"),
        (jkm.kpca(X, 2), "eigenvalues"),
        (jkm.kcca(X, Y), "correlations"),
        (jkm.kcca_path(X, Y), "scores"),
        (jkm.kdr(X, y, 1), "converged"),
        (jkm.gkdr(X, y, 1), "projection"),
        (jkm.kica(X), "unmixing"),
        (jkm.hsic_test(X, Y), "pvalue"),
        (jkm.tune(lambda p: (p["a"] - 2) ** 2, {"a": 1.0}), "loss"),
    ]
    assert {type(r) for r, _ in results} == {k for k in descendants(Result) if not descendants(k)}
    for result, name in results:
        text, value = repr(result), np.ravel(getattr(result, name))[0].item()
        figure = re.search(rf"\b{name}=.*", text)[0]
        assert (f"{value:.4g}" if isinstance(value, float) else str(value)) in figure
        assert len(text.splitlines()) <= 16
        assert max(map(len, text.splitlines())) <= 100
