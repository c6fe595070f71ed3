"""Many fits, wide tables, long queries and batches."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import jkm
from jkm.base.arguments import exponential_draws
from jkm.kernels.samples import read_variables
from jkm.methods.residuals import residualize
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


@pytest.mark.thorough
def test_kci_test_is_its_formula_with_a_kernel_for_each_variable(dtype):
    data = {"x": X[:, 0], "y": Y, "z": X[:, 1]}
    kernels = jkm.Gaussian(0.7), jkm.Laplacian(0.2, scale=3.0), jkm.Matern(4.0, 1.5, scale=0.5)
    result = jkm.kci_test(**data, kernel=kernels)
    assert [type(kernel) for kernel in result.kernel] == list(map(type, kernels))

    # With no more rows than landmarks, the statistic of the regressions' residuals is exact.
    draws = exponential_draws(None, ROWS)
    samples = [variable.sample for variable in read_variables(data, kernels)]
    x, y = jax.device_get(residualize(samples, draws, levels=((),) * 3))
    z, means = data["z"][np.argsort(draws)], np.c_[x.mean, y.mean]
    weights = 1.3 * ref.matern(z, z, 2.0, 1.5) + ref.gaussian(means, means, 1.0) + 0.45
    h = (x.features @ x.features.T) * (y.features @ y.features.T) * weights
    assert_close(result.statistic, h[~np.eye(ROWS, dtype=bool)].mean(), accuracy(dtype))
    for i, kernel in enumerate(kernels):
        wider = (*kernels[:i], kernel.replace(scale=9.0), *kernels[i + 1 :])
        assert abs(jkm.kci_test(**data, kernel=wider).statistic / result.statistic - 1) > 0.05


@pytest.mark.thorough
@pytest.mark.parametrize("form", ["features", "landmarks"])
@pytest.mark.parametrize("regs", [[1e-12], [1e-12, 1e-6, 1e-2]], ids=["short", "long"])
def test_leave_one_out_on_a_factor_is_twelve_refits(form, regs):
    x, y, w, z = X[:12] / 4, Y[:12], 1 + np.abs(Y[12:24]), X[20:25] / 4
    if form == "features":
        options, k = {"kernel": jkm.Polynomial(2, 1.0)}, (x @ x.T + 1) ** 2
    else:
        options, cross = {"kernel": jkm.Gaussian(1.0), "landmarks": z}, ref.gaussian(x, z, 1.0)
        k = ref.nystrom(cross, ref.gaussian(z, z, 1.0), cross)
    # The refits square the condition number, so they stand in for a tiny `reg` at a small one.
    expected = [ref.loo_by_refits(k, y, max(reg, 1e-10), w, True) for reg in regs]
    found = jkm.ridge_path(x, y, regs, weights=w, **options).loo_mse
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")
def test_what_is_too_large_is_refused_within_caps_on_memory_and_processor_time():
    subprocess.run([sys.executable, "-m", "tests.refusals"], check=True)
