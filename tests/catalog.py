"""Every public function of data, with its default settings and its dense formula.

A case cuts its arguments from one table `x` and one column `y`, calls the function, and names the
numbers that a user reads from the result. None of them depends on the columns' units.
"""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from sklearn.svm import SVC

import jkm
from jkm.methods.copies import originals
from tests import reference as ref
from tests.support import aligned, draw

# Few enough rows that the whole matrix is taken and nothing iterates, which compiles fastest.
ROWS = 48
REGS = np.array([1e-4, 1e-2, 1.0])
SCALES = np.array([0.5, 2.0])


def sample(n, seed=0):
    """Two columns in unequal units, and one that depends on the first."""
    x, y = draw(n, seed)
    return x, y[:, 0]


def bandwidth(x, per_column=True):
    """The default bandwidth. Above 512 rows it comes from a subset that only the library knows."""
    if len(x) <= 512:
        return ref.median_bandwidth(x, per_column, jnp.finfo(jnp.result_type(float)).eps)
    return np.asarray(jkm.Gaussian(per_column=per_column).resolve(x).bandwidth, float)


def gram(x, new=None, scale=1.0):
    """The default kernel of x, between new rows and x."""
    new = x if new is None else new
    return ref.delta(new, x) if x.dtype.kind in "OU" else ref.gaussian(new, x, scale * bandwidth(x))


def default_reg(x):
    return 0.01 * len(x) ** -0.25


def alone(x, y):
    return {"x": x}


def paired(x, y):
    return {"x": x, "y": y}


