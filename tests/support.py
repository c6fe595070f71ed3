"""Data and comparisons that the tests share."""

import jax
import numpy as np

# Just above the sizes at which the engine switches to its iterative solvers.
N = 300


def draw(n=N, seed=0):
    """Two dependent variables of two columns each, in unequal units."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    y = np.stack([np.sin(2 * x[:, 0]), x[:, 0] * x[:, 1]], axis=1) + 0.3 * rng.normal(size=(n, 2))
    return x * [1.0, 5.0] + [0.0, 3.0], np.tanh(y)


def accuracy(dtype):
    """Ten times the library's `tol`, since a backward error grows a little on its way out."""
    return 1e-5 if dtype == np.float64 else 1e-2


def assert_close(actual, expected, tol=1e-9):
    """Compare shapes exactly, and values relative to the largest expected one."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tol * np.abs(expected).max())


def assert_few_rejections(pvalues, levels=(0.05, 0.001)):
    """Fail if the rejections at any of the levels are three standard errors above it."""
    assert np.isfinite(pvalues).all()
    for level in levels:
        expected = level * len(pvalues)
        assert np.sum(np.asarray(pvalues) <= level) <= expected + 3 * np.sqrt(expected) + 0.5


def aligned(actual, expected):
    """Flip the columns of `expected` to the signs of `actual`."""
    return expected * np.sign((np.asarray(actual) * expected).sum(axis=0))


def assert_derivatives(function, reference, args, tol=1e-4, forward=True):
    """Check the derivative in each argument against central differences of the NumPy formula."""
    rng = np.random.default_rng(1)
    args = [np.asarray(a, float) for a in args]
    steps = [rng.normal(size=a.shape) * np.abs(a).mean() for a in args]
    gradients = jax.jit(jax.grad(function, range(len(args))))(*args)
    slopes = []
    for i, step in enumerate(steps):
        up, down = ([*args[:i], args[i] + h * step, *args[i + 1 :]] for h in (1e-5, -1e-5))
        slopes.append((reference(*up) - reference(*down)) / 2e-5)
        assert_close((np.asarray(gradients[i]) * step).sum(), slopes[-1], tol)
    if forward:
        _, tangent = jax.jit(lambda a, s: jax.jvp(function, a, s))(args, steps)
        assert abs(tangent - sum(slopes)) <= tol * np.abs(slopes).sum()
