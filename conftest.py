import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jkm

# The suite's time is compilation, and its arrays are small.
jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(autouse=True)
def _names_for_doctests(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, np=np, jkm=jkm)
    with np.printoptions(precision=4, suppress=True):
        yield


@pytest.fixture(autouse=True, scope="module")
def _bounded_memory():
    yield
    jax.clear_caches()
