import jax.numpy as jnp
import pytest

import jkm
from tests.support import assert_close


def test_a_very_poor_start_does_not_end_the_search_early(dtype):
    fit = jkm.tune(lambda p: (p - 3.0) ** 2, 1e6)
    assert fit.converged
    assert_close(fit.params, 3.0, 1e-3)


def test_a_gradient_that_is_nan_is_a_failure():
    with pytest.raises(jkm.JKMError, match="gradient"):
        jkm.tune(lambda p: p + jnp.sqrt(p - p), 1.0)


def test_only_default_steps_that_run_out_far_from_the_optimum_fail():
    def loss(p):
        a, b = jnp.log(p)
        return 1 - a + 1e4 * (b - jnp.sin(a)) ** 2

    assert not jkm.tune(loss, jnp.ones(2), steps=100).converged
    with pytest.raises(jkm.JKMError, match="default steps"):
        jkm.tune(loss, jnp.ones(2))
