"""Kernel PCA, kernel CCA and dimension reduction."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jkm
from experiments.benchmarks.job import Job, relative_difference
from experiments.benchmarks.regression import TEST_ROWS, diamond_rows, plain_median


def same_up_to_scale(ours, theirs):
    """Compare columns of scores, whose sign and length are conventions."""
    return relative_difference(ours, theirs * (ours * theirs).sum(0) / (theirs**2).sum(0))


def kernel_pca(n=10_000):
    from sklearn.decomposition import KernelPCA

    x, _ = diamond_rows(n + TEST_ROWS)
    sigma = plain_median(x)
    peer = KernelPCA(10, kernel="rbf", gamma=0.5 / sigma**2, eigen_solver="arpack")
    return Job(
        f"diamonds, n = {n:,}, 10 components",
        "scikit-learn, ARPACK",
        3,
        lambda: jkm.kpca(x[:n], 10, kernel=jkm.Gaussian(sigma)).transform(x[n:]),
        lambda: peer.fit(x[:n]).transform(x[n:]),
        same_up_to_scale,
    )


def kernel_cca(columns, target, n=4000, reg=1e-3):
    from cca_zoo.nonparametric import KCCA

    rng = np.random.default_rng(7)
    x = rng.normal(size=(n + TEST_ROWS, columns))
    y = np.abs(x) @ rng.normal(size=(columns, columns)) + rng.normal(size=x.shape)
    sigmas = plain_median(x), plain_median(y)
    kernel = tuple(map(jkm.Gaussian, sigmas))
    shrinkage = n * reg / (n - 1 + n * reg)
    peer = KCCA(2, kernel="rbf", gamma=[0.5 / s**2 for s in sigmas], shrinkage=shrinkage)
    return Job(
        f"n = {n:,}, {columns} columns a view",
        "cca-zoo `KCCA`",
        target,
        lambda: jkm.kcca(x[:n], y[:n], n_components=2, kernel=kernel, reg=reg).transform(
            x[n:], y[n:]
        ),
        lambda: peer.fit([x[:n], y[:n]]).transform([x[n:], y[n:]]),
        lambda ours, theirs: same_up_to_scale(np.hstack(ours), np.hstack(theirs)),
    )


def _errors(truth):
    def compare(ours, theirs):
        a, b = (jkm.datasets.subspace_error(basis, truth) for basis in (ours, theirs))
        return f"subspace error {a:.3f} against {b:.3f}"

    return compare


def kernel_dimension_reduction(n=2000):
    x, y, truth = jkm.datasets.reduction("product", n, seed=1007)
    z = (x - x.mean(axis=0)) / x.std(axis=0)

    def centered_gram(u, sigma):
        squares = (u * u).sum(axis=1)
        k = jnp.exp((u @ u.T - squares / 2 - squares[:, None] / 2) / sigma**2)
        return k - k.mean(axis=0) - k.mean(axis=1, keepdims=True) + k.mean()

    @jax.jit
    def step(b, gy):
        def objective(b):
            factor = jax.scipy.linalg.cho_factor(centered_gram(z @ b, 0.83) + 0.2 * jnp.eye(n))
            return jnp.log(jnp.trace(jax.scipy.linalg.cho_solve(factor, gy)))

        return jnp.linalg.qr(b - 0.03 * jax.grad(objective)(b))[0]

    def dense_loop():
        gy = centered_gram(y[:, None], plain_median(y[:, None]))
        b = np.linalg.qr(truth + 0.1 * np.random.default_rng(0).normal(size=truth.shape))[0]
        for _ in range(100):
            b = step(b, gy)
        return np.linalg.qr(b / x.std(axis=0)[:, None])[0]

    work, peer = f"whole default fit, n = {n:,}, 10 columns", "100 dense steps in JAX"
    return Job(work, peer, 30, lambda: jkm.kdr(x, y, 2).basis, dense_loop, _errors(truth))


def gradient_kdr(n=2000):
    from mogp_emulator import gKDR

    x, y, truth = jkm.datasets.reduction("product", n, seed=1007)
    return Job(
        f"n = {n:,}, 10 columns",
        "mogp-emulator `gKDR`",
        10,
        lambda: jkm.gkdr(x, y, 2).basis,
        lambda: gKDR(x, y, K=2, EPS=1e-4).B[:, :2],
        _errors(truth),
    )


JOBS = {
    "kpca": kernel_pca,
    "kcca-2": partial(kernel_cca, 2, 100),
    "kcca-10": partial(kernel_cca, 10, 10),
    "kdr": kernel_dimension_reduction,
    "gkdr": gradient_kdr,
}
