import jax
import numpy as np
import pytest

import jkm
from tests import reference as ref
from tests.support import assert_close, draw

X, A = draw(20)
Z, B = draw(15, seed=1)


def test_values_products_and_sums():
    f, g = (
        jkm.RKHSFunction(jkm.Gaussian(2.0), X, A),
        jkm.RKHSFunction(jkm.Gaussian(2.0), Z, B[:, 0]),
    )
    k = ref.gaussian(Z, X, 2.0)
    assert_close(f(Z), k @ A)
    assert_close(f.inner(g), B[:, 0] @ k @ A)
    assert_close(f[1].norm() ** 2, A[:, 1] @ ref.gaussian(X, X, 2.0) @ A[:, 1])
    assert_close((np.float64(2) * f[0] - g / 4)(Z), 2 * f(Z)[:, 0] - g(Z) / 4)


def test_functions_of_features_combine_with_expansions():
    f = jkm.ridge(X, A[:, 0], kernel=jkm.Linear(), reg=0.1).function
    g = jkm.RKHSFunction(jkm.Linear(), Z, B[:, 0])
    assert_close(f.inner(g), f(Z) @ B[:, 0])
    assert_close((f + g)(X), f(X) + X @ Z.T @ B[:, 0])


def test_unequal_kernels_do_not_combine():
    def inner(kernel):
        return jkm.RKHSFunction(kernel, X, A).inner(jkm.RKHSFunction(jkm.Gaussian(2.0), Z, B))

    for kernel in (jkm.Gaussian(3.0), jkm.Laplacian(2.0)):
        with pytest.raises(jkm.JKMError, match="different kernels"):
            inner(kernel)
    assert np.isnan(jax.jit(inner)(jkm.Gaussian(3.0))).all()
