import itertools

import jax
import numpy as np
import pytest

from jkm.base import resources
from jkm.methods import testing
from jkm.operators import dense, planner

_THOROUGH_TESTS = itertools.count(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave part of forms × dtypes × transformations to the thorough run.

    The iterative form has the streamed one's solver and the dense one's products, and ridge takes
    every form through every transformation.
    """
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        form, narrow = given.get("form"), given.get("dtype") == np.float32
        again = narrow or any(
            word in item.name for word in ("vmap", "derivative", "three", "beyond")
        )
        if item.path.stem in ("test_ridge", "test_planner"):
            repeats = form == "iterative" and narrow
        else:
            repeats = form == "iterative" or (form == "streamed" and again)
        if repeats:
            item.add_marker(pytest.mark.thorough)


@pytest.fixture(autouse=True)
def _bounded_programs(request):
    """The programs of one thorough module can take more memory maps than Linux allows a process."""
    if request.node.get_closest_marker("thorough") and next(_THOROUGH_TESTS) % 40 == 0:
        jax.clear_caches()


@pytest.fixture(autouse=True)
def _float64():
    """Tests run with float64 enabled unless they ask for `dtype` or `float32`."""
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=[np.float64, np.float32], ids=["f64", "f32"])
def dtype(request, _float64):
    with jax.enable_x64(request.param == np.float64):
        yield request.param


@pytest.fixture
def optimized():
    """Compile as users do, with XLA's optimisations."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def float32(_float64):
    with jax.enable_x64(False):
        yield


@pytest.fixture(params=["dense", "iterative", "streamed", "lowrank"])
def form(request, monkeypatch):
    """Force one form of the Gram operator on a few hundred rows. Gives the keywords to pass."""
    testing._in_turn.clear_cache()  # A traced test keeps its plan, which is about to be changed.
    if request.param == "lowrank":
        return {"max_rank": 224}
    if request.param == "dense":
        monkeypatch.setattr(planner, "SMALL_ROWS", 10**6)
        return {}
    for name in ("SMALL_ROWS", "ROWS_PER_ITERATION"):
        monkeypatch.setattr(planner, name, 0)
    # No growth, a sketch too narrow to be exact, and no factorisation to fall back on early.
    monkeypatch.setattr(planner, "is_hidden", lambda tree: True)
    monkeypatch.setattr(planner, "_sketch_width", lambda sample: 40)
    monkeypatch.setattr(dense, "ROWS_PER_ITERATION", 1)
    stored = 1 if request.param == "streamed" else resources.platform().stored_bytes
    sizes = resources.platform()._replace(direct_rows=0, stored_bytes=stored)
    for name in ("CPU", "ACCELERATOR"):
        monkeypatch.setattr(resources, name, sizes)
    return {}
