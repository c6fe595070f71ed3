"""The tests hold their level on hard nulls, and still find what is there."""

import functools

import jax
import numpy as np
import pytest

import jkm
from experiments.nulls import canonical, conditional, exchangeable
from experiments.size import draws, mmd_test
from tests import reference as ref
from tests.support import assert_few_rejections


@functools.cache
def batched(test):
    return jax.jit(jax.vmap(lambda x, y, k: test(x, y, kernel=k).pvalue, (0, 0, None)))


NARROW = {
    "50 x 100": ("50 × 100 normal", jkm.Gaussian(scale=0.25)),
    "100 x 20": ("100 × 20 normal", jkm.Gaussian(1.0)),
    "50 x 1": ("50 × 1 normal", jkm.Gaussian(scale=0.01)),
    "ties": ("50 × 1 rounded", jkm.Gaussian(scale=0.001)),
}


@pytest.mark.parametrize(("rows", "kernel"), NARROW.values(), ids=NARROW)
def test_hsic_test_holds_its_level_at_a_narrow_bandwidth(rows, kernel, dtype):
    x, y = np.reshape([*draws(exchangeable.SEEN[rows], 600)], (2, 300, -1, int(rows.split()[2])))
    assert_few_rejections(batched(jkm.hsic_test)(x, y, kernel))
    assert np.median(batched(jkm.hsic_test)(x, x, kernel)) < 1e-3


def test_mmd_test_holds_its_level_at_a_narrow_bandwidth(float32):
    x = np.array([*draws(exchangeable.SEEN["50 × 100 normal"], 300)])
    p = batched(mmd_test)(x, x, jkm.Gaussian(scale=0.25))
    assert_few_rejections(p)
    assert 0.4 < p.mean() < 0.65


def test_kcca_test_holds_its_level_where_the_matrices_are_the_identity_up_to_rounding(dtype):
    x, y = np.reshape([*draws(exchangeable.UNSEEN["30 × 1 uniform"], 600)], (2, 300, 30))
    assert_few_rejections(batched(jkm.kcca_test)(x, y, jkm.Gaussian(scale=0.001))[:, 0])


def test_a_narrow_p_value_is_that_of_permuting_the_entries_off_the_diagonal(float32):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 50, 100))
    y = 0.25 * x + noise
    a, b = (ref.center(ref.gaussian(v, v, 3.5) - np.eye(50)) for v in (x, y))
    null = [(a * b[np.ix_(p, p)]).sum() for p in (rng.permutation(50) for _ in range(4000))]
    expected = np.mean(null >= (a * b).sum())
    assert 0.01 < expected < 0.4
    for options in {}, {"permutations": 2000}:
        found = jkm.hsic_test(x, y, kernel=jkm.Gaussian(3.5), **options).pvalue
        assert abs(found - expected) < 0.3 * expected


def test_nystrom_models_do_not_share_their_landmarks(float32):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 200, 50))
    assert_few_rejections([jkm.hsic_test(*pair, rank=32).pvalue for pair in zip(x, y, strict=True)])


@pytest.mark.parametrize("name", ["500 columns, 25 shifted", "5 columns, scaled by 4"])
def test_a_second_canonical_pair_is_not_an_echo_of_the_first(name, dtype):
    p = np.array([jkm.kcca_test(x, y, 2).pvalue for x, y, _ in draws(canonical.SEEN[name], 40)])
    assert p[:, 0].max() < 0.05
    assert_few_rejections(p[:, 1])
    assert np.median(p[:, 1]) < 0.8


def test_a_second_canonical_pair_that_exists_is_found(dtype):
    model = canonical.hidden(canonical.shifted(5, 2, 3.0), 100, canonical.THIRDS)
    assert max(jkm.kcca_test(x, y, 2).pvalue[1] for x, y, _ in draws(model, 10)) < 0.01


GIVEN_Z = {
    "Boston, log crim": 30,
    "lognormal z, log": 20,
    "step": 50,
    "high step": 20,
    "sin 4z": 20,
    "sign of a product": 20,
    "norm": 20,
    "Cauchy z, linear": 20,
    "odd number of signs": 20,
    "variance inside a circle": 50,
    "ripples": 20,
}
# No regression follows these, so the null has to widen.
UNRESOLVED = "odd number of signs", "ripples"


@pytest.mark.parametrize("name", GIVEN_Z)
def test_kci_test_holds_its_level_given_a_hard_z(name, dtype, optimized):
    data = list(draws(conditional.SEEN[name], GIVEN_Z[name]))
    assert_few_rejections([jkm.kci_test(*each).pvalue for each in data])
    if name not in UNRESOLVED:
        # The noise of one draw is a common cause of the variables of the next.
        causes = [(x - y) / 2**0.5 for x, y, _ in data[1:6]]
        pairs = zip(data, causes, strict=False)
        assert np.median([jkm.kci_test(x + c, y + c, z).pvalue for (x, y, z), c in pairs]) < 0.05


def test_kci_test_widens_its_null_where_its_fit_blurs_many_steps(float32):
    p = [
        jkm.kci_test(*each).pvalue
        for each in draws(conditional.SEEN["checkerboard in 3 columns"], 30)
    ]
    assert_few_rejections(p, (0.05, 0.01))


@pytest.mark.parametrize("test", [jkm.hsic_test, jkm.kcca_test])
def test_a_vmap_over_columns_compiles_once(test, float32, caplog):
    table, y = np.random.default_rng(0).normal(size=(2, 50, 3))

    def screen():
        return jax.vmap(lambda column: test(column, y[:, 0]).pvalue, in_axes=1)(table)

    expected = screen()
    with jax.log_compiles():
        np.testing.assert_array_equal(screen(), expected)
    assert not [record for record in caplog.records if "ompil" in record.getMessage()]
