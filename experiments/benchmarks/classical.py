"""The support vector machine and the smoothing spline."""

import numpy as np

import jkm
from experiments.benchmarks.job import Job
from experiments.benchmarks.regression import TEST_ROWS


def support_vector_machine(n=10_000, columns=10):
    from sklearn.svm import SVC

    rng = np.random.default_rng(7)
    x = rng.normal(size=(n + TEST_ROWS, columns))
    labels = np.sin(2 * x[:n, 0]) + x[:n, 1] * x[:n, 2] + rng.normal(size=n) > 0
    kernel, peer = jkm.Gaussian((columns / 2) ** 0.5), SVC(gamma=1 / columns)
    return Job(
        f"n = {n:,}, {columns} columns, noisy labels",
        "scikit-learn `SVC`",
        2,
        lambda: jkm.svm(x[:n], labels, kernel=kernel).decision(x[n:]),
        lambda: peer.fit(x[:n], labels).decision_function(x[n:]),
    )


def smoothing_spline(n=20_000):
    from scipy.interpolate import make_smoothing_spline

    # SciPy needs sorted x without near ties, and looks for `lam` only below n.
    rng = np.random.default_rng(7)
    x = (np.arange(n) + rng.uniform(0, 0.8, n)) * 100 / n
    y, new = np.sin(x) + 0.3 * rng.normal(size=n), rng.uniform(x[0], x[-1], TEST_ROWS)
    return Job(
        f"n = {n:,}, GCV",
        "SciPy `make_smoothing_spline`",
        10,
        lambda: jkm.spline(x, y).predict(new),
        lambda: make_smoothing_spline(x, y)(new),
    )


JOBS = {"svm": support_vector_machine, "spline": smoothing_spline}
