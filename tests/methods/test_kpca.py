import jax
import jax.numpy as jnp
import numpy as np
from sklearn.decomposition import KernelPCA

import jkm
from tests import reference as ref
from tests.support import accuracy, aligned, assert_close, assert_derivatives, draw

X, NEW = draw()[0], draw(40, seed=1)[0]
SIGMA = np.array([1.5, 9.0])


def expected(x, sigma, count):
    return ref.kpca(ref.gaussian(x, x, sigma), ref.gaussian(NEW, x, sigma), count)


def test_components_match_the_formula_with_fixed_signs(form, dtype):
    fit = jkm.kpca(X, 4, kernel=jkm.Gaussian(SIGMA), **form)
    values, scores = expected(X, SIGMA, 4)
    assert_close(fit.eigenvalues, values, accuracy(dtype))
    assert_close(fit.transform(NEW), aligned(fit.transform(NEW), scores), accuracy(dtype))
    assert_close(fit.scores.var(axis=0), values, accuracy(dtype))
    assert (fit.scores.max(axis=0) > -0.99 * fit.scores.min(axis=0)).all()


def test_derivatives_match_finite_differences(form):
    def loss(x, sigma):
        fit = jkm.kpca(x, 2, kernel=jkm.Gaussian(sigma), **form)
        return fit.eigenvalues.sum() + jnp.cos(3 * fit.transform(NEW)).mean()

    def formula(x, sigma):
        values, scores = expected(x, sigma, 2)
        return values.sum() + np.cos(3 * scores).mean()

    assert_derivatives(loss, formula, (X, SIGMA))


def test_vmap_matches_the_formula(form):
    scales = np.array([1.0, np.nan, 2.0])
    fits = jax.vmap(lambda s: jkm.kpca(X, 2, kernel=jkm.Gaussian(SIGMA, s), **form))(scales)
    assert np.isnan(fits.eigenvalues[1]).all()
    for i in (0, 2):
        assert_close(fits.eigenvalues[i], expected(X, SIGMA * scales[i], 2)[0], 1e-6)


def test_scores_match_scikit_learn():
    x = np.random.default_rng(0).normal(size=(1100, 12))
    scores = jkm.kpca(x[:1050], 10, kernel=jkm.Gaussian(3.0)).transform(x[1050:])
    peer = KernelPCA(10, kernel="rbf", gamma=1 / 18, eigen_solver="dense").fit(x[:1050])
    assert_close(scores, aligned(scores, peer.transform(x[1050:])), 1e-5)


def test_components_beyond_the_rank_are_zero(form, dtype):
    x = np.arange(300) % 3
    fit = jkm.kpca(x, 5, kernel=jkm.Gaussian(1.0), **form)
    assert (fit.eigenvalues[:2] > 0.01).all()
    assert not fit.eigenvalues[2:].any()
    assert not fit.transform(x)[:, 2:].any()
    assert_close(fit.transform(x), fit.scores, accuracy(dtype))


def test_ties_outside_the_components_leave_the_gradient_right():
    x = np.repeat(draw(5)[0], 4, axis=0)

    def loss(x):
        return (jkm.kpca(x, 2, kernel=jkm.Gaussian(SIGMA)).transform(NEW) ** 2).sum()

    assert_derivatives(loss, lambda x: (expected(x, SIGMA, 2)[1] ** 2).sum(), (x,))


def test_signs_of_symmetric_data_do_not_depend_on_the_solver_or_the_order():
    x = np.linspace(-1, 1, 300)
    dense = jax.jit(lambda x: jkm.kpca(x, 3))(x).transform(x)
    assert_close(jkm.kpca(x[::-1], 3, key=jax.random.key(5)).transform(x), dense, 1e-6)
