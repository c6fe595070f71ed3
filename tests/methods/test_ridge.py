import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import jkm
from jkm.methods import selection
from tests import reference as ref
from tests.support import N, accuracy, assert_close, assert_derivatives, draw

X, Y = draw()
NEW = draw(40, seed=1)[0] * 1.3
SIGMA = np.array([1.5, 7.0])
K, K_NEW = ref.gaussian(X, X, SIGMA), ref.gaussian(NEW, X, SIGMA)
WEIGHTS = np.random.default_rng(2).uniform(size=N) * (np.arange(N) % 7 > 0)
KERNEL = jkm.Gaussian(SIGMA)


def test_weighted_fit_and_variance_match_the_formula(form, dtype):
    fit = jkm.ridge(X, Y, kernel=KERNEL, reg=1e-3, weights=WEIGHTS, **form)
    assert fit.predict(NEW).dtype == dtype
    assert_close(fit.predict(NEW), ref.predict(K, K_NEW, Y, 1e-3, weights=WEIGHTS), accuracy(dtype))
    s = np.sqrt(WEIGHTS / WEIGHTS.mean())
    variance = ref.variance(s[:, None] * K * s, K_NEW * s, 1, 1e-3)
    assert_close(fit.variance(NEW, amplitude=1), variance, accuracy(dtype))


def test_derivatives_match_finite_differences(form):
    def loss(x, y, sigma, reg, w):
        fit = jkm.ridge(x, y, kernel=jkm.Gaussian(sigma), reg=reg, weights=w, **form)
        return jnp.sin(fit.predict(NEW)).sum()

    def expected(x, y, sigma, reg, w):
        k, k_new = ref.gaussian(x, x, sigma), ref.gaussian(NEW, x, sigma)
        return np.sin(ref.predict(k, k_new, y, reg, weights=w)).sum()

    assert_derivatives(loss, expected, (X, Y[:, 0], SIGMA, 1e-3, WEIGHTS + 0.5))


def test_a_bad_cell_is_nan_and_its_neighbours_are_right(form):
    def fit(scale, reg):
        return jkm.ridge(X, Y[:, 0], kernel=jkm.Gaussian(SIGMA, scale), reg=reg, **form)

    fits = jax.jit(jax.vmap(fit))(np.array([1, -1, 1, 1, 2.0]), np.array([1e-3, 1, -1, 1e-30, 0.1]))
    status = jkm.Status
    assert fits.status.tolist() == [0, status.BAD_KERNEL, status.BAD_REG, status.UNRESOLVED, 0]
    predictions = jax.vmap(lambda fit: fit.predict(NEW))(fits)
    assert np.isnan(predictions[1:4]).all()
    assert_close(predictions[0], ref.predict(K, K_NEW, Y[:, 0], 1e-3), 1e-5)
    assert_close(predictions[4], ref.predict(K**0.25, K_NEW**0.25, Y[:, 0], 0.1), 1e-5)
    with pytest.raises(jkm.JKMError, match=r"3 of 5 cells failed, first \(1,\): `kernel`"):
        jkm.check(fits)


@pytest.mark.parametrize(("n", "d"), [(200, 3), (1200, 2), (1800, 12)])
def test_the_planned_fit_matches_scikit_learn(n, d):
    rng = np.random.default_rng(n)
    x, new, y = rng.normal(size=(n, d)), 1.5 * rng.normal(size=(300, d)), rng.normal(size=n)
    fit = jkm.ridge(x, y, kernel=jkm.Gaussian(d**0.5), reg=1e-3, intercept=False)
    peer = KernelRidge(n * 1e-3, kernel="rbf", gamma=0.5 / d).fit(x, y)
    assert_close(fit.predict(new), peer.predict(new), 1e-5)
    assert_close(fit.predict(new[7:8]), fit.predict(new)[7:8], 1e-8)
    assert (fit.rank < n / 4) == (d == 2)


def test_second_derivatives_are_right():
    def loss(scale, **form):
        fit = jkm.ridge(X, Y[:, 0], kernel=jkm.Gaussian(SIGMA, scale), reg=1e-2, **form)
        return fit.predict(NEW).sum()

    def expected(scale):
        return ref.predict(K**scale**-2, K_NEW**scale**-2, Y[:, 0], 1e-2).sum()

    curvature = (expected(1.001) - 2 * expected(1.0) + expected(0.999)) / 1e-6
    for form in ({}, {"max_rank": 224}):
        assert_close(jax.jit(jax.hessian(lambda s, f=form: loss(s, **f)))(1.0), curvature, 1e-3)


