"""kci_test."""

import jax
import numpy as np
import pandas as pd
import pytest

import jkm
from experiments.nulls import conditional
from tests.support import assert_close, assert_few_rejections

RNG = np.random.default_rng(0)
# These tests repeat a call often enough for optimising it to pay.
pytestmark = pytest.mark.usefixtures("optimized")


def pvalues(model, draws, **options):
    data = (model(np.random.default_rng(i)) for i in range(draws))
    return np.array([jkm.kci_test(*each, **options).pvalue for each in data])


def assert_level(model, draws, **options):
    assert_few_rejections(pvalues(model, draws, **options), (0.05, 0.005))


def test_a_flag_that_moves_neither_variable_keeps_the_level():
    assert_level(lambda r: (*r.normal(size=(2, 60)), 1.0 * (r.random(60) < 0.5)), 100)


@pytest.mark.parametrize(
    ("permutations", "draws"), [(None, 200), pytest.param(199, 100, marks=pytest.mark.thorough)]
)
def test_rare_flags_that_seldom_meet_keep_the_level(permutations, draws):
    def model(rng):
        return *(1.0 * (rng.random((2, 200)) < 0.1)), rng.normal(size=200)

    assert_level(model, draws, permutations=permutations)


@pytest.mark.thorough
@pytest.mark.parametrize(("count", "kind"), [(40, float), (40, str), (100, str)])
def test_many_small_strata_keep_the_level(count, kind):
    def model(rng):
        strata = rng.permutation(200) % count
        x, y = rng.normal(size=(2, 200)) + 3 * rng.normal(size=(2, count))[:, strata]
        return x, y, strata.astype(kind)

    assert_level(model, 100)


@pytest.mark.thorough
def test_an_outlier_does_not_make_a_variable_look_determined():
    cause, x, y, z = RNG.normal(size=(4, 20_000))
    x[0] = 1e7
    assert jkm.kci_test(x + cause, y + cause, z).pvalue < 1e-10


def test_more_strata_than_the_budget_allows_are_refused():
    x, y = RNG.normal(size=(2, 300))
    with jkm.budget(operations=1e9), pytest.raises(jkm.JKMError, match="rare labels"):
        jkm.kci_test(x, y, [f"site {i}" for i in range(300)])


@pytest.mark.thorough
def test_kci_test_holds_its_level_and_has_power():
    def rejections(name, count, n=200, columns=2):
        draws = (jkm.datasets.conditional(name, n, columns, seed=seed)[:3] for seed in range(count))
        return np.mean([jkm.kci_test(*data).pvalue < 0.05 for data in draws])

    assert rejections("null", 80) <= 0.125
    assert rejections("common_scale", 12, n=400, columns=3) >= 0.75
    assert rejections("noiseless", 6) == 0
    x, y, z, _ = jkm.datasets.conditional("null", 200, 2)
    for result in jkm.kci_test(x, y, z), (constant := jkm.kci_test(np.ones(200), y, z)):
        assert_close(np.exp(result.null.log_tail(result.statistic)), result.pvalue)
    assert constant.pvalue == 1
    assert jkm.kci_test(x, y, np.ones(200)).pvalue == jkm.hsic_test(x, y).pvalue


@pytest.mark.thorough
def test_kci_test_takes_labels_under_vmap(float32):
    z = pd.DataFrame({"site": RNG.choice(list("abc"), 150)})
    shift, (u, v) = 2.0 * (z["site"] == "a").to_numpy(), RNG.normal(size=(2, 150))
    ys = np.stack([shift + v, shift + u + v, np.nan * v])
    result = jax.vmap(lambda y: jkm.kci_test(np.where(shift + u > 1, "hi", "lo"), y, z))(ys)
    assert result.pvalue[0] > 0.01 > result.pvalue[1]
    assert result.status.tolist() == [0, 0, jkm.Status.NONFINITE_Y]


@pytest.mark.parametrize("kind", ["numbers", "labels"])
def test_a_z_that_moves_nothing_does_not_hide_a_dependence(kind):
    def log_pvalue(rng):
        z, u, v, cause = rng.normal(size=(4, 60))
        given = z if kind == "numbers" else 1.0 * (z > 0)
        return jkm.kci_test(u + 2 * cause, v + 2 * cause, given).log_pvalue

    assert max(log_pvalue(np.random.default_rng(i)) for i in range(10)) < np.log(0.01)


def test_a_z_that_moves_both_variables_does_not_hide_a_dependence():
    def model(rng):
        z, u, v, cause = rng.normal(size=(4, 200))
        return z + u + 0.7 * cause, z + v + 0.7 * cause, z

    assert np.mean(pvalues(model, 30) < 0.05) >= 0.8


def test_strata_coded_as_numbers_do_not_hide_a_dependence():
    def model(rng):
        x, y, z = conditional.coded(25)(rng)
        cause = rng.normal(size=200)
        return x + cause, y + cause, z[:, 0]

    assert pvalues(model, 10).max() < 0.01