def two_samples(x, y):
    return dict(zip("xy", np.split(x[np.argsort(y, kind="stable")], [len(x) // 3]), strict=True))


def two_classes(x, y):
    return {"x": x, "labels": y == min(y) if y.dtype.kind in "OU" else y > y.mean()}


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """`read(result, **new)` gives named numbers, and `formula(result, new, **data)` some of them.

    The formula takes from the result only what was chosen: a `reg`, a sign or a search's end.
    """

    name: str
    arrange: Callable
    read: Callable
    formula: Callable
    options: dict = dataclasses.field(default_factory=dict)
    function: Callable | None = None
    planned: bool = True  # It takes `max_rank`, and runs on each form of the Gram operator.
    smooth: bool = True  # It has derivatives.
    drawn: bool = False  # It assigns rows at random.
    target: str | None = None  # The argument that no kernel sees.
    predicts: str | None = None  # The method that takes new rows.
    peer_error: float = 0.0  # The error of the formula itself.

    def __call__(self, data, **options):
        return (self.function or getattr(jkm, self.name))(**data, **self.options | options)

    def errors(self, result, data, new):
        """Return each number's distance from the formula, as a share of its largest entry."""
        found, errors = self.read(result, **new), {}
        for name, expected in self.formula(result, new, **data).items():
            assert np.shape(found[name]) == np.shape(expected)
            errors[name] = np.abs(np.asarray(found[name]) - expected).max() / np.abs(expected).max()
        return errors


def _value(result, **_):
    return {"value": result[0]}


def _norm(operator, **_):
    return {"norm": operator.hs_norm()}


def _test(result, **_):
    return {"statistic": result.statistic, "log_pvalue": result.log_pvalue}


def _ridge(fit, new, x, y):
    return {"predict": ref.predict(gram(x), gram(x, new["x"]), y, float(fit.reg))}


def _ridge_path(path, new, x, y):
    k, counts = (
        gram(x),
        np.bincount(originals(jnp.asarray(x), jnp.asarray(y)[:, None]), None, len(y)),
    )
    loo, gcv = np.transpose([ref.loo_and_gcv(k, y, reg, counts) for reg in REGS])
    return {"loo_mse": loo, "gcv": gcv} | _ridge(path.best, new, x, y)


def _svm(fit, new, x, labels):
    peer = SVC(kernel="precomputed", tol=1e-6, max_iter=10**6).fit(gram(x), labels)
    return {"decision": peer.decision_function(gram(x, new["x"]))}


def _kpca(fit, new, x):
    values, scores = ref.kpca(gram(x), gram(x, new["x"]), 2)
    return {"eigenvalues": values, "scores": aligned(fit.transform(new["x"]), scores)}


def _read_kcca(fit, x, y):
    return {"correlations": fit.regularized_correlations, "scores": jnp.vstack(fit.transform(x, y))}


def _kcca(fit, new, x, y):
    grams, news = [gram(x), gram(y)], [gram(x, new["x"]), gram(y, new["y"])]
    values, scores = ref.kcca(grams, news, list(map(float, fit.reg)), 1)
    scores = aligned(_read_kcca(fit, **new)["scores"], np.vstack(scores))
    return {"correlations": values, "scores": scores}


def _mmd(x, y):
    k, n = gram(np.concatenate([x, y])), len(x)
    return ref.mmd(k[:n, :n], k[n:, n:], k[:n, n:])


def _normalized(x, y):
    return ref.normalized_hsic(gram(x), gram(y), default_reg(x))


def _kdr(fit, new, x, y):
    x = ref.without_outliers(x)
    u = (x - x.mean(axis=0)) @ np.asarray(fit.projection, float)
    k = ref.gaussian(u, u, float(fit.kernel[0].bandwidth * fit.kernel[0].scale))
    return {"objective": ref.conditional_trace(k, gram(y), float(fit.reg))}


def _gkdr(fit, new, x, y):
    x = ref.without_outliers(x)
    mean, deviation = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    z = (x - mean) / deviation
    matrix = ref.gkdr_matrix(z, gram(y, scale=2.0), 0.75 * bandwidth(z, per_column=False), 1e-4)
    values, vectors = np.linalg.eigh(matrix)
    scores = (new["x"] - mean) / deviation @ vectors[:, -1:]
    return {"eigenvalues": values[-1:], "scores": aligned(fit.transform(new["x"]), scores)}


def _kica(fit, new, x):
    """Whatever the rotation, the sources' lengths are the rows' Mahalanobis distances."""
    mean, deviation = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    whitener = np.linalg.pinv((x - mean) / deviation, rcond=1e-10) * len(x) ** 0.5
    return {"lengths": np.linalg.norm((new["x"] - mean) / deviation @ whitener, axis=1)}


def _read_kica(fit, x):
    return {"sources": fit.transform(x), "lengths": jnp.linalg.norm(fit.transform(x), axis=1)}


def _sweep(x, y):
    def cell(scale):
        return jkm.hsic(x, y, kernel=jkm.Gaussian(scale=scale), return_status=True)

    return jkm.sweep(cell, {"scale": SCALES})


def _tune(x):
    squares = jnp.square((x - x.mean(axis=0)) / x.std(axis=0))
    return jkm.tune(lambda p: jnp.square(squares**2 - p).mean(), jnp.ones_like(squares[0]))


STATUS = {"return_status": True}
METHODS = [
    Case(
        "ridge",
        paired,
        lambda fit, x, y: {"predict": fit.predict(x)},
        _ridge,
        target="y",
        predicts="predict",
    ),
    Case(
        "ridge_path",
        paired,
        lambda p, x, y: {"loo_mse": p.loo_mse, "gcv": p.gcv, "predict": p.best.predict(x)},
        _ridge_path,
        {"regs": REGS},
        target="y",
    ),
    Case(
        "spline",
        lambda x, y: {"x": x[:, 0], "y": y},
        lambda fit, x, y: {"predict": fit.predict(x)},
        lambda fit, new, x, y: {"predict": ref.spline(x, y, float(fit.reg), new["x"])},
        planned=False,
        target="y",
        predicts="predict",
    ),
    Case(
        "svm",
        two_classes,
        lambda fit, x, labels: {"decision": fit.decision(x)},
        _svm,
        {"n_classes": 2},
        planned=False,
        smooth=False,
        target="labels",
        predicts="decision",
        peer_error=1e-4,  # LIBSVM keeps the Gram matrix in float32.
    ),
    Case(
        "kpca",
        alone,
        lambda fit, x: {"eigenvalues": fit.eigenvalues, "scores": fit.transform(x)},
        _kpca,
        {"n_components": 2},
        predicts="transform",
    ),
    Case("kcca", paired, _read_kcca, _kcca),
    Case(
        "kcca_path",
        paired,
        lambda path, x, y: {"held out": path.scores} | _read_kcca(path.best, x, y),
        lambda path, new, x, y: _kcca(path.best, new, x, y),
        drawn=True,
    ),
    Case(
        "hsic", paired, _value, lambda _, new, x, y: {"value": ref.hsic(gram(x), gram(y))}, STATUS
    ),
    Case("mmd", two_samples, _value, lambda _, new, x, y: {"value": _mmd(x, y)}, STATUS),
    Case(
        "conditional_trace",
        paired,
        _value,
        lambda _, new, x, y: {"value": ref.conditional_trace(gram(x), gram(y), 1e-3)},
        STATUS,
    ),
    Case(
        "hsic_test",
        paired,
        _test,
        lambda _, new, x, y: {"statistic": ref.hsic(gram(x), gram(y))},
        smooth=False,
    ),
    Case(
        "mmd_test", two_samples, _test, lambda _, new, x, y: {"statistic": _mmd(x, y)}, smooth=False
    ),
    Case(
        "kcca_test",
        paired,
        _test,
        lambda _, new, x, y: {"statistic": np.array([_normalized(x, y)])},
        planned=False,
        smooth=False,
    ),
    Case(
        "kci_test",
        lambda x, y: {"x": x[:, 0], "y": y, "z": x[:, 1:]},
        _test,
        lambda _, new, x, y, z: {},
        planned=False,
        smooth=False,
        drawn=True,
    ),
    Case(
        "kdr",
        paired,
        lambda fit, x, y: {"objective": fit.objective, "scores": fit.transform(x)},
        _kdr,
        {"dim": 1},
        smooth=False,
        predicts="transform",
    ),
    Case(
        "gkdr",
        paired,
        lambda fit, x, y: {"eigenvalues": fit.eigenvalues, "scores": fit.transform(x)},
        _gkdr,
        {"dim": 1},
        predicts="transform",
    ),
    Case("kica", alone, _read_kica, _kica, planned=False, smooth=False, predicts="transform"),
    Case(
        "mean_embedding",
        alone,
        lambda f, x: {"values": f(x)},
        lambda _, new, x: {"values": gram(x, new["x"]).mean(axis=1)},
        planned=False,
        predicts="__call__",
    ),
    Case(
        "cross_covariance",
        paired,
        _norm,
        lambda _, new, x, y: {"norm": ref.hsic(gram(x), gram(y)) ** 0.5},
    ),
    Case(
        "normalized_cross_covariance",
        paired,
        _norm,
        lambda _, new, x, y: {"norm": _normalized(x, y) ** 0.5},
    ),
    Case(
        "conditional_covariance",
        paired,
        _norm,
        lambda _, new, x, y: {"norm": ref.conditional_norm(gram(x), gram(y), 1e-3)},
    ),
]
TOOLS = [
    Case(
        "gram",
        two_samples,
        lambda matrix, **_: {"entries": jnp.sort(matrix.ravel())},
        lambda _, new, x, y: {"entries": np.sort(gram(x, y).ravel())},
        {"kernel": jkm.Gaussian()},
        planned=False,
    ),
    Case(
        "sweep",
        paired,
        _value,
        lambda _, new, x, y: {
            "value": np.array([ref.hsic(gram(x, scale=s), gram(y, scale=s)) for s in SCALES])
        },
        function=_sweep,
        planned=False,
    ),
    Case(
        "tune",
        alone,
        lambda fit, x: {"params": fit.params, "loss": fit.loss},
        lambda _, new, x: {
            "loss": (((x - x.mean(axis=0)) / x.std(axis=0)) ** 4).var(axis=0).mean()
        },
        function=_tune,
        planned=False,
        smooth=False,
    ),
]
CASES = {case.name: case for case in METHODS + TOOLS}
