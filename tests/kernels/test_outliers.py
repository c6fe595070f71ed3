"""Outlying cells set no scale, and columns without any keep their standard deviations."""

import jax
import numpy as np
import pytest

import jkm
from tests import reference as ref
from tests.support import N, assert_close, assert_derivatives

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, N, 5))
Y, NEW_Y = (np.sin(2 * x[:, 0]) + 0.1 * RNG.normal(size=N) for x in (X, NEW))


def bandwidth(x, **options):
    return np.asarray(jkm.Gaussian(**options).resolve(x).bandwidth)


def spoiled(cells, value=-999.0, x=X):
    x = x.copy()
    x[cells] = value
    return x


SPOILED = {
    "one cell": spoiled((0, 0)),
    "a huge cell": spoiled((0, 0), 1e30),
    "a code in a tenth": spoiled((slice(N // 10), 0), 99.0),
    "two sizes and signs": spoiled((slice(3), 0), [-999, 999, 1e30]),
    "gross errors": spoiled((slice(15), 0), 1000 * X[:15, 0]),
    "every column": spoiled(RNG.random(X.shape) < 0.08),
}


@pytest.mark.parametrize("name", SPOILED)
def test_outliers_leave_the_default_bandwidth_nearly_unchanged(name, dtype):
    found = bandwidth(SPOILED[name])
    assert_close(found, ref.median_bandwidth(X), 0.1)
    assert_close(found, ref.median_bandwidth(SPOILED[name]), 1e-4)


def test_one_bandwidth_for_all_columns_passes_over_outliers(float32):
    for name in "a huge cell", "every column":
        expected = ref.median_bandwidth(X, per_column=False)
        assert_close(bandwidth(SPOILED[name], per_column=False), expected, 0.1)


def test_flags_counts_and_clusters_keep_their_deviations(dtype):
    rows, rare = np.arange(N), np.arange(N) % 25 == 0
    flag = np.where(rare, 1, np.where(rows % 5, 0.3, np.nextafter(dtype(0.3), 1)))
    columns = np.c_[
        rows == 7, flag, rare * (1 + rows % 4), rare * X[:, 0] ** 2, X[:, 1] + 1e3 * (rows < 70)
    ]
    softmax = np.exp(12 * np.eye(10)[rows % 10] + 3 * np.c_[X, NEW])
    for x in columns, softmax / softmax.sum(axis=1, keepdims=True):
        multiples = bandwidth(x) / x.std(axis=0)
        assert_close(multiples, np.full_like(multiples, multiples[0]), 1e-4)


def test_a_code_in_a_flag_or_a_heavy_tail_is_an_outlier(dtype):
    clean = np.c_[X[:, 0] > 1.5, np.floor(np.abs(X[:, 1])), X[:, 2:]]
    assert_close(bandwidth(spoiled((5, slice(2)), x=clean)), ref.median_bandwidth(clean), 0.05)
    heavy = np.c_[np.exp(3 * X[:, 0]), X[:, 1:]]
    assert_close(bandwidth(heavy), ref.median_bandwidth(heavy), 1e-4)
    assert bandwidth(heavy)[0] / heavy[:, 0].std() < bandwidth(heavy)[1] / 3


def test_units_origins_order_and_tracing_do_not_matter():
    x, units = SPOILED["two sizes and signs"], np.array([-1e-3, 1, 1e5, 2, 3])
    batch = np.stack([X, x, x[::-1] * units + 1e3])
    found = jax.jit(jax.vmap(lambda x: jkm.Gaussian().resolve(x).bandwidth))(batch)
    assert_close(found[0], bandwidth(X))
    assert_close(found[1], ref.median_bandwidth(x))
    assert_close(found[2] / np.abs(units), found[1], 1e-8)


def test_the_bandwidth_beside_an_outlier_is_differentiated_through():
    assert_derivatives(
        lambda x: jkm.Gaussian().resolve(x).bandwidth.sum(),
        lambda x: ref.median_bandwidth(x).sum(),
        [spoiled((0, 0), -99.0)[:30, :2]],
    )


def test_one_cell_does_not_erase_its_column(dtype):
    errors = [np.mean((jkm.ridge(x, Y).predict(NEW) - NEW_Y) ** 2) for x in (X, spoiled((0, 0)))]
    assert errors[1] < 1.1 * errors[0]
    assert_close(jkm.hsic(Y, spoiled((0, 0), 1e30)), jkm.hsic(Y, X), 0.05)


@pytest.mark.parametrize("method", [jkm.gkdr, jkm.kdr])
def test_dimension_reduction_passes_over_outliers(method, float32):
    for name in "a huge cell", "every column":
        assert abs(method(SPOILED[name], Y, 1).basis[0, 0]) > 0.98
