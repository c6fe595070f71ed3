"""Many fits, wide tables, long queries and batches."""

import jax
import numpy as np
import pytest

import jkm
from jkm.nulls import resampling
from tests import reference as ref
from tests.catalog import CASES, ROWS, sample
from tests.checks import cases
from tests.support import accuracy, assert_close

X, Y = sample(ROWS)


def temporary_bytes(function, *shapes):
    """Compile a call without running it, and return the memory that it would need."""
    arguments = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


@cases(["ridge"], among=[CASES[name] for name in ("ridge", "kcca", "conditional_trace", "gkdr")])
def test_five_hundred_fits_compile_once_and_keep_no_memory(case):
    compilations = []

    def listen(event, duration, **_):
        compilations.extend([event] * event.endswith("backend_compile_duration"))

    def fit(value):
        case({"x": X, "y": Y}, kernel=jkm.Gaussian(value), reg=value / 100)

    fit(1.0)
    arrays = len(jax.live_arrays())
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for value in np.linspace(1, 3, 500):
            fit(value)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compilations
    assert len(jax.live_arrays()) <= arrays + 10


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("loss", "d"),
    [
        (lambda x, y: jkm.hsic(x, y), 100_000),
        (lambda x, y: jkm.hsic(x, y, kernel=jkm.Laplacian()), 100_000),
        (lambda x, y: jkm.ridge(x, y, reg=1e-3).predict(x).var(), 100_000),
        (lambda x, y: jkm.kpca(x, 2).eigenvalues.sum(), 100_000),
        (lambda x, y: jkm.gkdr(x, y, 1).eigenvalues.sum(), 500),
    ],
    ids=["hsic", "laplacian", "ridge", "kpca", "gkdr"],
)
def test_a_wide_table_has_a_gradient_without_an_array_of_all_differences(loss, d, float32):
    n = 300
    entries = n * n + n * d + d * d * (d < 1000)
    assert temporary_bytes(jax.grad(loss), (n, d), (n,)) < 4 * 30 * entries


@cases(["ridge"], where=lambda case: case.predicts)
def test_a_million_rows_are_predicted_in_tiles(case):
    data = case.arrange(X, Y)
    predict, shape = getattr(case(data), case.predicts), (10**6, *data["x"].shape[1:])
    # A spline has no kernel values to tile, and holds a few numbers for each row.
    assert temporary_bytes(predict, shape) < 8 * 10**6 * ROWS / 2


@pytest.mark.thorough
def test_one_key_gives_one_answer_in_any_batches(monkeypatch):
    def pvalue():
        return jkm.hsic_test(X[:, 1], Y, permutations=99, key=jax.random.key(3)).pvalue

    together = pvalue()
    monkeypatch.setattr(resampling, "BATCH_ENTRIES", 7 * ROWS**2)
    jax.clear_caches()
    assert 0.01 < together < 1
    assert pvalue() == together


@pytest.mark.thorough
def test_three_variables_each_have_their_own_kernel(dtype):
    x, y, z = X[:, 0], Y, X[:, 1:]
    kernels = jkm.Gaussian(0.7), jkm.Laplacian(0.2, scale=3.0), jkm.Matern(4.0, 1.5, scale=0.5)
    kx, ky, kz = ref.gaussian(x, x, 0.7), ref.laplacian(y, y, 0.6), ref.matern(z, z, 2.0, 1.5)
    statistic = jkm.hsic_test(x, y, z, kernel=kernels).statistic
    assert_close(statistic, ref.hsic(kx, ky) + ref.hsic(kx * ky, kz), accuracy(dtype))
    regs = 1e-3, 1e-2, 1e-1
    found = jkm.kcca(x, y, z, kernel=kernels, reg=regs).regularized_correlations
    assert_close(found, ref.kcca([kx, ky, kz], [kx, ky, kz], regs, 1)[0], accuracy(dtype))


@pytest.mark.thorough
@pytest.mark.parametrize("test", [jkm.hsic_test, jkm.kcca_test])
def test_independent_wide_views_have_uniform_pvalues(test, dtype):
    draws = np.random.default_rng(0).normal(size=(12, 2, 100, 2000))
    pvalues = np.array([test(x, y).pvalue for x, y in draws])
    assert pvalues.min() > 0.002
    assert 0.25 < pvalues.mean() < 0.75
