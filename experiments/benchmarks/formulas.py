"""The dense formulas as one would write them in plain JAX, with the Gaussian kernel of width σ."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve, solve_triangular


def squares(x, y):
    return jnp.maximum((x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1) - 2 * x @ y.T, 0)


def gaussian(x, y, sigma):
    return jnp.exp(-0.5 * squares(x, y) / sigma**2)


def pairwise(term, x):
    """Sum a term over the columns, for all pairs of rows."""
    start = jnp.zeros((len(x), len(x)), x.dtype)
    return jax.lax.scan(lambda total, c: (total + term(c[:, None], c), None), start, x.T)[0]


def matern(x, sigma):
    r = jnp.sqrt(5 * squares(x, x)) / sigma
    return (1 + r + r**2 / 3) * jnp.exp(-r)


def tanimoto(x):
    products = x @ x.T
    return products / (jnp.diag(products)[:, None] + jnp.diag(products) - products)


def row_means(matrix):
    """Take them by a product, which is twice as fast as a mean in these formulas."""
    return matrix @ jnp.full(matrix.shape[1], 1 / matrix.shape[1], matrix.dtype)


def centered(x, sigma):
    k = gaussian(x, x, sigma)
    means = row_means(k)
    return k - means - means[:, None] + means.mean()


def solver(matrix, reg):
    factor = cho_factor(matrix + len(matrix) * reg * jnp.eye(len(matrix), dtype=matrix.dtype))
    return lambda b: cho_solve(factor, b)


def ridge(x, y, sigma, reg):
    return gaussian(x[:100], x, sigma) @ solver(gaussian(x, x, sigma), reg)(y)


def leave_one_out(x, y, sigma, regs):
    values, vectors = jnp.linalg.eigh(gaussian(x, x, sigma))
    gains = 1 / (values[:, None] + len(x) * jnp.asarray(regs, x.dtype))
    residuals = vectors @ (gains * (vectors.T @ y)[:, None]) / (vectors**2 @ gains)
    return jnp.mean(residuals**2, axis=0)


def tuned_ridge(x, y, sigma):
    """Choose among 40 regs by leave-one-out, and fit."""
    regs = jnp.geomspace(1e-12, 1e3, 40)
    return ridge(x, y, sigma, regs[leave_one_out(x, y, sigma, regs).argmin()])


def kpca(x, sigma, count):
    return jnp.linalg.eigvalsh(centered(x, sigma))[::-1][:count] / len(x)


def smoother(x, sigma, reg):
    return solver(centered(x, sigma), reg)(centered(x, sigma))


def kcca(x, y, sigma, reg):
    """Return the first regularised correlation, the root of the top eigenvalue of `R_X R_Y`."""
    jitter = 4 * jnp.finfo(x.dtype).eps / reg * jnp.eye(len(x), dtype=x.dtype)
    root = jnp.linalg.cholesky(smoother(y, sigma, reg) + jitter)
    return jnp.linalg.eigvalsh(root.T @ smoother(x, sigma, reg) @ root)[-1] ** 0.5


def hsic(x, y, sigma):
    return row_means(centered(x, sigma) * gaussian(y, y, sigma)).mean()


def normalized_hsic(x, y, sigma, reg):
    return (smoother(x, sigma, reg) * smoother(y, sigma, reg).T).sum()


def mmd(x, y, sigma):
    xx, yy, xy = (row_means(gaussian(a, b, sigma)).mean() for a, b in ((x, x), (y, y), (x, y)))
    return xx + yy - 2 * xy


def conditional(x, y, sigma, reg):
    """Return the matrix whose trace and Frobenius pairing are those of `Σ_YY|X`."""
    return reg * solver(centered(x, sigma), reg)(centered(y, sigma))


def gkdr(x, y, sigma, reg):
    k = gaussian(x, x, sigma)
    lower = jnp.linalg.cholesky(k + len(x) * reg * jnp.eye(len(x), dtype=x.dtype))
    inverse = solve_triangular(lower, jnp.eye(len(x), dtype=x.dtype), lower=True)
    inverse = inverse.T @ inverse
    f = inverse @ centered(y, sigma) @ inverse
    mixed = k * (f @ k)
    m = x.T @ ((k @ k) * f - mixed - mixed.T + jnp.diag(mixed.sum(axis=0))) @ x
    return jnp.linalg.eigvalsh(m)[-1:] / sigma**4
