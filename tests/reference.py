"""Every formula in plain NumPy, on whole matrices and with no regard for speed."""

import itertools

import numpy as np
from scipy.interpolate import CubicHermiteSpline


def _differences(x, y, bandwidth):
    x, y = (np.asarray(a, float).reshape(len(a), -1) for a in (x, y))
    return (x[:, None] - y) / bandwidth


def gaussian(x, y, bandwidth):
    return np.exp(-(_differences(x, y, bandwidth) ** 2).sum(axis=2) / 2)


def laplacian(x, y, bandwidth):
    return np.exp(-np.abs(_differences(x, y, bandwidth)).sum(axis=2))


def matern(x, y, bandwidth, nu):
    r = np.sqrt(2 * nu) * np.linalg.norm(_differences(x, y, bandwidth), axis=2)
    polynomials = {0.5: 1, 1.5: 1 + r, 2.5: 1 + r + r**2 / 3, 3.5: 1 + r + 0.4 * r**2 + r**3 / 15}
    return polynomials[nu] * np.exp(-r)


def delta(x, y):
    x, y = (np.asarray(a).reshape(len(a), -1) for a in (x, y))
    return (x[:, None] == y).all(axis=2).astype(float)


def _fence(column):
    """Return a central value, and the distance from it beyond which cells are far."""
    left, n = column, len(column)
    while True:
        centre = (left.min() + left.max()) / 2
        crowded = [side for side in (np.less, np.greater) if side(column, centre).mean() > 2 / 3]
        if not crowded:
            break
        left = left[crowded[0](left, centre)]
    distances = np.sort(np.abs(column - centre)[~np.isclose(column, centre, 1e-15, 0)])
    for near in range(1, len(distances) + 1):
        fence = 8 * np.sqrt(np.mean(distances[:near] ** 2))
        far = len(distances) - near
        if far <= min(n / 6, len(distances) / 3) and (distances[near:] > fence).all():
            return centre, fence
    return centre, 0.0


def without_outliers(x, per_column=True):
    """Replace far cells by the mean of the others, in columns whose tails hold most variance."""
    squares = (x - x.mean(axis=0)) ** 2
    heavy = np.sum(squares, axis=0, where=squares > 4 * x.var(axis=0)) > squares.sum(axis=0) / 2
    if not heavy.any():
        return x
    centres, fences = np.transpose([_fence(column) for column in x.T])
    far = heavy & (np.abs(x - centres) > (fences if per_column else fences.max())) & (fences > 0)
    return x if far.any(axis=1).mean() > 2 / 3 else np.where(far, x.mean(axis=0, where=~far), x)


def median_bandwidth(x, per_column=True, eps=0.0):
    """A constant column gets an infinite bandwidth. Rows within six roundings are not distinct."""
    x = without_outliers(np.asarray(x, float).reshape(len(x), -1), per_column)
    scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf) if per_column else 1.0
    distances = np.linalg.norm(_differences(x, x, scale), axis=2)
    sizes = np.minimum(
        np.square(x / scale).sum(axis=1), 72 * np.square(x.std(axis=0) / scale).sum()
    )
    distinct = distances > 6 * eps * np.sqrt(sizes + sizes[:, None])
    return scale * (np.median(distances[distinct]) if distinct.any() else np.inf)


def center(k):
    return k - k.mean(axis=0) - k.mean(axis=1, keepdims=True) + k.mean()


def center_new(k_new, k):
    """Centre the values between new and training rows with the training means."""
    return k_new - k.mean(axis=0) - k_new.mean(axis=1, keepdims=True) + k.mean()


def smoother(k, reg):
    g = center(k)
    return np.linalg.solve(g + len(k) * reg * np.eye(len(k)), g)


def ridge(k, y, reg, weights=None, intercept=True):
    """Solve the stationarity conditions for the coefficients and the intercept."""
    n = len(k)
    w = np.ones(n) if weights is None else np.asarray(weights, float)
    system = np.zeros((n + 1, n + 1))
    system[:n, :n] = w[:, None] * k + w.sum() * reg * np.eye(n)
    system[:n, n], system[n, :n], system[n, n] = w * intercept, intercept, not intercept
    solution = np.linalg.solve(system, np.concatenate([(w * y.T).T, np.zeros_like(y[:1])]))
    return solution[:n], solution[n]


def predict(k, k_new, y, reg, **options):
    alpha, b = ridge(k, y, reg, **options)
    return k_new @ alpha + b


def variance(k, k_new, k_own, reg):
    return k_own - (k_new * np.linalg.solve(k + len(k) * reg * np.eye(len(k)), k_new.T).T).sum(1)


def loo_by_refits(k, y, reg, weights, intercept):
    errors = []
    for i in range(len(k)):
        w = np.where(np.arange(len(k)) == i, 0, weights)
        kept = reg * weights.sum() / w.sum()
        errors.append(y[i] - predict(k, k[i], y, kept, weights=w, intercept=intercept))
    return np.average(np.square(errors), weights=weights)


