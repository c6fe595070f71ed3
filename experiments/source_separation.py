"""The Amari error of kernel ICA beside FastICA and Picard."""

import warnings

import numpy as np

import jkm
from experiments.report import panels, print_table, save

FIRST_SEED = 10_000


def unmixings(x):
    from picard import picard
    from sklearn.decomposition import FastICA

    with warnings.catch_warnings(action="ignore"):  # Both peers warn when they do not converge.
        whitening, rotation, _ = picard(x.T, random_state=0)
        fast = FastICA(random_state=0).fit(x).components_
    return {"kica": jkm.kica(x).unmixing, "FastICA": fast, "Picard": rotation @ whitening}


def main(small=False):
    counts, draws = ((2,), 5) if small else ((2, 4, 8), 40)
    figure, axes = panels(len(counts), sharey=True)
    rows = {}
    for count, axis in zip(counts, axes, strict=True):
        errors = {}
        for seed in range(FIRST_SEED, FIRST_SEED + draws):
            x, _, mixing = jkm.datasets.mixture(count, seed=seed)
            for name, unmixing in unmixings(x).items():
                errors.setdefault(name, []).append(jkm.datasets.amari_error(unmixing, mixing))
        rows[count] = {name: np.mean(values) for name, values in errors.items()}
        axis.boxplot(errors.values(), tick_labels=errors.keys(), showmeans=True)
        axis.set(title=f"{count} sources, n = 1,000", yscale="log")
    axes[0].set_ylabel("Amari error")
    print_table("Sources", rows)
    save(figure, "source_separation")
    return rows
