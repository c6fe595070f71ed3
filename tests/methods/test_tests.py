"""hsic_test, mmd_test and kcca_test."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jkm
from jkm.kernels.samples import read_variables
from jkm.nulls.moments import invariants, permutation_null
from jkm.nulls.tails import Null, log_tail
from jkm.nulls.traceless import Traceless
from jkm.operators.planner import Work, plan
from tests import reference as ref
from tests.support import assert_close, draw

RNG = np.random.default_rng(0)


def pvalues(test, *draws, **options):
    return np.asarray(jax.jit(jax.vmap(lambda *data: test(*data, **options).pvalue))(*draws))


def assert_level(p):
    """Fail if the rejections at 5% are 3.5 standard errors outside 4% to 6%."""
    assert abs(np.mean(p <= 0.05) - 0.05) <= 0.01 + 3.5 * np.sqrt(0.0475 / len(p))
    assert abs(p.mean() - 0.5) < 0.1


def null_of(x, y, **form):
    variables = read_variables({"x": x, "y": y}, jkm.Gaussian(2.0))

    @jax.jit
    def null(*grams):
        u, v = map(Traceless.of, grams)
        a, b = invariants(u), invariants(v)
        return permutation_null(u.product(v), a, b, len(x)), a.norm * b.norm * u.unit * v.unit

    kx, ky = (ref.center(ref.gaussian(v, v, 2.0)) for v in (x, y))
    return *null(*(plan(v, None, Work(products=8), **form) for v in variables)), kx, ky


def test_the_moments_are_those_of_all_permutations():
    null, unit, kx, ky = null_of(*RNG.standard_t(2, (2, 7, 2)))
    every = np.array([(kx * ky[np.ix_(p, p)]).sum() for p in itertools.permutations(range(7))])
    scaled = (every - every.mean()) / unit
    assert_close(np.array(null[:3]), [scaled[0], np.mean(scaled**2), np.mean(scaled**3)], 1e-9)


@pytest.mark.parametrize("form", ["streamed", "lowrank"], indirect=True)
def test_each_form_gives_the_dense_moments(form):
    x, y = draw(500)[0] / [1, 4], draw(500, seed=1)[1]
    null = null_of(x, y, **form)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jkm.operators.planner.SMALL_ROWS", 10**6)
        np.testing.assert_allclose(null[:3], null_of(x, y)[0][:3], rtol=1e-3)


@pytest.mark.parametrize("freedom", [1, 7, 400])
def test_the_tail_of_a_chi_square_is_accurate_far_out(freedom, dtype):
    p = np.array([0.9, 0.5, 0.05, 1e-3, 1e-30])
    excess, one = stats.chi2.isf(p, freedom) - freedom, jnp.ones(1)
    tail = jax.vmap(lambda e: log_tail(Null(e, 2.0 * freedom, 8.0 * freedom, one, one)))
    np.testing.assert_allclose(tail(excess), np.log(p), atol=0.15 / freedom + 0.01)


def test_hsic_test_holds_its_level_with_heavy_tails_ties_and_lopsided_labels():
    shape = 1000, 30
    x = np.concatenate([RNG.standard_cauchy(shape), RNG.poisson(1, shape), RNG.random(shape) < 0.2])
    y = np.concatenate([RNG.normal(size=shape), RNG.poisson(2, shape), RNG.exponential(size=shape)])
    p = pvalues(jkm.hsic_test, x, y)
    assert_level(p)
    assert np.mean(p <= 0.001) < 0.004


@pytest.mark.parametrize(
    "test", [jkm.hsic_test, pytest.param(jkm.kcca_test, marks=pytest.mark.thorough)]
)
def test_rare_flags_get_the_p_value_of_fishers_exact_test(test):
    rows = np.arange(200)
    for count, shared in (1, 0), (1, 1), (2, 1), (5, 0), (5, 1), (5, 3), (10, 2), (10, 10):
        x, y = rows < count, (rows >= count - shared) & (rows < 2 * count - shared)
        result = test(np.c_[x, x], np.c_[y, y])
        exact = stats.hypergeom(200, count, count).sf(shared - 1)
        assert 0.85 * exact <= result.pvalue <= 1.05 * exact
        assert_close(result.null.log_tail(result.statistic), result.log_pvalue, 1e-6)


@pytest.mark.thorough
def test_rare_large_values_without_ties_keep_the_level():
    rng, shape = np.random.default_rng(1), (2, 1000, 200)
    x, y = 0.01 * rng.normal(size=shape) + (rng.random(shape) < 0.005)
    assert np.mean(pvalues(jkm.hsic_test, x, y, kernel=jkm.Gaussian(1.0)) <= 0.05) < 0.07


def test_mmd_test_holds_its_level_with_unequal_samples(float32):
    assert_level(pvalues(jkm.mmd_test, *np.split(RNG.standard_t(2, (1500, 40, 2)), [8], axis=1)))


def test_statistics_and_degenerate_cases():
    x, y = draw(200)
    assert_close(jkm.hsic_test(x, y).statistic, jkm.hsic(x, y))
    assert_close(jkm.mmd_test(x[:50], x[50:] + 1).statistic, jkm.mmd(x[:50], x[50:] + 1))
    assert -1000 < jkm.hsic_test(x, x).log_pvalue < -50
    assert jkm.hsic_test(np.full((200, 2), 0.1), y).pvalue == 1
    assert jkm.hsic_test(np.full((200, 2), 0.1), y, permutations=19).pvalue == 1
    assert_close(jkm.hsic_test(x, x, permutations=19).pvalue, 1 / 20)


@pytest.mark.thorough
def test_permutations_agree_with_the_default_null_and_with_a_traced_call():
    x, y = RNG.normal(size=(2, 400))
    y += 0.1 * x
    default = jkm.hsic_test(x, y).pvalue
    assert abs(jkm.hsic_test(x, y, permutations=2000).pvalue - default) < 0.03
    wild = np.where(np.arange(400) < 60, np.arange(400) * 10.0, x)  # Its rank exceeds the attempt.
    traced = pvalues(jkm.hsic_test, np.stack([x, wild]), np.stack([y, y]), kernel=jkm.Gaussian(1.0))
    plain = [jkm.hsic_test(a, y, kernel=jkm.Gaussian(1.0)).pvalue for a in (x, wild)]
    assert_close(traced, plain, 1e-2)


def test_groups_remove_a_shared_subject_effect():
    subject = np.repeat(np.arange(10), 6)
    x, y = subject + 0.5 * RNG.normal(size=(2, 300, 60))
    assert_level(pvalues(jkm.hsic_test, x, y, groups=subject.astype(str), permutations=99))
    assert jkm.hsic_test(x[0], y[0]).pvalue < 1e-6


def test_three_variables_that_are_only_pairwise_independent():
    x, y, z = RNG.normal(size=(3, 400, 60))
    p = pvalues(
        jkm.hsic_test, *(np.concatenate(v) for v in ((x, x), (y, y), (z, abs(z) * np.sign(x * y))))
    )
    assert_level(p[:400])
    assert np.mean(p[400:] < 0.05) > 0.6


@pytest.mark.thorough
def test_later_canonical_pairs_hold_their_level_when_the_first_is_real():
    x, y = 4 * RNG.integers(2, size=(500, 80)) + RNG.normal(size=(2, 500, 80))
    first, second = pvalues(
        jkm.kcca_test, np.vstack([x, x]), np.vstack([y, np.roll(y, 1, 0)]), n_components=2
    ).T
    assert first[:500].max() < 1e-4
    assert_level(second[:500])
    assert_level(first[500:])


def test_a_p_value_cannot_be_differentiated():
    with pytest.raises(TypeError, match="cannot differentiate a test"):
        jax.grad(lambda x: jkm.hsic_test(x, x**2).pvalue)(jnp.arange(9.0))
