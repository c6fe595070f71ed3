import jax
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline, make_smoothing_spline

import jkm
from tests.support import assert_close, assert_derivatives

N = 60
NEW = np.linspace(-2, 12, 29)


def draw(n=N, seed=0):
    """Unsorted, noisy and weighted, with every number exact in float32."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    columns = x, np.sin(x) + 0.3 * rng.normal(size=n), rng.uniform(0.5, 2, n)
    return [column.astype(np.float32).astype(float) for column in columns]


def extended(curve, x, new):
    inside = np.clip(new, x.min(), x.max())
    return curve(inside) + curve(inside, 1) * (new - inside)


def peer(x, y, weights, reg, new=NEW):
    knots, group = np.unique(x, return_inverse=True)
    mass = np.bincount(group, weights)
    means = np.bincount(group, weights * y) / mass
    return extended(make_smoothing_spline(knots, means, mass, reg * weights.sum()), x, new)


def kernel_form(x, y, weights, reg, new):
    """The spline as a line plus `Σ cᵢ|x - xᵢ|³/12`, which is smooth in x through ties."""
    line = np.stack([np.ones_like(x), x], axis=1)
    top = np.abs(x[:, None] - x) ** 3 / 12 + np.diag(reg * weights.sum() / weights)
    system = np.block([[top, line], [line.T, np.zeros((2, 2))]])
    basis = np.c_[np.abs(new[:, None] - x) ** 3 / 12, np.ones_like(new), new]
    return basis @ np.linalg.solve(system, np.concatenate([y, np.zeros((2, *y.shape[1:]))]))


def gcv(x, y, weights, reg):
    hat = kernel_form(x, np.eye(len(x)), weights, reg, x)
    return weights @ (y - hat @ y) ** 2 / (len(x) - np.trace(hat)) ** 2


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("reg", [1e-6, 1e-2, 10.0])
def test_matches_scipy_and_goes_on_straight(dtype, reg, tied):
    x, y, weights = draw()
    x = x.round() if tied else x
    fit = jkm.spline(x, y, reg=reg, weights=weights)
    tol = 1e-7 if dtype == np.float64 else 2e-5
    assert fit.predict(NEW).dtype == dtype
    assert_close(fit.predict(NEW), peer(x, y, weights, reg), tol)
    assert_close(fit.dof, np.trace(kernel_form(x, np.eye(N), weights, reg, x)), tol)


def test_the_limits_are_the_interpolant_and_the_line(dtype):
    x, y, _ = draw()
    tol, order = 1e-10 if dtype == np.float64 else 2e-5, np.argsort(x)
    fit, natural = jkm.spline(x, y, reg=0), CubicSpline(x[order], y[order], bc_type="natural")
    assert_close(fit.predict(NEW), extended(natural, x, NEW), tol)
    assert_close(fit.dof, N, tol)
    means = [y[x.round() == knot].mean() for knot in range(11)]
    assert_close(jkm.spline(x.round(), y, reg=0).predict(np.arange(11)), means, tol)
    fit = jkm.spline(x, y, reg=1e37)
    assert_close(fit.predict(NEW), np.polyval(np.polyfit(x, y, 1), NEW), tol)
    assert_close(fit.dof, 2, tol)


def test_gcv_matches_scipy(dtype):
    x, y, _ = draw()
    order = np.argsort(x)
    expected = extended(make_smoothing_spline(x[order], y[order]), x, NEW)
    assert_close(jkm.spline(x, y).predict(NEW), expected, 1e-3)


def test_gcv_is_least_with_weights_and_ties():
    x, y, weights = draw()
    x = x.round(1)
    reg = float(jkm.spline(x, y, weights=weights).reg)
    others = [*np.geomspace(1e-7, 1e3, 30), 0.98 * reg, 1.02 * reg]
    assert gcv(x, y, weights, reg) < min(gcv(x, y, weights, other) for other in others)


def test_gcv_reaches_both_ends_and_is_not_fooled_by_a_lucky_pair(dtype):
    x, y, _ = draw()
    assert jkm.spline(x, np.sin(x)).dof > 0.8 * N
    even = np.arange(N)
    assert jkm.spline(even, (-1.0) ** even).dof < 2.01
    assert_close(jkm.spline(x, np.full(N, 3.0)).predict(NEW), np.full(len(NEW), 3.0), 1e-6)
    x[1], y[1] = x[0] + 1e-4, y[0] + 1e-3
    assert jkm.spline(x, y).dof < 15


def test_units_and_order_do_not_matter():
    x, y, weights = draw()
    fit = jkm.spline(x, y, weights=weights)
    moved = jkm.spline(1000 * x[::-1] + 1e6, 1e100 * y[::-1], weights=7 * weights[::-1])
    assert_close(moved.predict(1000 * NEW + 1e6), 1e100 * fit.predict(NEW), 1e-8)
    assert_close(moved.reg, 1e9 * fit.reg, 1e-8)


def test_zero_weight_deletes_a_row():
    x, y, weights = draw()
    x[:3], y[:3], weights[:3] = (-1e3, 5, 1e6), 1e9, 0
    fit, kept = jkm.spline(x, y, weights=weights), (x[3:], y[3:], weights[3:])
    reg = float(fit.reg)
    assert_close(fit.predict(NEW), peer(*kept, reg), 1e-8)
    assert gcv(*kept, reg) < min(gcv(*kept, 0.98 * reg), gcv(*kept, 1.02 * reg))


def test_a_million_near_tied_points(dtype):
    # Splitting each row into thousands that are almost tied leaves a problem that SciPy can solve.
    x, y, _ = draw(200)
    rng = np.random.default_rng(1)
    many = x + rng.uniform(-1e-9, 1e-9, (5000, 200))
    noise = rng.normal(size=many.shape)
    fit = jkm.spline(many.ravel(), (y + noise - noise.mean(axis=0)).ravel(), reg=1e-2)
    assert_close(
        fit.predict(NEW), peer(x, y, np.ones(200), 1e-2), 1e-8 if dtype == np.float64 else 1e-3
    )


def test_data_as_people_bring_them():
    x, y, _ = draw()
    x = x.round()
    expected = jkm.spline(x, y, reg=0.1).predict(NEW)
    assert_close(jkm.spline(x.astype(np.uint8), list(y), reg=0.1).predict(list(NEW)), expected)
    fit = jkm.spline(pd.DataFrame({"t": x}), y[:, None], reg=0.1)
    x[:] = 0
    assert_close(fit.predict(pd.DataFrame({"u": -NEW, "t": NEW})), expected[:, None])


def test_two_distinct_values_give_their_line():
    x = 2 * (np.arange(N) == 7)
    assert_close(jkm.spline(x, 1 + 2 * x).predict(NEW), 1 + 2 * NEW)


def test_derivatives_with_ties_and_at_the_knots():
    x, y, weights = draw(20)
    x[:4] = x.min(), x.max(), x[5], x[5]
    new = np.r_[NEW[::4], x[:8]]

    def total(x, y, weights, reg, new):
        fit = jkm.spline(x, y, reg=reg, weights=weights)
        return (fit.predict(new) ** 2).sum() + fit.dof

    def expected(x, y, weights, reg, new):
        dof = np.trace(kernel_form(x, np.eye(len(x)), weights, reg, x))
        return (kernel_form(x, y, weights, reg, new) ** 2).sum() + dof

    assert_derivatives(total, expected, (x, y, weights, 0.01, new))


def test_an_automatic_reg_is_held_constant():
    x, y, weights = draw()
    reg, step = float(jkm.spline(x, y).reg), 1e-6 * weights
    _, slope = jax.jvp(lambda x: jkm.spline(x, y).predict(NEW), (x,), (step,))
    up, down = (jkm.spline(x + sign * step, y, reg=reg).predict(NEW) for sign in (1, -1))
    assert_close(slope, (up - down) / 2, 1e-6)


def test_a_traced_grid_fails_only_in_its_bad_cells(float32):
    x, y, _ = draw()
    order = np.argsort(x)

    def total(y, reg):
        fit = jkm.spline(x, y, reg=reg)
        return fit.predict(NEW).sum(), fit.status

    cells = jax.jit(jax.vmap(jax.value_and_grad(total, has_aux=True), (None, 0)))
    (values, status), gradients = cells(y, np.array([0.01, 0.0, -1.0]))
    assert status.tolist() == [0, 0, jkm.Status.BAD_REG]
    assert_close(gradients[0], kernel_form(x, np.eye(N), np.ones(N), 0.01, NEW).sum(axis=0), 1e-4)
    natural = CubicSpline(x[order], np.eye(N)[order], bc_type="natural")
    inside = np.clip(NEW, x.min(), x.max())
    assert_close(
        gradients[1], natural(inside).sum(axis=0) + (NEW - inside) @ natural(inside, 1), 1e-4
    )
    assert np.isnan(values[2])
    assert np.isnan(gradients[2]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.full(N, np.inf)}, "`x` contains NaN"),
        ({"y": np.full(N, np.nan)}, "`y` contains NaN"),
        ({"x": np.ones(N)}, "only one value"),
        ({"weights": np.eye(N)[0]}, "only one value"),
        ({"x": np.ones((N, 2))}, "`x` has 2 columns"),
        ({"y": np.ones((N, 2))}, "`y` has 2 columns"),
        ({"x": ["a"] * N}, "`x` holds labels"),
        ({"y": np.ones(3)}, "`y` has 3"),
        ({"x": [1.0], "y": [1.0]}, "too few rows"),
        ({"weights": -np.ones(N)}, "`weights` are negative"),
        ({"reg": -1.0}, "`reg`"),
        ({"reg": [1.0, 2.0]}, "`reg` has shape"),
    ],
)
def test_bad_input_is_named(change, message):
    x, y, _ = draw()
    with pytest.raises(jkm.JKMError, match=message):
        jkm.spline(**{"x": x, "y": y} | change)


def test_bad_queries_are_named_and_timestamps_are_kept(float32):
    x, y, _ = draw()
    with pytest.raises(jkm.JKMError, match="`x` contains NaN"):
        jkm.spline(x, y).predict(np.full(len(NEW), np.nan))
    far, near = (jkm.spline(t, y).predict(t) for t in (1.7e9 + np.arange(N), np.arange(N)))
    assert_close(far, near, 1e-3)