def loo_and_gcv(k, y, reg, counts=None):
    """A row stands for this many copies, which are left out with it."""
    counts = np.ones(len(k)) if counts is None else counts
    hat = smoother(k, reg) + 1 / len(k)
    residuals, free = (y - hat @ y).T, 1 - counts * np.diag(hat)
    loo = np.mean(counts * (residuals / free) ** 2)
    return loo, np.mean(residuals**2) / free[counts > 0].mean() ** 2


def spline(x, y, reg, new):
    """Least squares for the value and slope at each knot, which fix a cubic on each gap."""
    knots, index, counts = np.unique(x, return_inverse=True, return_counts=True)
    unit = np.median(np.diff(knots))
    h, (values, slopes) = np.diff(knots)[:, None] / unit, np.split(np.eye(2 * len(knots)), 2)
    root = np.sqrt(len(x) * reg / unit**3 / h)
    bend = 12**0.5 * (np.diff(values, axis=0) / h - (slopes[1:] + slopes[:-1]) / 2)
    rows = np.vstack([root * bend, root * np.diff(slopes, axis=0), counts[:, None] ** 0.5 * values])
    targets = np.r_[np.zeros(2 * len(h)), np.bincount(index, y) / counts**0.5]
    q, r = np.linalg.qr(rows)
    f, s = np.split(np.linalg.solve(r, q.T @ targets), 2)
    inside = np.clip(new, knots[0], knots[-1])
    curve = CubicHermiteSpline(knots, f, s / unit)
    return curve(inside) + curve(inside, 1) * (new - inside)


def nystrom(k_xz, k_zz, k_yz):
    return k_xz @ np.linalg.pinv(k_zz, hermitian=True, rcond=1e-14) @ k_yz.T


def kpca(k, k_new, count):
    values, vectors = np.linalg.eigh(center(k))
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    return values / len(k), center_new(k_new, k) @ vectors / np.sqrt(values)


def kcca(ks, ks_new, regs, count):
    """Return the mean regularised correlations and each view's scores on new rows."""
    n, views = len(ks[0]), len(ks)
    whitened, to_dual = [], []
    for k, reg in zip(ks, regs, strict=True):
        values, vectors = np.linalg.eigh(center(k))
        kept = values > 1e-13 * values[-1]
        values, vectors = values[kept], vectors[:, kept]
        whitened.append(vectors * np.sqrt(values / (values + n * reg)))
        to_dual.append(vectors / np.sqrt(values * (values / n + reg)))
    blocks = [[(a.T @ b) * (a is not b) for b in whitened] for a in whitened]
    values, vectors = np.linalg.eigh(np.block(blocks))
    parts = np.split(vectors[:, ::-1][:, :count], np.cumsum([w.shape[1] for w in whitened])[:-1])
    scores = [
        center_new(k_new, k) @ dual @ (part / np.linalg.norm(part, axis=0))
        for k, k_new, dual, part in zip(ks, ks_new, to_dual, parts, strict=True)
    ]
    return values[::-1][:count] / (views - 1), scores


def mean_correlation(scores):
    pairs = itertools.combinations(scores, 2)
    each = [[np.corrcoef(u, v)[0, 1] for u, v in zip(a.T, b.T, strict=True)] for a, b in pairs]
    return np.mean(each, axis=0)


def hsic(kx, ky):
    return (center(kx) * center(ky)).sum() / len(kx) ** 2


def unbiased_hsic(kx, ky):
    n = len(kx)
    a, b = kx - np.diag(np.diag(kx)), ky - np.diag(np.diag(ky))
    total = (a * b).sum() + a.sum() * b.sum() / (n - 1) / (n - 2) - 2 * (a @ b).sum() / (n - 2)
    return total / (n * (n - 3))


def normalized_hsic(kx, ky, reg):
    return np.trace(smoother(kx, reg) @ smoother(ky, reg))


def mmd(kxx, kyy, kxy, unbiased=False):
    def within(k):
        return k[~np.eye(len(k), dtype=bool)].mean() if unbiased else k.mean()

    return within(kxx) + within(kyy) - 2 * kxy.mean()


def conditional_trace(kx, ky, reg):
    n = len(kx)
    return reg * np.trace(np.linalg.solve(center(kx) + n * reg * np.eye(n), center(ky)))


def conditional_norm(kx, ky, reg):
    product = (center(ky) - smoother(kx, reg) @ center(ky)) / len(kx)
    return np.sqrt((product * product.T).sum())


def gkdr_matrix(x, ky, bandwidth, reg):
    n, k = len(x), gaussian(x, x, bandwidth)
    inverse = np.linalg.inv(k + n * reg * np.eye(n))
    middle = inverse @ center(ky) @ inverse
    # Column i of the a-th matrix holds the derivatives of k(xⱼ, ·) along a, at xᵢ.
    gradients = k * np.moveaxis(_differences(x, x, bandwidth**2), 2, 0)
    return np.tensordot(gradients, middle @ gradients, [(1, 2), (1, 2)])
