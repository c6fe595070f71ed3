import jax
import numpy as np
import pytest

import jkm
from jkm.datasets import amari_error, mixture
from tests.support import assert_close


@pytest.mark.parametrize("contrast", ["kcca", "hsic"])
def test_sources_mixed_by_a_reflection_come_back(contrast, float32):
    sources = mixture(2, 600, seed=3).sources
    reflection = np.array([[0.6, 0.8], [0.8, -0.6]])
    x = sources @ reflection.T + 5
    fit = jkm.kica(x, contrast=contrast)
    assert amari_error(fit.unmixing, reflection) < 0.05
    assert_close(np.cov(fit.transform(x).T, ddof=0), np.eye(2), 1e-4)
    assert_close(fit.mean + fit.transform(x) @ fit.mixing.T, x, 1e-4)


@pytest.mark.thorough
def test_fewer_sources_than_columns_in_any_units_under_vmap():
    _, sources, _ = mixture(3, 2000, seed=1)
    mixing = np.random.default_rng(0).normal(size=(5, 3))
    x = sources @ mixing.T
    batch = np.stack([x, x * [1000, 1, 1, 1, 1] + [0, 1e3, 0, 0, 0], np.outer(x[:, 0], np.ones(5))])
    fits = jax.vmap(lambda x: jkm.kica(x, n_components=3))(batch)
    found = jax.vmap(lambda fit, x: fit.transform(x))(fits, batch)
    assert fits.status.tolist() == [0, 0, jkm.Status.DEPENDENT_COLUMNS]
    assert fits.converged[0]
    assert amari_error(fits.unmixing[0], mixing) < 0.04
    assert_close(found[1], found[0], 1e-3)