def test_a_failed_fit_has_a_nan_gradient():
    def loss(x, y, scale):
        kernel = jkm.Gaussian(SIGMA, scale)
        return jkm.ridge(x, y, kernel=kernel, reg=1e-3, max_rank=4).predict(NEW).sum()

    assert all(np.isnan(g).all() for g in jax.jit(jax.grad(loss, (0, 1, 2)))(X, Y[:, 0], 1.0))


def test_zero_reg_interpolates_and_is_least_squares():
    x = np.array([0.0, 1, 2, 2, 3, 4])
    fit = jkm.ridge(x, [1.0, 0, 2, 4, 1, 5], kernel=jkm.Gaussian(1.0), reg=0)
    assert_close(fit.predict(x), [1, 0, 3, 3, 1, 5])
    raw = np.column_stack([X * [1e4, 1e-3] + [1e6, 0], X[:, 0] * 1e4])
    design = np.column_stack([X, np.ones(N)])
    fitted = design @ np.linalg.lstsq(design, Y)[0]
    assert_close(jkm.ridge(raw, Y, kernel=jkm.Linear(), reg=0).predict(raw), fitted, 1e-7)


def test_a_traced_zero_fails_only_if_the_system_is_singular():
    fit = jax.jit(lambda x, reg: jkm.ridge(x, np.arange(4.0), kernel=jkm.Gaussian(1.0), reg=reg))
    assert_close(fit(np.arange(4.0), 0.0).predict(np.arange(4.0)), np.arange(4.0))
    assert fit(np.array([0.0, 1, 1, 2]), 0.0).status == jkm.Status.UNRESOLVED


def test_duplicate_rows_with_a_tiny_reg_are_right_or_refused(dtype):
    x, y = np.array([0.0, 1, 1, 2]), np.array([0.0, 1, 3, 0])
    if dtype == np.float32:
        with pytest.raises(jkm.JKMError, match="`reg` is too small"):
            jkm.ridge(x, y, kernel=jkm.Gaussian(1.0), reg=1e-10)
    else:
        fit = jkm.ridge(x, y, kernel=jkm.Gaussian(1.0), reg=1e-10)
        assert_close(fit.predict(x), [0, 2, 2, 0], 1e-5)


def test_each_target_can_have_its_own_reg():
    fit = jkm.ridge(X, Y, kernel=KERNEL, reg=[1e-4, 1e-1])
    expected = [ref.predict(K, K_NEW, y, reg) for y, reg in zip(Y.T, (1e-4, 1e-1), strict=True)]
    assert_close(fit.predict(NEW), np.transpose(expected), 1e-5)


def test_landmarks_and_rank_give_the_nystrom_model():
    z = np.concatenate([NEW[:12], NEW[:2]])
    k_xz, k_zz = ref.gaussian(X, z, SIGMA), ref.gaussian(z, z, SIGMA)
    k, k_new = (ref.nystrom(ref.gaussian(a, z, SIGMA), k_zz, k_xz) for a in (X, NEW))
    fit = jkm.ridge(X, Y, kernel=KERNEL, reg=1e-3, landmarks=z)
    assert_close(fit.predict(NEW), ref.predict(k, k_new, Y, 1e-3), 1e-7)
    assert_close(fit.discarded, 1 - np.trace(k) / N, 1e-7)
    ranked = jkm.ridge(X, Y, kernel=KERNEL, reg=1e-3, rank=14)
    again = jkm.ridge(X, Y, kernel=KERNEL, reg=1e-3, landmarks=ranked.function.points)
    assert ranked.rank == 14
    assert_close(ranked.predict(NEW), again.predict(NEW), 1e-7)


def test_the_automatic_reg_minimises_leave_one_out_over_the_whole_range(dtype):
    rng = np.random.default_rng(0)
    targets = np.column_stack([Y[:, 0], np.sin(X[:, 0]), rng.normal(size=N)])
    noisy, exact, noise = jkm.ridge(X, targets, kernel=KERNEL, per_target=True).reg.tolist()
    errors = [ref.loo_and_gcv(K, Y[:, 0], reg)[0] for reg in (noisy, *np.geomspace(1e-6, 1, 25))]
    assert errors[0] <= 1.002 * min(errors)
    assert exact < (1e-9 if dtype == np.float64 else 1e-5)
    assert noise > 0.1


