"""Ridge regression, the sweep and the Gram matrix."""

from functools import partial

import numpy as np

import jkm
from experiments.benchmarks.job import Job
from experiments.tables import diamonds

TEST_ROWS = 2000
SCALES = np.geomspace(0.25, 4, 8)
REGS = np.geomspace(1e-8, 1e-1, 20)


def diamond_rows(n):
    """Return standardised columns and centred log prices, since the peers do neither."""
    table = diamonds(seed=7)[:n]
    x, y = table.drop(columns="price").to_numpy(float), np.log(table["price"].to_numpy(float))
    return (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()


def gaussian_rows(n):
    rng = np.random.default_rng(7)
    x = rng.normal(size=(n, 30))
    return x, np.cos(x[:, 0] + x[:, 1]) + x[:, 2] + 0.3 * rng.normal(size=n)


def plain_median(x):
    """Return the median distance without JAX, which would warm up the first call."""
    from scipy.spatial.distance import pdist

    return np.median(pdist(x[:1000]))


def exact_ridge(rows, name, target, n=10_000, reg=1e-5):
    from sklearn.kernel_ridge import KernelRidge

    x, y = rows(n + TEST_ROWS)
    sigma = plain_median(x)
    kernel, peer = jkm.Gaussian(sigma), KernelRidge(n * reg, kernel="rbf", gamma=0.5 / sigma**2)
    return Job(
        f"{name}, n = {n:,}, reg = {reg:g}",
        "scikit-learn `KernelRidge`",
        target,
        lambda: jkm.ridge(x[:n], y[:n], kernel=kernel, reg=reg, intercept=False).predict(x[n:]),
        lambda: peer.fit(x[:n], y[:n]).predict(x[n:]),
    )


def nystrom_ridge(n=50_000, rank=2000, reg=1e-6):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    x, y = diamond_rows(n + TEST_ROWS)
    sigma = plain_median(x)
    kernel, features = jkm.Gaussian(sigma), Nystroem(gamma=0.5 / sigma**2, n_components=rank)
    peer = make_pipeline(features.set_params(random_state=0), Ridge(n * reg))
    return Job(
        f"diamonds, n = {n:,}, rank {rank:,}",
        "scikit-learn `Nystroem`, `Ridge`",
        2,
        lambda: jkm.ridge(x[:n], y[:n], kernel=kernel, reg=reg, rank=rank).predict(x[n:]),
        lambda: peer.fit(x[:n], y[:n]).predict(x[n:]),
        partial(_test_errors, y[n:]),
    )


def _test_errors(y, ours, theirs):
    return f"test MSE {np.mean((ours - y) ** 2):.5f} against {np.mean((theirs - y) ** 2):.5f}"


def _sweep(x, y, sigma):
    def loo(scale):
        kernel = jkm.Gaussian(sigma, scale)
        return jkm.ridge_path(x, y, REGS, kernel=kernel, intercept=False).loo_mse

    return jkm.sweep(loo, {"scale": SCALES})


def sweep_himalaya(n=2000):
    from himalaya.kernel_ridge import KernelRidgeCV

    x, y = diamond_rows(n + TEST_ROWS)
    sigma = plain_median(x)

    def ours():
        i, j = np.unravel_index(np.argmin(_sweep(x[:n], y[:n], sigma)), (len(SCALES), len(REGS)))
        kernel = jkm.Gaussian(sigma, SCALES[i])
        return jkm.ridge(x[:n], y[:n], kernel=kernel, reg=REGS[j], intercept=False).predict(x[n:])

    def theirs():
        settings = [{"gamma": 0.5 / (scale * sigma) ** 2} for scale in SCALES]
        fits = [KernelRidgeCV(n * REGS, "rbf", s).fit(x[:n], y[:n]) for s in settings]
        return max(fits, key=lambda fit: fit.cv_scores_[0]).predict(x[n:])

    work = f"8 bandwidths × 20 regs, n = {n:,}"
    return Job(work, "himalaya `KernelRidgeCV`", 10, ours, theirs, partial(_test_errors, y[n:]))


def sweep_by_hand(n=2000):
    from scipy.linalg import eigh
    from sklearn.metrics.pairwise import rbf_kernel

    x, y = diamond_rows(n)
    sigma = plain_median(x)

    def loo(scale):
        values, vectors = eigh(rbf_kernel(x, gamma=0.5 / (scale * sigma) ** 2), driver="evd")
        gains = 1 / (values[:, None] + n * REGS)
        residuals = vectors @ (gains * (vectors.T @ y)[:, None]) / (vectors**2 @ gains)
        return np.mean(residuals**2, axis=0)

    return Job(
        f"8 bandwidths × 20 regs, n = {n:,}",
        "SciPy `eigh` by hand",
        1,
        lambda: _sweep(x, y, sigma),
        lambda: np.array([loo(scale) for scale in SCALES]),
    )


def gram_matrix(n=10_000):
    from sklearn.metrics.pairwise import rbf_kernel

    x = gaussian_rows(n)[0][:, :12]
    return Job(
        f"n = {n:,}, 12 columns",
        "scikit-learn `rbf_kernel`",
        2,
        lambda: jkm.gram(jkm.Gaussian(4.0), x),
        lambda: rbf_kernel(x, gamma=1 / 32),
    )


JOBS = {
    "ridge-diamonds": partial(exact_ridge, diamond_rows, "diamonds", 6),
    "ridge-gaussian": partial(exact_ridge, gaussian_rows, "30 Gaussian columns", 4),
    "nystrom": nystrom_ridge,
    "sweep": sweep_himalaya,
    "sweep-by-hand": sweep_by_hand,
    "gram": gram_matrix,
}
