"""A base case for each public function and kernel, with the rivals that do the same work.

Each function takes two views x and y of equal shape, and the bandwidth s. `given(...)` is its
keywords, or none of them where the defaults are timed.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from sklearn.decomposition import FastICA, KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import jkm
from experiments.benchmarks import formulas as dense
from jkm import Gaussian

REG = 1e-4
REGS = np.geomspace(1e-5, 1e-1, 10)


class Case(NamedTuple):
    """`formula` is in plain JAX and `peer` in another package. The faster one is the rival.

    `variants` names what is varied. `values` counts the kernel values for each pair of rows, where
    that is fixed, and `quadratic` says which rivals can be run on 20,000 rows. `tuned` is the
    rival of defaults that search for a setting.
    """

    ours: Callable
    variants: str
    formula: Callable | None = None
    peer: Callable | None = None
    estimator: Callable | None = None
    values: int = 0
    quadratic: tuple[str, ...] = ()
    tuned: Callable | None = None


ALL = "base jit vmap grad default n=200 n=20000 d=1 d=300 float32"
SEARCH = "base jit default n=200 n=20000 d=1 float32"
CUBIC = "base grad n=200 d=1"
TEST = "base jit n=200 n=20000 d=1"


def gamma(s):
    return 0.5 / s**2


def kernel(make, formula, peer=None, positive=False):
    def on(function):
        return function and (lambda x, y, s, *_: function(abs(x) if positive else x, s))

    return Case(
        on(lambda x, s: jkm.gram(make(s), x)), "base d=300", on(formula), on(peer), values=1
    )


def _ridge(x, y, s, given):
    return jkm.ridge(x, y[:, 0], **given(kernel=Gaussian(s), reg=REG, intercept=False))


def _svm(x, y, s, given):
    labels = (y[:, 0] > 0).astype(int)
    return jkm.svm(x, labels, n_classes=2, **given(kernel=Gaussian(s))).decision(x[:100])


def _unconditional(x, y, s):
    from causallearn.utils.KCI.KCI import KCI_UInd

    return KCI_UInd().compute_pvalue(x, y)[0]


def _conditional(x, y, s):
    from causallearn.utils.KCI.KCI import KCI_CInd

    return KCI_CInd().compute_pvalue(y[:, :1], y[::-1, :1], x)[0]


def _two_samples(x, y, s):
    from hyppo.ksample import MMD

    return MMD().test(x[::2], x[1::2]).pvalue


def _curve(y):
    """Return a grid, and a sine on it with y's first column as noise."""
    t = np.arange(len(y)) / 100
    return t, 3 * np.sin(4 * t) + y[:, 0]


def _spline(x, y, s):
    from scipy.interpolate import make_smoothing_spline

    return make_smoothing_spline(*_curve(y))(np.arange(100) / 100)


def _squared_conditional(x, y, s):
    matrix = dense.conditional(x, y[:, :1], s, REG)
    return (matrix * matrix.T).sum() ** 0.5


