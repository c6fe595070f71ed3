"""Time and peak memory of jobs whose Gram matrix does not fit, compilation included.

Usage: python -m experiments.benchmarks.scale [JOB ...]
"""

import time
from functools import partial

import jax
import numpy as np

import jkm
from experiments.benchmarks.timing import peak_gigabytes, print_rows
from experiments.tables import diamonds, flights


def two_views(n, columns):
    rng = np.random.default_rng(11)
    x = rng.normal(size=(n, columns))
    return x, np.abs(x) + 0.5 * np.roll(x, 1, axis=1) + rng.normal(size=x.shape)


def ridge_on_diamonds(reg):
    table = diamonds()
    x, y = table.drop(columns="price"), np.log(table["price"].to_numpy(float))

    def run():
        fit = jkm.ridge(x, y, reg=reg)
        residuals, dual = y - fit.predict(x), len(x) * fit.reg * fit.function.coefficients
        defect = np.linalg.norm(residuals - dual) / np.linalg.norm(dual)
        return f"reg {fit.reg:.1e}; the normal equations hold to {defect:.0e}"

    return f"exact ridge, 53,940 diamonds, `reg={reg}`", run


def ridge_on_flights():
    x, delay = flights()
    known = np.flatnonzero(np.isfinite(delay))
    train, test = known[10_000:], known[:10_000]

    def run():
        predicted = np.asarray(jkm.ridge(x[train], delay[train], rank=2000).predict(x))
        return f"held-out R² {1 - np.var((delay - predicted)[test]) / np.var(delay[test]):.3f}"

    return f"ridge, `rank=2000`, {len(train):,} flights, predicting all {len(x):,}", run


def on_two_views(name, describe, n, columns):
    x, y = two_views(n, columns)
    return f"`{name}`, n = {n:,}, {columns} column{'s' * (columns > 1)}", lambda: describe(x, y)


def principal(x, _):
    return f"first eigenvalue {jkm.kpca(x, 10).eigenvalues[0]:.4f}"


def canonical(x, y):
    return f"correlation {jkm.kcca(x, y).correlations[0]:.4f}"


def criterion(x, y):
    return f"HSIC {jkm.hsic(x, y):.3g}"


def independence(x, y):
    return f"log p = {jkm.hsic_test(x, y).log_pvalue:.0f}"


def reduction(n):
    x, y, truth = jkm.datasets.reduction("product", n, seed=11)

    def run():
        return f"subspace error {jkm.datasets.subspace_error(jkm.kdr(x, y, 2).basis, truth):.4f}"

    return f"`kdr`, n = {n:,}, 10 columns, `dim=2`", run


def conditional(n):
    x, y, z, _ = jkm.datasets.conditional("null", n, 3, seed=11)
    return f"`kci_test`, n = {n:,}, a true null", lambda: f"p = {jkm.kci_test(x, y, z).pvalue:.2f}"


def separation(n):
    draw = jkm.datasets.mixture(4, n, seed=11)

    def run():
        return f"Amari error {jkm.datasets.amari_error(jkm.kica(draw.x).unmixing, draw.mixing):.4f}"

    return f"`kica`, n = {n:,}, 4 sources", run


LINEAR = {
    "kcca-1": (partial(on_two_views, "kcca", canonical, columns=1), 1_000_000),
    "hsic-test": (partial(on_two_views, "hsic_test", independence, columns=1), 1_000_000),
    "kdr": (reduction, 100_000),
    "kci-test": (conditional, 100_000),
    "kica": (separation, 100_000),
}
CASES = {
    "ridge": partial(ridge_on_diamonds, 1e-6),
    "ridge-auto": partial(ridge_on_diamonds, None),
    "flights": ridge_on_flights,
    "kpca": partial(on_two_views, "kpca", principal, 30_000, 10),
    "kcca": partial(on_two_views, "kcca", canonical, 30_000, 10),
    "hsic": partial(on_two_views, "hsic", criterion, 30_000, 10),
    **{name: partial(build, n) for name, (build, n) in LINEAR.items()},
}


def seconds(run):
    start = time.perf_counter()
    answer = run()
    return time.perf_counter() - start, answer


def measure(name):
    jax.config.update("jax_enable_x64", True)
    work, run = CASES[name]()
    first, answer = seconds(run)
    peak, growth = peak_gigabytes(), ""
    if name in LINEAR:
        build, n = LINEAR[name]
        smaller = build(n // 10)[1]
        growth = f"{seconds(run)[0] / min(seconds(smaller)[0] for _ in range(3)):.1f}×"
    return [name, work, f"{first:.3g}", f"{peak:.1f}", growth, answer]


if __name__ == "__main__":
    header = "Job", "Work", "Time (s)", "Peak (GB)", "Warm time over that of n/10", "Answer"
    print_rows(__doc__, header, measure, CASES)
