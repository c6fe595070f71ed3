"""A whole process that imports its library and fits 500 rows. Its memory is not counted."""

import subprocess
import sys
from functools import partial

from experiments.benchmarks.job import Job

DATA = (
    "import numpy as np; x = np.random.default_rng(7).normal(size=(500, 10)); y = np.sin(x[:, 0])"
)
PEER = "from sklearn.kernel_ridge import KernelRidge as K; fit = K(0.5, kernel='rbf').fit(x, y)"
OURS = "import jax, jkm; jax.config.update('jax_enable_x64', True); fit = jkm.ridge(x, y, {})"


def process(fit):
    script = f"{DATA}; {fit}; print(fit.predict(x)[0])"
    return float(subprocess.check_output([sys.executable, "-c", script]))


def whole_process(name, settings):
    return Job(
        f"whole process, n = 500, {name}",
        "scikit-learn `KernelRidge`",
        0.4,
        lambda: process(OURS.format(settings)),
        lambda: process(PEER),
    )


JOBS = {
    "start": partial(
        whole_process,
        "the peer's settings",
        "kernel=jkm.Gaussian(5**0.5), reg=1e-3, intercept=False",
    ),
    "start-default": partial(whole_process, "with its own bandwidth and reg", ""),
}
