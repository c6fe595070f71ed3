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


RECORDINGS = {
    "float32": lambda x: x.astype(np.float32).astype(float),
    "float32 in other units": lambda x: 1e-6 * x.astype(np.float32).astype(float),
    "decimals": lambda x: x.round(3),
    "digits": lambda x: np.char.mod("%.4g", x).astype(float),
    "counts": lambda x: 0.0123 * (300 * x).round() + 7,
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_rounding_of_a_dependent_channel_is_no_source(name):
    sources = mixture(2, 600, seed=3).sources
    found = jkm.kica(x := RECORDINGS[name](sources @ [[1, 2, 0.7], [1, -1, 0.4]])).transform(x)
    assert found.shape == sources.shape
    assert np.abs(np.corrcoef(sources.T, found.T)[:2, 2:]).max(axis=1).min() > 0.99


def test_faint_and_discrete_sources_are_kept():
    sources = mixture(2, 600, seed=3).sources
    for x in sources @ [[1, 1], [0, 1e-5]], np.sign(sources) @ [[1, 1], [2, 1]]:
        assert jkm.kica(x).unmixing.shape == (2, 2)


def test_a_right_answer_that_no_slope_confirms_has_converged(float32):
    for seed in range(6):
        sources = np.sign(np.random.default_rng(seed).normal(size=(600, 2)))
        fit = jkm.kica(sources @ (mixing := np.array([[1, 0.3], [0.6, -1]])).T, contrast="kcca")
        assert amari_error(fit.unmixing, mixing) < 0.05
        assert fit.converged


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
