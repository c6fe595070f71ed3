"""The kernels on fingerprints and histograms, and the complex one."""

import jax
import numpy as np
import pytest
from sklearn.metrics import pairwise

import jkm
from tests import reference as ref
from tests.support import accuracy, assert_close, assert_derivatives


def tanimoto(x, y):
    union = (x**2).sum(axis=1)[:, None] + (y**2).sum(axis=1) - x @ y.T
    return np.divide(x @ y.T, union, out=np.ones_like(union), where=union > 0)


CASES = {
    "tanimoto": (jkm.Tanimoto(), tanimoto),
    "chi-squared": (jkm.ChiSquared(4.0), lambda x, y: pairwise.chi2_kernel(x, y, gamma=0.25)),
    "intersection": (jkm.Intersection(), lambda x, y: np.minimum(x[:, None], y).sum(axis=2)),
}
each_kernel = pytest.mark.parametrize(("kernel", "formula"), CASES.values(), ids=CASES)


def counts():
    x = np.random.default_rng(0).poisson(1.0, (12, 10)).astype(float)
    x[:2] = 0
    return x


@each_kernel
def test_values_and_finite_gradients_with_empty_rows(kernel, formula, dtype):
    x = counts()
    x[2, :2] = 1e-30
    total = jax.value_and_grad(lambda x: ((k := jkm.gram(kernel, x)).sum(), k), has_aux=True)
    (_, matrix), gradient = jax.jit(total)(x.astype(dtype))
    assert matrix.dtype == dtype
    assert_close(matrix, formula(x, x), accuracy(dtype) / 1000)
    assert np.isfinite(gradient).all()


@each_kernel
def test_derivatives(kernel, formula):
    x = np.random.default_rng(0).uniform(0.5, 2, (6, 3))
    ours, theirs = (lambda x: jkm.gram(kernel, x).sum()), (lambda x: formula(x, x).sum())
    assert_derivatives(ours, theirs, [x], forward=False)


def test_tanimoto_of_bits_is_the_jaccard_index():
    bits = counts()[2:] > 0
    jaccard = 1 - pairwise.pairwise_distances(bits, metric="jaccard")
    assert_close(jkm.gram(jkm.Tanimoto(), bits), jaccard)


def test_the_default_chi_squared_does_not_depend_on_the_unit():
    x = counts()
    width = -2 * pairwise.additive_chi2_kernel(x, x.mean(axis=0)[None]).mean()
    assert_close(jkm.gram(jkm.ChiSquared(), 1000 * x), pairwise.chi2_kernel(x, gamma=1 / width))
    assert_close(jkm.gram(jkm.ChiSquared(), np.full_like(x, 0.1)), np.ones((12, 12)))


@pytest.mark.parametrize("name", ["chi-squared", "intersection"])
def test_negative_histograms_fail_in_the_fit_and_in_new_rows(name):
    (kernel, formula), x = CASES[name], counts()
    y, bad = x.sum(axis=1), x - np.eye(12, 10)
    fit = jkm.ridge(x, y, kernel=2 * kernel.on(slice(None)), reg=0.1)
    assert_close(fit.predict(x), ref.predict(2 * formula(x, x), 2 * formula(x, x), y, 0.1))
    for call in (lambda: jkm.ridge(bad, y, kernel=fit.kernel, reg=0.1), lambda: fit.predict(bad)):
        with pytest.raises(jkm.JKMError, match="negative entry"):
            call()


def test_fourier_is_hermitian_and_only_for_gram(dtype):
    x, frequency = counts()[:, :3].astype(dtype), np.array([0.5, -2.0, 1.0])
    matrix = jkm.gram(jkm.Fourier(frequency), x)
    assert matrix.real.dtype == dtype
    assert_close(matrix, np.exp(1j * (x[:, None] - x) @ frequency), accuracy(dtype) / 1000)
    with pytest.raises(jkm.JKMError, match="complex"):
        jkm.kpca(x, 1, kernel=jkm.Fourier(frequency) * jkm.Gaussian(1.0))
    with pytest.raises(jkm.JKMError, match="`frequency` has 2 values for 3 columns"):
        jkm.gram(jkm.Fourier([1.0, 2.0]), x)
