import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jkm
from tests import reference as ref
from tests.support import assert_close, assert_derivatives, draw

RNG = np.random.default_rng(0)
RADIAL = {
    "gaussian": (jkm.Gaussian, ref.gaussian),
    "laplacian": (jkm.Laplacian, ref.laplacian),
} | {
    f"matern{nu}": (
        lambda s, nu=nu: jkm.Matern(s, nu),
        lambda x, y, s, nu=nu: ref.matern(x, y, s, nu),
    )
    for nu in (0.5, 1.5, 2.5, 3.5)
}


@pytest.mark.parametrize("name", RADIAL)
@pytest.mark.parametrize("d", [2, 11])
def test_radial_values_and_gradients_with_duplicate_rows(name, d):
    kernel, formula = RADIAL[name]
    x, sigma = RNG.normal(size=(6, d))[[0, 1, 2, 3, 4, 5, 5]], RNG.uniform(2, 4, d)
    assert_close(jkm.gram(kernel(sigma), x[:3], x), formula(x[:3], x, sigma), 1e-13)
    assert_derivatives(
        lambda x, s: jkm.gram(kernel(s), x).sum(),
        lambda x, s: formula(x, x, s).sum(),
        (x, sigma),
        forward=False,
    )


def test_matern_known_values():
    assert_close(jkm.Matern(1.0, 2.5)([0, 0], [1, 1]), 0.31728336, 1e-7)
    mixed = jax.grad(jax.grad(jkm.Matern(2.0, 2.5), 0), 1)(0.3, 0.3)
    assert_close(mixed, 5 / 12)


@pytest.mark.parametrize("d", [2, 20])
def test_far_clusters_do_not_cancel_in_float32(float32, d):
    x = np.array([0, 0, 1e4, 1e4])[:, None] + np.eye(1, d) * np.array([0, 1, 0, 1])[:, None]
    for sigma in (1.0, 0.7):
        assert_close(jkm.gram(jkm.Gaussian(sigma), x), ref.gaussian(x, x, sigma), 1e-6)


def test_algebra_and_restriction():
    x = np.column_stack([RNG.normal(size=(9, 2)), RNG.integers(2, size=9)])
    kernel = np.float64(2) * jkm.Gaussian(1.5).on([0, 1]) * jkm.Delta().on(2) + jkm.Linear().on(
        slice(1)
    )
    expected = 2 * ref.gaussian(x[:, :2], x[:, :2], 1.5) * ref.delta(x[:, 2], x[:, 2])
    assert_close(jkm.gram(kernel, x), expected + np.outer(x[:, 0], x[:, 0]))


def test_features_reproduce_the_kernel():
    x = jnp.asarray(RNG.normal(size=(9, 3)))
    kernel = jkm.Polynomial(3, 0.5) + 2.0 * jkm.Linear()
    expected = (x @ x.T + 0.5) ** 3 + 2 * x @ x.T
    assert_close(jkm.gram(kernel, x), expected)
    assert_close(kernel.features(x) @ kernel.features(x).T, expected)


@pytest.mark.parametrize("per_column", [True, False])
def test_default_bandwidth_is_the_median_between_distinct_rows(per_column):
    x = RNG.normal(size=(40, 12))[RNG.integers(40, size=60)] * np.arange(1, 13)
    resolved = jkm.Gaussian(per_column=per_column).resolve(x)
    assert_close(resolved.bandwidth, ref.median_bandwidth(x, per_column))


def test_default_bandwidth_of_many_rows_ignores_their_order():
    x = draw(2000)[0]
    bandwidth = jkm.Gaussian().resolve(x).bandwidth
    assert_close(jkm.Gaussian().resolve(x[x[:, 0].argsort()]).bandwidth, bandwidth)
    assert_close(bandwidth, ref.median_bandwidth(x), 0.05)


def test_constant_and_lopsided_columns():
    x = np.column_stack([np.arange(10) < 2, np.full(10, 0.1)])
    kernel = jkm.Gaussian().resolve(x)
    assert_close(jkm.gram(kernel, [[0, 0.1]], [[1, 99.0]]), [[np.exp(-0.5)]])


def test_a_users_kernel_is_differentiated_through_its_closure():
    x, y = draw(30)

    def loss(width):
        fit = jkm.ridge(
            x, y, kernel=lambda a, b: jnp.exp(-jnp.sum((a - b) ** 2) / 2 / width**2), reg=0.1
        )
        return fit.predict(x[:3]).sum()

    def formula(width):
        k = ref.gaussian(x, x, width)
        return ref.predict(k, k[:3], y, 0.1).sum()

    assert_derivatives(loss, formula, (3.0,))


def test_an_indefinite_users_kernel_is_refused():
    with pytest.raises(jkm.JKMError, match="positive semidefinite"):
        jkm.hsic(*draw(30), kernel=lambda a, b: jnp.sum((a - b) ** 2))


def test_precomputed_works_with_every_solver(form):
    x, y = draw(320)
    k, rows = ref.gaussian(x, x, [1.5, 7.0]), np.arange(320)
    fit = jkm.ridge(rows[20:], y[20:], kernel=jkm.Precomputed(k), reg=1e-3, **form)
    assert_close(fit.predict(rows[:20]), ref.predict(k[20:, 20:], k[:20, 20:], y[20:], 1e-3), 1e-5)
    with pytest.raises(jkm.JKMError, match="row indices"):
        fit.predict([320])


@pytest.mark.parametrize("n", [4, 2100])
def test_precomputed_must_be_semidefinite(n):
    axes = np.linalg.qr(RNG.normal(size=(n, 3)))[0]
    jkm.gram(jkm.Precomputed(axes * [1, 0.5, -1e-16] @ axes.T), [0, 1])
    with pytest.raises(jkm.JKMError, match="positive semidefinite"):
        jkm.gram(jkm.Precomputed(axes * [1, 0.5, -0.2] @ axes.T), [0, 1])


def test_a_table_with_labels_gets_a_product_kernel():
    table = pd.DataFrame({"a": [0.0, 1, 3, 4], "b": ["u", "v", "u", "w"]})
    numeric = ref.gaussian(table["a"], table["a"], ref.median_bandwidth(table["a"]))
    differ = 1 - ref.delta(table["b"], table["b"])
    assert_close(jkm.gram(jkm.Gaussian(), table), numeric * np.exp(-differ / 2))
    named = jkm.Gaussian().on("a") + jkm.Delta().on("b")
    assert_close(jkm.gram(named, table), numeric + 1 - differ)
    assert_close(jkm.gram(jkm.Gaussian().resolve(table), table), numeric * np.exp(-differ / 2))


def test_large_labels_stay_distinct_in_float32(float32):
    for labels in (2**24 + np.arange(3), 2**40 * np.arange(3)):
        assert_close(jkm.gram(jkm.Delta(), labels), np.eye(3))
    assert_close(jkm.gram(jkm.Delta(), jnp.arange(3) + 2**24), np.eye(3))
