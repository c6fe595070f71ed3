"""First and second derivatives in every argument at once, against differences of the call."""

import jax
import numpy as np
import pytest

import jkm
from tests.catalog import sample
from tests.support import N, assert_close

(X, Y), (NEW, _) = sample(N), sample(20, 1)
START = {
    "x": X,
    "y": Y,
    "new": NEW,
    "w": 1 + np.abs(Y),
    "reg": np.array(1e-2),
    "sigma": np.array([1.5, 7.0]),
}
STEP = 1e-4


def _ridge(x, y, w, reg, sigma, **options):
    return jkm.ridge(x, y, kernel=jkm.Gaussian(sigma), reg=reg, weights=w, **options)


def _path(factors):
    def errors(x, y, new, w, reg, sigma, **options):
        regs, kernel = reg * np.array(factors), jkm.Gaussian(sigma)
        path = jkm.ridge_path(x, y, regs, kernel=kernel, weights=w, **options)
        return path.loo_mse + path.gcv

    return errors


def _paired(function):
    def value(x, y, new, w, reg, sigma, **options):
        return function(x, y, reg=reg, kernel=(jkm.Gaussian(sigma), jkm.Gaussian()), **options)

    return value


CALLS = {
    "predict": lambda new, **given: _ridge(**given).predict(new),
    "variance": lambda new, **given: _ridge(**given).variance(new),
    "short path": _path([1.0]),
    "long path": _path([1.0, 2.0, 50.0]),
    "conditional_trace": _paired(jkm.conditional_trace),
    "normalized hsic": _paired(lambda *data, **given: jkm.hsic(*data, normalized=True, **given)),
    "conditional norm": _paired(lambda *a, **k: jkm.conditional_covariance(*a, **k).hs_norm()),
}
WITHOUT_FORMS = {
    "landmarks": lambda new, **given: _ridge(**given, landmarks=new).predict(given["x"]),
    "spline": lambda x, y, new, w, reg, sigma: jkm.spline(
        np.arange(N) / 30 + x[:, 0] / 1000, y, reg=reg, weights=w
    ).predict(5 + new[:, 0]),
    "default bandwidth": lambda x, y, new, **_: jkm.mmd(x, new) + jkm.hsic(x, y, unbiased=True),
}


def assert_two_derivatives(call, step=STEP, **options):
    """Move each argument along a direction of its own, so that no error can hide in a sum."""
    rng = np.random.default_rng(0)
    moves = {name: rng.normal(size=a.shape) * np.abs(a).mean() / 4 for name, a in START.items()}

    def total(t):
        moved = {name: a + t[i] * moves[name] for i, (name, a) in enumerate(START.items())}
        return jax.numpy.square(call(**moved, **options)).sum()

    def with_gradient(t):
        return jax.numpy.hstack(jax.value_and_grad(total)(t))

    both = jax.jit(lambda t, direction: jax.jvp(with_gradient, (t,), (direction,)))
    for i, direction in enumerate(np.eye(len(START))):
        (down, _), (at, slopes), (up, _) = (
            both(k * step * direction, direction) for k in (-1, 0, 1)
        )
        expected = (up - down) / (2 * step)
        np.testing.assert_allclose(
            [at[1 + i], slopes[0]], expected[0], rtol=1e-4, atol=1e-7 * at[0]
        )
        np.testing.assert_allclose(slopes[1:], expected[1:], rtol=1e-3, atol=1e-6 * at[0])


@pytest.mark.thorough
@pytest.mark.parametrize("form", ["dense", "streamed", "lowrank"], indirect=True)
@pytest.mark.parametrize("name", CALLS)
def test_on_each_form(name, form):
    assert_two_derivatives(CALLS[name], tol=1e-10, **form)


@pytest.mark.parametrize("name", ["hsic", "kpca"])
def test_a_loop_does_not_make_a_second_derivative_wrong(name):
    def cell(sigma):
        if name == "kpca":
            return jkm.kpca(X[:20], 1, kernel=jkm.Gaussian(sigma)).eigenvalues
        return jkm.hsic(X[:20], Y[:20], kernel=jkm.Gaussian(sigma))

    def total(scale):
        return jax.lax.map(cell, scale * np.array([1.0, 2.0])).sum()

    if name == "kpca":
        with pytest.raises(TypeError, match="eigenpairs twice"):
            jax.eval_shape(jax.hessian(total), 1.0)
        return
    down, at, up = (total(1 + k * 1e-3) for k in (-1, 0, 1))
    assert_close(jax.jit(jax.hessian(total))(1.0), (down - 2 * at + up) / 1e-6, 1e-4)


BATCHED = {
    "hsic": lambda x: jkm.hsic(x, Y[:20]),
    "mmd of many columns": lambda x: jkm.mmd(*jax.numpy.split(jax.numpy.tile(x, 6), 2)),
    "conditional_trace": lambda x: jkm.conditional_trace(x, Y[:20], kernel=jkm.Gaussian(2.0)),
    "ridge": lambda x: jkm.ridge(x, Y[:20], kernel=jkm.Linear(), reg=0.1).predict(NEW).sum(),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "hsic" else pytest.mark.thorough) for n in BATCHED]
)
def test_the_hessian_of_a_sum_over_a_batch(name):
    batch = X[:40].reshape(2, 20, 2)

    def total(t):
        return jax.vmap(BATCHED[name])(batch + t * batch[..., ::-1] / 5).sum()

    both = jax.jit(lambda t: (jax.hessian(total)(t), total(t)))
    move = np.array([1e-4, 2e-4])
    (_, down), (hessian, at), (_, up) = (both(k * move) for k in (-1, 0, 1))
    assert_close(move @ hessian @ move, down - 2 * at + up, 1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "step"), [("landmarks", STEP), ("spline", STEP), ("default bandwidth", 1e-7)]
)
def test_without_forms(name, step):
    assert_two_derivatives(WITHOUT_FORMS[name], step)