CASES = {
    "ridge": Case(
        lambda x, y, s, given: _ridge(x, y, s, given).predict(x[:100]),
        ALL + " estimator",
        lambda x, y, s: dense.ridge(x, y[:, 0], s, REG),
        lambda x, y, s: (
            KernelRidge(len(x) * REG, kernel="rbf", gamma=gamma(s)).fit(x, y[:, 0]).predict(x[:100])
        ),
        lambda x, y, s: (
            jkm.sklearn.KernelRidge(kernel=Gaussian(s), reg=REG, intercept=False)
            .fit(x, y[:, 0])
            .predict(x[:100])
        ),
        tuned=lambda x, y, s: dense.tuned_ridge(x, y[:, 0], s),
    ),
    "ridge_path": Case(
        lambda x, y, s, _: (
            jkm.ridge_path(x, y[:, 0], REGS, kernel=Gaussian(s), intercept=False).loo_mse
        ),
        CUBIC,
        lambda x, y, s: dense.leave_one_out(x, y[:, 0], s, REGS),
    ),
    "kpca": Case(
        lambda x, y, s, given: jkm.kpca(x, 5, **given(kernel=Gaussian(s))).eigenvalues,
        ALL + " estimator",
        lambda x, y, s: dense.kpca(x, s, 5),
        lambda x, y, s: KernelPCA(5, kernel="rbf", gamma=gamma(s)).fit(x).eigenvalues_ / len(x),
        lambda x, y, s: jkm.sklearn.KernelPCA(5, kernel=Gaussian(s)).fit(x).result_.eigenvalues,
        quadratic=("peer",),
    ),
    "kcca": Case(
        lambda x, y, s, given: jkm.kcca(
            x, y, **given(kernel=Gaussian(s), reg=1e-3)
        ).regularized_correlations[0],
        ALL.replace(" n=20000", ""),  # The jobs of `scale` have that size.
        lambda x, y, s: dense.kcca(x, y, s, 1e-3),
    ),
    "kcca_path": Case(
        lambda x, y, s, _: jkm.kcca_path(x, y, kernel=Gaussian(s)).scores, "n=200 d=1"
    ),
    "hsic": Case(
        lambda x, y, s, given: jkm.hsic(x, y, **given(kernel=Gaussian(s))),
        ALL,
        dense.hsic,
        values=2,
        quadratic=("formula",),
    ),
    "mmd": Case(
        lambda x, y, s, given: jkm.mmd(x, y, **given(kernel=Gaussian(s))),
        ALL,
        dense.mmd,
        values=2,
        quadratic=("formula",),
    ),
    "conditional_trace": Case(
        lambda x, y, s, given: jkm.conditional_trace(
            x, y[:, 0], **given(kernel=Gaussian(s), reg=REG)
        ),
        "base jit grad n=200 d=1 float32",
        lambda x, y, s: jnp.trace(dense.conditional(x, y[:, :1], s, REG)),
    ),
    "mean_embedding": Case(
        lambda x, y, s, _: jkm.mean_embedding(x, kernel=Gaussian(s))(y),
        "base grad n=200 n=20000",
        lambda x, y, s: dense.gaussian(y, x, s).mean(axis=1),
        values=1,
        quadratic=("formula",),
    ),
    "cross_covariance": Case(
        lambda x, y, s, _: jkm.cross_covariance(x, y, kernel=Gaussian(s)).hs_norm(),
        "base n=200",
        lambda x, y, s: dense.hsic(x, y, s) ** 0.5,
    ),
    "normalized_cross_covariance": Case(
        lambda x, y, s, _: jkm.normalized_cross_covariance(
            x, y, kernel=Gaussian(s), reg=1e-3
        ).hs_norm(),
        "base n=200 d=1",
        lambda x, y, s: dense.normalized_hsic(x, y, s, 1e-3) ** 0.5,
    ),
    "conditional_covariance": Case(
        lambda x, y, s, _: jkm.conditional_covariance(
            x, y[:, 0], kernel=Gaussian(s), reg=REG
        ).hs_norm(),
        "base n=200",
        _squared_conditional,
    ),
    "gkdr": Case(
        lambda x, y, s, _: (
            jkm.gkdr(x, y[:, 0], 1, kernel=Gaussian(s), reg=REG, standardize=False).eigenvalues
        ),
        "base jit n=200 d=300",
        lambda x, y, s: dense.gkdr(x, y[:, :1], s, REG),
    ),
    "kdr": Case(lambda x, y, s, _: jkm.kdr(x, y[:, 0], 1).objective, "base"),
    "kica": Case(
        lambda x, y, s, _: jkm.kica(y[:, :4]).unmixing,
        "base",
        peer=lambda x, y, s: FastICA(random_state=0).fit(y[:, :4]).n_iter_,
    ),
    "svm": Case(
        _svm,
        SEARCH + " d=300",
        peer=lambda x, y, s: SVC(gamma=gamma(s)).fit(x, y[:, 0] > 0).decision_function(x[:100]),
        quadratic=("peer",),
    ),
    "spline": Case(
        lambda x, y, s, _: jkm.spline(*_curve(y)).predict(np.arange(100) / 100),
        "base n=200",
        peer=_spline,
    ),
    "hsic_test": Case(lambda x, y, s, _: jkm.hsic_test(x, y).pvalue, TEST, peer=_unconditional),
    "mmd_test": Case(
        lambda x, y, s, _: jkm.mmd_test(x[::2], x[1::2]).pvalue, "base n=200", peer=_two_samples
    ),
    "kcca_test": Case(lambda x, y, s, _: jkm.kcca_test(x, y).pvalue, "base", peer=_unconditional),
    "kci_test": Case(
        lambda x, y, s, _: jkm.kci_test(y[:, 0], y[::-1, 0], x).pvalue,
        "base n=200",
        peer=_conditional,
    ),
    "Gaussian": kernel(
        Gaussian,
        lambda x, s: dense.gaussian(x, x, s),
        lambda x, s: pairwise.rbf_kernel(x, None, gamma(s)),
    )._replace(variants="base n=200 n=20000 d=1 d=300 float32", quadratic=("formula",)),
    "Laplacian": kernel(
        jkm.Laplacian,
        lambda x, s: jnp.exp(-dense.pairwise(lambda a, b: abs(a - b), x) / s),
        lambda x, s: pairwise.laplacian_kernel(x, gamma=1 / s),
    ),
    "Matern": kernel(jkm.Matern, dense.matern),
    "Linear": kernel(lambda s: jkm.Linear(), lambda x, s: x @ x.T, lambda x, s: x @ x.T),
    "Polynomial": kernel(lambda s: jkm.Polynomial(3, 1.0), lambda x, s: (x @ x.T + 1) ** 3),
    "Tanimoto": kernel(lambda s: jkm.Tanimoto(), lambda x, s: dense.tanimoto(x), positive=True),
    "Intersection": kernel(
        lambda s: jkm.Intersection(), lambda x, s: dense.pairwise(jnp.minimum, x), positive=True
    ),
    "ChiSquared": kernel(
        lambda s: jkm.ChiSquared(s),
        None,
        lambda x, s: pairwise.chi2_kernel(x, gamma=1 / s),
        positive=True,
    ),
    "Delta": kernel(
        lambda s: jkm.Delta(), lambda x, s: 1.0 * (dense.pairwise(jnp.not_equal, x) == 0)
    ),
}
