import jax
import numpy as np
import pytest

import jkm
from jkm.kernels.samples import read_variables
from jkm.operators import dense
from jkm.operators.costs import Work
from jkm.operators.planner import plan
from tests import reference as ref
from tests.support import N, assert_close, draw


def test_the_form_fixture_gives_the_form_that_it_names(form, request):
    (variable,) = read_variables({"x": draw()[0]}, None)
    gram = plan(variable, np.array(1e-3), Work(solves=1), **form)
    found = type(gram).__name__, type(gram.smoother(np.array(1e-3))).__name__
    expected = {
        "dense": ("Dense", "CholeskySmoother"),
        "iterative": ("Dense", "IterativeSmoother"),
        "streamed": ("Streamed", "IterativeSmoother"),
        "lowrank": ("LowRank", "LowRankSmoother"),
    }
    assert found == expected[request.node.callspec.params["form"]]


def test_the_factor_is_within_tol_and_its_rank_serves_as_max_rank():
    x, y = draw(1200)
    (variable,) = read_variables({"x": x}, None)
    gram = plan(variable, np.array(1e-3), Work(solves=1), tol=1e-4)
    k = ref.gaussian(x, x, gram.sample.kernel.bandwidth)
    assert np.linalg.norm(k - gram.factor @ gram.factor.T, 2) <= 1e-4 * 1200 * 1e-3
    fit = jkm.ridge(x, y, reg=1e-3)
    traced = jax.jit(lambda x: jkm.ridge(x, y, reg=1e-3, max_rank=int(fit.rank)))(x)
    assert_close(jkm.check(traced).predict(x), fit.predict(x), 1e-8)


def test_max_rank_keeps_a_traced_gradient_linear_in_n():
    x = jax.ShapeDtypeStruct((200_000, 1), np.float64)
    loss = jax.grad(lambda x: jkm.ridge(x, x, reg=1e-3, max_rank=32).intercept[0])
    assert jax.jit(loss).lower(x).compile().memory_analysis().temp_size_in_bytes < 2**30


@pytest.mark.parametrize("form", ["iterative"], indirect=True)
def test_a_stalled_iteration_falls_back_on_cholesky(form, monkeypatch):
    monkeypatch.setattr(dense, "ROWS_PER_ITERATION", N // 2)
    x, y = (a[1:] for a in draw())
    k = ref.gaussian(x, x, 1.0)
    fit = jkm.ridge(x, y, kernel=jkm.Gaussian(1.0), reg=1e-8)
    assert_close(fit.predict(x), ref.predict(k, k, y, 1e-8), 1e-6)


def test_new_settings_of_one_shape_do_not_compile_again():
    x, y = draw(50)
    compilations = []

    def listen(event, duration, **_):
        compilations.extend([event] * event.endswith("backend_compile_duration"))

    jkm.ridge(x, y, kernel=jkm.Gaussian(1.0), reg=1e-3).predict(x)
    jax.monitoring.register_event_duration_secs_listener(listen)
    for value in (2, 0.5, np.float32(3)):
        jkm.ridge(x, y, kernel=jkm.Gaussian(value), reg=value / 100).predict(x)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not compilations


def test_the_width_of_the_factor_does_not_change_values_or_gradients(optimized):
    """XLA has miscompiled sums over chains of products at these shapes, so it optimises here."""
    x, y = draw()

    def measures(scale, reg, room):
        options = {"kernel": jkm.Gaussian(8.0, scale), "max_rank": room}
        return jax.numpy.stack(
            [
                jkm.hsic(x, y, **options),
                jkm.hsic(x, y, normalized=True, reg=reg, **options),
                jkm.conditional_trace(x, y, reg=reg, **options),
                jkm.kcca(x, y, reg=reg, **options).regularized_correlations[0],
                jkm.ridge(x, y, reg=reg, **options).variance(x[:128]).sum(),
            ]
        )

    def with_gradients(room):
        values, pull_back = jax.vjp(lambda *args: measures(*args, room), 1.0, 1e-3)
        return [*values, *pull_back(1 / values)]

    wide, narrow = (jax.jit(with_gradients, static_argnums=0)(room) for room in (128, 100))
    np.testing.assert_allclose(wide, narrow, rtol=1e-6)


def test_grad_without_jit_still_plans_from_the_values():
    x, y = (a[:, 0] for a in draw(600))

    def loss(sigma, reg):
        fit = jkm.ridge(x, y, kernel=jkm.Gaussian(sigma), reg=reg)
        return fit.intercept, fit.rank

    def intercept(sigma):
        return ref.ridge(ref.gaussian(x, x, sigma), y, 1e-3)[1]

    slope, rank = jax.grad(loss, has_aux=True)(1.0, 1e-3)
    assert rank < 32
    assert_close(slope, (intercept(1.0001) - intercept(0.9999)) / 2e-4, 1e-4)
    assert_close(jax.jvp(loss, (1.0, 1e-3), (1.0, 0.0))[1][0], slope, 1e-6)
    assert np.isnan(jax.grad(loss, (0, 1), has_aux=True)(1.0, -1.0)[0]).all()


def test_landmarks_are_drawn_from_all_rows_and_follow_the_key():
    x = draw()[0]
    x = x[np.argsort(x[:, 0])]
    fits = [jkm.kpca(x, 1, rank=20, key=key) for key in (None, jax.random.key(1))]
    assert all(fit.discarded < 0.01 and fit.function.points[:, 0].max() > 1 for fit in fits)
    assert not np.array_equal(*(fit.function.points for fit in fits))