@pytest.mark.parametrize("d", [1, 8])
@pytest.mark.thorough
def test_the_estimated_reg_is_nearly_as_good_as_leave_one_out(monkeypatch, d):
    monkeypatch.setattr(selection, "LOO_ROWS", 0)
    monkeypatch.setattr(selection, "PILOT_RANK", 40)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, d))
    y = np.sin(2 * x[:, 0]) + x[:, -1] ** 2 + 0.3 * rng.normal(size=800)
    k = ref.gaussian(x, x, d**0.5)
    reg = float(jkm.ridge(x, y, kernel=jkm.Gaussian(d**0.5)).reg)
    errors = [ref.loo_and_gcv(k, y, r)[0] for r in (reg, *np.geomspace(1e-7, 1e-2, 11))]
    assert errors[0] <= 1.05 * min(errors)


def test_defaults_ignore_units_origins_and_row_order():
    order = np.random.default_rng(0).permutation(N)
    expected = jkm.ridge(X, Y[:, 0]).predict(NEW)
    fit = jkm.ridge((X * [1000, 1] + [0, 1e6])[order], Y[order, 0])
    assert_close(fit.predict(NEW * [1000, 1] + [0, 1e6]), expected, 1e-6)


@pytest.mark.parametrize("options", [{}, {"max_rank": 224}], ids=["dense", "lowrank"])
def test_path_matches_the_hat_matrix(options, dtype):
    regs = np.array([1e-4, 1e-3, 1e-2, 1.0])
    path = jax.jit(lambda x: jkm.ridge_path(x, Y, regs, kernel=KERNEL, **options))(X)
    loo, gcv = np.transpose([ref.loo_and_gcv(K, Y, reg) for reg in regs])
    assert_close(path.loo_mse, loo, accuracy(dtype))
    assert_close(path.gcv, gcv, accuracy(dtype))
    assert_close(
        path.best.predict(NEW), ref.predict(K, K_NEW, Y, regs[loo.argmin()]), accuracy(dtype)
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_path_matches_twelve_refits(intercept):
    regs, w = [1e-12, 1e-6, 1e-2], WEIGHTS[:12]
    path = jkm.ridge_path(X[:12], Y[:12, 0], regs, kernel=KERNEL, weights=w, intercept=intercept)
    expected = [ref.loo_by_refits(K[:12, :12], Y[:12, 0], reg, w, intercept) for reg in regs]
    np.testing.assert_allclose(path.loo_mse, expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"max_rank": 224}], ids=["dense", "lowrank"])
def test_path_derivatives(options):
    def loss(x, sigma, regs):
        return jkm.ridge_path(x, Y, regs, kernel=jkm.Gaussian(sigma), **options).loo_mse.sum()

    def expected(x, sigma, regs):
        return sum(ref.loo_and_gcv(ref.gaussian(x, x, sigma), Y, reg)[0] for reg in regs)

    assert_derivatives(loss, expected, (X, SIGMA, [1e-3, 2e-3, 5e-3]), forward=False)


@pytest.mark.thorough
@pytest.mark.parametrize("x", [X[:40], X[np.arange(40) % 9]], ids=["distinct", "tied"])
def test_path_has_first_and_second_derivatives_in_everything(x, dtype):
    def losses(t, path):
        weights, regs = (
            np.abs(Y[:40, 1]) + 1 + t * Y[40:80, 0],
            np.array([1e-4, 1e-2, 1.0]) * (1 + t),
        )
        return path(x + t * X[40:80], Y[:40, 0] + t * Y[:40, 1], regs, weights)

    def ours(x, y, regs, w):
        return jkm.ridge_path(x, y, regs, kernel=KERNEL, weights=w).loo_mse.sum()

    def refits(x, y, regs, w):
        return sum(ref.loo_by_refits(ref.gaussian(x, x, SIGMA), y, reg, w, True) for reg in regs)

    h = 3e-4
    far_down, down, at, up, far_up = (losses(k * h, refits) for k in range(-2, 3))
    slope = jax.grad(lambda t: losses(t, ours))
    assert_close(
        jax.jit(slope)(0.0), (8 * (up - down) - far_up + far_down) / (12 * h), 10 * accuracy(dtype)
    )
    if dtype == np.float64:
        expected = (16 * (up + down) - 30 * at - far_up - far_down) / (12 * h**2)
        for second in jax.jacfwd(slope), jax.grad(slope):
            assert_close(jax.jit(second)(0.0), expected, 1e-3)


@pytest.mark.thorough
def test_the_automatic_reg_stops_before_rounding_moves_a_noisy_fit():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(size=1200), rng.uniform(size=50)
    y = np.sin(60 * x) + 0.1 * rng.normal(size=1200)
    fit = jkm.ridge(x, y, kernel=jkm.Gaussian(0.3))
    k, k_new = ref.gaussian(x, x, 0.3), ref.gaussian(new, x, 0.3)
    assert fit.reg < 1e-9
    assert_close(fit.predict(new), ref.predict(k, k_new, y, float(fit.reg)), accuracy(np.float64))
