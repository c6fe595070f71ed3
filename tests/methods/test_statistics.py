"""The scalar functions: hsic, mmd and conditional_trace."""

import jax
import jax.numpy as jnp
import numpy as np

import jkm
from tests import reference as ref
from tests.support import accuracy, assert_close, assert_derivatives, draw

X, Y = draw()
SIGMA = np.array([1.5, 8.0])


def statistics(x, y, sigma, reg, **form):
    kernels = jkm.Gaussian(sigma), jkm.Gaussian(0.9)
    a, b = x[:120], x[120:] + 0.5
    return jnp.stack(
        [
            jkm.hsic(x, y, kernel=kernels, **form),
            jkm.hsic(x, y, kernel=kernels, unbiased=True, **form),
            jkm.hsic(x, y, kernel=kernels, normalized=True, reg=reg, **form),
            jkm.conditional_trace(x, y, kernel=kernels, reg=reg, **form),
            jkm.mmd(a, b, kernel=kernels[0], **form),
            jkm.mmd(a, b, kernel=kernels[0], unbiased=True, **form),
        ]
    )


def formulas(x, y, sigma, reg):
    kx, ky = ref.gaussian(x, x, sigma), ref.gaussian(y, y, 0.9)
    a, b = x[:120], x[120:] + 0.5
    blocks = [ref.gaussian(u, v, sigma) for u, v in ((a, a), (b, b), (a, b))]
    dependence = ref.hsic(kx, ky), ref.unbiased_hsic(kx, ky), ref.normalized_hsic(kx, ky, reg)
    two_sample = ref.mmd(*blocks), ref.mmd(*blocks, unbiased=True)
    return np.array([*dependence, ref.conditional_trace(kx, ky, reg), *two_sample])


def test_values_match_the_formulas(form, dtype):
    values = statistics(X, Y, SIGMA, 1e-3, **form)
    assert values.dtype == dtype
    np.testing.assert_allclose(values, formulas(X, Y, SIGMA, 1e-3), rtol=accuracy(dtype))


def test_derivatives_match_finite_differences(form):
    weights = 1 / formulas(X, Y, SIGMA, 1e-3)
    assert_derivatives(
        lambda *args: statistics(*args, **form) @ weights,
        lambda *args: formulas(*args) @ weights,
        (X, Y, SIGMA, 1e-3),
        forward=False,
    )


def test_the_default_bandwidth_is_differentiated_through():
    def formula(x, y):
        return ref.hsic(*(ref.gaussian(a, a, ref.median_bandwidth(a)) for a in (x, y)))

    assert_derivatives(jkm.hsic, formula, (X[:30], Y[:30]))


def test_vmap_reports_the_bad_cell(form):
    ys = np.stack([Y, np.where(Y > 0.9, np.nan, Y)])
    kernels = jkm.Gaussian(SIGMA), jkm.Gaussian(0.9)
    values, status = jax.vmap(lambda y: jkm.hsic(X, y, kernel=kernels, return_status=True, **form))(
        ys
    )
    assert status.tolist() == [0, jkm.Status.NONFINITE_Y]
    assert np.isnan(values[1])
    assert_close(values[0], formulas(X, Y, SIGMA, 1e-3)[0], 1e-5)


def test_a_thin_and_a_full_operator_mix():
    labels = np.where(Y[:, 0] > 0, "a", "b")
    x = np.random.default_rng(0).normal(size=(len(Y), 6)) + Y[:, :1]
    kx, ky = ref.gaussian(x, x, ref.median_bandwidth(x)), ref.delta(labels, labels)
    assert_close(jkm.hsic(x, labels), ref.hsic(kx, ky))
    assert_close(jkm.conditional_trace(x, labels), ref.conditional_trace(kx, ky, 1e-3))
    assert_close(jkm.conditional_trace(labels, x), ref.conditional_trace(ky, kx, 1e-3))


def test_mmd_pools_its_samples_for_the_bandwidth():
    a, b = X[:20], 3 * X[20:50]
    sigma = ref.median_bandwidth(np.concatenate([a, b]))
    blocks = [ref.gaussian(u, v, sigma) for u, v in ((a, a), (b, b), (a, b))]
    assert_close(jkm.mmd(a, b), ref.mmd(*blocks))
    assert_close(jkm.mmd(["a", "a", "b", "b"], ["c", "a"]), 0.5)
