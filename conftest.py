import gc
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jkm

# The suite's time is compilation, and its arrays are small.
jax.config.update("jax_disable_most_optimizations", True)
# The first worker would otherwise take most of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Tracing makes many objects and few cycles, so frequent collections only cost time.
gc.set_threshold(200_000)


@pytest.fixture(autouse=True, scope="session")
def _shared_programs(tmp_path_factory, worker_id):
    """Let the modules and the workers of one run share what any of them has compiled."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "programs"
    jax.config.update(
        "jax_compilation_cache_dir", jax.config.jax_compilation_cache_dir or str(folder)
    )
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True)
def _names_for_doctests(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, np=np, jkm=jkm)
    with np.printoptions(precision=4, suppress=True):
        yield


@pytest.fixture(autouse=True, scope="module")
def _bounded_memory():
    yield
    jax.clear_caches()
