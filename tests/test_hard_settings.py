"""Bandwidths, penalties and units over many decades: the formula within rounding, or an error."""

import itertools

import numpy as np
import pytest
from hypothesis import given

import jkm
from tests import reference as ref
from tests.strategies import examples, pairs, powers_of_ten, tables
from tests.support import N, accuracy

CENTERING = np.eye(N) - 1 / N
CONTRASTS = np.linalg.svd(CENTERING)[0][:, :-1]


def unfitted(k, reg):
    """The map from targets to residuals. By eigenvectors, it has no error beyond that of k."""
    if (features := getattr(k, "features", None)) is not None:
        penalty = np.sqrt(N * reg) * np.eye(features.shape[1])
        basis = CONTRASTS @ np.linalg.qr(np.vstack([features, penalty]))[0][: N - 1]
        return CENTERING - basis @ basis.T
    values, vectors = np.linalg.eigh(CONTRASTS.T @ k @ CONTRASTS)
    vectors = CONTRASTS @ vectors
    return vectors * (N * reg / (values + N * reg)) @ vectors.T


class Product(np.ndarray):
    """A Gram matrix that remembers its `features`, whose short columns its rounding hides."""

    features = None


def product_of(features):
    matrix = (features @ features.T).view(Product)
    matrix.features = CONTRASTS.T @ features
    return matrix


def quadratic_features(x, offset):
    extended = np.c_[x, np.full(len(x), offset**0.5)]
    i, j = np.triu_indices(extended.shape[1])
    return extended[:, i] * extended[:, j] * np.where(i == j, 1, 2**0.5)


def smoothed_twice(matrices, regs):
    return np.matmul(*(CENTERING - unfitted(k, reg) for k, reg in zip(matrices, regs, strict=True)))


KERNELS = {
    "Gaussian": lambda x, s: (jkm.Gaussian(s * x.std(axis=0)), ref.gaussian(x, x, s * x.std(0))),
    "Linear": lambda x, s: (jkm.Linear(), product_of(x)),
    "Polynomial": lambda x, s: (jkm.Polynomial(2, s), product_of(quadratic_features(x, s))),
}
# Each is a call on (x, y, both kernels, both regs), and its formula on (both matrices, y, regs).
METHODS = {
    "ridge": (
        lambda x, y, k, r, **form: jkm.ridge(x, y, kernel=k[0], reg=r[0], **form).predict(x),
        lambda k, y, r: y - unfitted(k[0], r[0]) @ y,
    ),
    "ridge_path": (
        lambda x, y, k, r, **form: jkm.ridge_path(x, y, [*r, 1], kernel=k[0], **form).loo_mse[:2],
        lambda k, y, r: [
            np.mean((m @ y / np.diag(m)) ** 2) for m in (unfitted(k[0], e) for e in r)
        ],
    ),
    "kcca": (
        lambda x, y, k, r, **form: jkm.kcca(x, y, kernel=k, reg=r, **form).regularized_correlations,
        lambda k, y, r: np.abs(np.linalg.eigvals(smoothed_twice(k, r))).max() ** 0.5,
    ),
    "normalized": (
        lambda x, y, k, r, **form: jkm.hsic(x, y, kernel=k, reg=r, normalized=True, **form),
        lambda k, y, r: np.trace(smoothed_twice(k, r)),
    ),
    "conditional_trace": (
        lambda x, y, k, r, **form: jkm.conditional_trace(x, y, kernel=k, reg=r[0], **form),
        lambda k, y, r: (unfitted(k[0], r[0]) * k[1]).sum() / N,
    ),
    "hsic": (
        lambda x, y, k, r, **form: jkm.hsic(x, y, kernel=k, **form),
        lambda k, y, r: ref.hsic(*k),
    ),
    "kpca": (
        lambda x, y, k, r, **form: jkm.kpca(x, 2, kernel=k[0], **form).eigenvalues,
        lambda k, y, r: np.linalg.eigvalsh(ref.center(k[0]))[:-3:-1] / len(y),
    ),
}

# A kernel with features has one form, so there the form matters only to a second variable.
CELLS = [
    (method, kernel, form)
    for method, kernel, form in itertools.product(
        METHODS, KERNELS, ["dense", "streamed", "lowrank"]
    )
    if kernel == "Gaussian" or form == "dense" or (kernel, method) == ("Linear", "kcca")
]


def rounded(matrix, dtype, seed):
    """Move the matrix by a few roundings of its norm, which the first promise allows."""
    rng, size = np.random.default_rng(seed), np.finfo(dtype).eps * np.diag(matrix).mean()
    smooth, rough = rng.normal(size=(len(matrix), 8)), rng.normal(size=matrix.shape)
    return matrix + size * (smooth @ smooth.T + 2 * (rough + rough.T))


@pytest.mark.thorough
@pytest.mark.parametrize(("method", "kernel", "form"), CELLS, indirect=["form"])
@examples(25)
@given(
    table=tables(N),
    units=pairs(powers_of_ten(-3, 3)),
    widths=pairs(powers_of_ten(-1.5, 2)),
    regs=pairs(powers_of_ten(-12, 3) | powers_of_ten(-5, -1)),
)
def test_any_setting_is_right_or_refused(method, kernel, form, dtype, table, units, widths, regs):
    x, y = (
        (a * unit).astype(dtype).astype(float) for a, unit in zip(table, (units, 1), strict=True)
    )
    (kx, matrix_x), (ky, matrix_y) = (
        KERNELS[kernel](x, widths[0]),
        KERNELS["Gaussian"](y, widths[1]),
    )
    call, formula = METHODS[method]
    try:
        found = call(x, y, (kx, ky), regs, **form)
    except jkm.JKMError:
        # A refusal needs a penalty that is tiny beside the kernel's values, or a lack of room.
        least = 1e-8 if dtype == np.float64 else 1e-4
        assert form or min(regs) < least * max(np.diag(matrix_x).mean(), 1)
        return
    matrices = [matrix_x, matrix_y]
    expected = np.asarray(formula(matrices, y, regs))
    moved = [formula([rounded(m, dtype, seed) for m in matrices], y, regs) for seed in (0, 1)]
    allowed = accuracy(dtype) * np.abs(expected).max() + 4 * np.abs(moved - expected).max()
    assert np.abs(found - expected).max() <= allowed
