"""The tests of independence."""

import numpy as np

import jkm
from experiments.benchmarks.job import Job


def both_pvalues(ours, theirs):
    return f"p = {ours:.2g} and {theirs:.2g}"


def weakly_dependent(n, columns):
    x, y = np.random.default_rng(7).normal(size=(2, n, columns))
    return x, y + 2 * x / n**0.5


def permutations(n=1000):
    from hyppo.independence import Hsic

    x, y = weakly_dependent(n, 2)
    return Job(
        f"200 permutations, n = {n:,}, 2 columns",
        "hyppo `Hsic`",
        50,
        lambda: jkm.hsic_test(x, y, permutations=200).pvalue,
        lambda: Hsic().test(x, y, reps=200, auto=False).pvalue,
        both_pvalues,
    )


def default_null(n=4000):
    from causallearn.utils.KCI.KCI import KCI_UInd

    x, y = weakly_dependent(n, 1)
    return Job(
        f"default null, n = {n:,}, 1 column",
        "causal-learn `KCI_UInd`",
        20,
        lambda: jkm.hsic_test(x, y).pvalue,
        lambda: KCI_UInd().compute_pvalue(x, y)[0],
        both_pvalues,
    )


def conditional(n=2000):
    from causallearn.utils.KCI.KCI import KCI_CInd

    x, y, z, _ = jkm.datasets.conditional("null", n, 2, seed=1007)
    return Job(
        f"a true null, n = {n:,}, 2 columns of z",
        "causal-learn `KCI_CInd`",
        20,
        lambda: jkm.kci_test(x, y, z).pvalue,
        lambda: KCI_CInd().compute_pvalue(x[:, None], y[:, None], z)[0],
        both_pvalues,
    )


JOBS = {"hsic-permutations": permutations, "hsic-test": default_null, "kci-test": conditional}
