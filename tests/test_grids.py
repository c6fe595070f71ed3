"""sweep and tune."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jkm
from tests import reference as ref
from tests.support import assert_close, draw

X, Y = draw(60)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_sweep_has_one_axis_a_grid_in_the_given_order(batch_size):
    def fit(width, reg):
        return jkm.ridge(X, Y[:, 0], kernel=jkm.Gaussian(width), reg=reg)

    fits = jkm.sweep(fit, {"width": [1.0, 2.0, 4.0], "reg": [1e-3, -1]}, batch_size=batch_size)
    assert fits.status.tolist() == [[0, jkm.Status.BAD_REG]] * 3
    expected = [ref.ridge(ref.gaussian(X, X, w), Y[:, 0], 1e-3)[1] for w in (1, 2, 4)]
    assert_close(fits.intercept[:, 0], expected, 1e-8)


def test_sweep_works_under_jit_and_grad_and_on_a_mesh():
    def total(c, **options):
        return jkm.sweep(lambda a, b: c * a * b.sum(), {"a": [1, 2, 3], "b": np.eye(2)}, **options)

    assert_close(jax.jit(jax.grad(lambda c: total(c, batch_size=4).sum()))(1.0), 12.0)
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("cells",))
    assert_close(total(2.0, mesh=mesh), [[2, 2], [4, 4], [6, 6]])


def test_tune_finds_the_relevant_column():
    x = np.random.default_rng(0).normal(size=(80, 2))
    y = np.sin(2 * x[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=80)
    start = jkm.Gaussian().resolve(x)
    tuned = jkm.tune(lambda k: jkm.ridge_path(x, y, [1e-4], kernel=k).loo_mse[0], start, steps=30)
    assert tuned.params.bandwidth[1] > 5 * tuned.params.bandwidth[0]
    sigma = tuned.params.bandwidth * tuned.params.scale
    assert_close(tuned.loss, ref.loo_and_gcv(ref.gaussian(x, x, sigma), y, 1e-4)[0], 1e-6)
    assert tuned.loss < 0.7 * tuned.history[0]


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.1)], ids=["lbfgs", "adam"])
def test_tune_works_under_vmap(optimizer, dtype):
    def best(c):
        return jkm.tune(lambda p: p["a"] + c / p["a"], {"a": 1}, optimizer=optimizer, steps=300)

    tuned = jax.vmap(best)(jnp.array([4.0, np.nan, 0.25]))
    assert tuned.status.tolist() == [0, jkm.Status.BAD_LOSS, 0]
    assert_close(tuned.params["a"][::2], [2, 0.5], 1e-2)


def test_tune_cannot_be_differentiated():
    with pytest.raises(TypeError, match="cannot differentiate the search"):
        jax.jvp(lambda c: jkm.tune(lambda p: p + c / p, 1.0).params, (4.0,), (1.0,))


def test_tune_takes_a_loss_of_another_dtype_than_its_parameters():
    tuned = jkm.tune(lambda p: (p + 4 / p).astype(np.float32), np.float64(1))
    assert_close(tuned.params, 2.0, 1e-2)


def test_a_test_takes_a_kernel_that_closes_over_a_swept_value():
    def pvalue(width):
        def kernel(a, b):
            return jnp.exp(-jnp.square(a - b).sum() / (2 * width**2))

        return jkm.hsic_test(X, Y, kernel=kernel).statistic

    expected = [ref.hsic(ref.gaussian(X, X, w), ref.gaussian(Y, Y, w)) for w in (1, 2)]
    assert_close(jkm.sweep(pvalue, {"width": [1.0, 2.0]}), expected)
