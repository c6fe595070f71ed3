"""KDR beside its peers on eight simulations, and its projection of the wine table."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier

import jkm
from experiments import sliced
from experiments.report import panels, print_table, save

PEERS = {"SIR": sliced.inverse_regression, "SAVE": sliced.average_variance}


def installed_peers():
    try:
        from mogp_emulator import gKDR
    except ImportError:
        print("mogp-emulator is not installed, so its gKDR is left out.")
        return PEERS
    return PEERS | {"mogp gKDR": lambda x, y, dim: gKDR(x, y, K=dim, EPS=1e-4).B[:, :dim]}


def errors(model, repeats, peers):
    """Return each method's distances from the true subspace, one for each draw."""
    draws = [jkm.datasets.reduction(model, seed=seed) for seed in range(repeats)]
    # KDR is called one draw at a time: on concrete data it can use low-rank Gram matrices, and a
    # batch of searches would wait for its slowest at every step.
    methods = {"KDR": lambda x, y, dim: jkm.kdr(x, y, dim).basis} | peers
    return {
        name: [
            jkm.datasets.subspace_error(method(x, y.astype(float), truth.shape[1]), truth)
            for x, y, truth in draws
        ]
        for name, method in methods.items()
    }


def wine(axes, name, method):
    """Project on half of the wines, and classify the others by their neighbours in the plane."""
    x, labels = load_wine(return_X_y=True)
    x = (x - x[::2].mean(axis=0)) / x[::2].std(axis=0)
    planes = {
        "PCA": x @ np.linalg.svd(x[::2])[2][:2].T,
        name: np.asarray(method(x[::2], labels[::2].astype(str), 2).transform(x)),
    }
    accuracy = {}
    for ax, (title, plane) in zip(axes, planes.items(), strict=True):
        neighbors = KNeighborsClassifier().fit(plane[::2], labels[::2])
        accuracy[title] = neighbors.score(plane[1::2], labels[1::2])
        colors = np.array([f"C{4 + 2 * label}" for label in labels])
        ax.scatter(*plane[::2].T, s=14, c=colors[::2], alpha=0.3, linewidths=0)
        ax.scatter(*plane[1::2].T, s=18, c=colors[1::2], marker="x")
        ax.set_title(f"Wines by {title} (crosses held out)")
    return accuracy


def main(small=False):
    models, repeats = (["corner"], 4) if small else (list(jkm.datasets.REDUCTIONS), 20)
    peers = PEERS if small else installed_peers()
    results = {model: errors(model, repeats, peers) for model in models}
    numbers = {
        summary.__name__: {m: {k: summary(v) for k, v in row.items()} for m, row in results.items()}
        for summary in (np.mean, np.median)
    }
    for name, table in numbers.items():
        print_table(f"{name.capitalize()} error", table)

    figure, (bars, *planes) = panels(3, width_ratios=[1.6, 1, 1])
    for i, method in enumerate(["KDR", *peers]):
        heights = [numbers["mean"][model][method] for model in models]
        bars.bar(np.arange(len(models)) + 0.2 * (i - 1.5), heights, 0.2, label=method)
    bars.set_xticks(range(len(models)), models, fontsize=9)
    bars.set(title="Mean distance from the true subspace", ylim=(0, 2.1))
    bars.legend(frameon=False, ncols=4, fontsize=9)
    # Compiling the search for a second shape would take most of a small run.
    numbers["wine"] = wine(planes, "gKDR", jkm.gkdr) if small else wine(planes, "KDR", jkm.kdr)
    print_table("Wine", {"held-out accuracy": numbers["wine"]})
    save(figure, "dimension_reduction")
    return numbers
