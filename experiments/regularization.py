"""A line underfits a few noisy points, interpolation swings far out, and ridge fits."""

import numpy as np

import jkm
from experiments.report import panels, print_table, save


def truth(x):
    return np.sin(2 * np.pi * x)


def main(small=False):
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(size=14))
    y = truth(x) + 0.2 * rng.normal(size=len(x))
    grid = np.linspace(x[0], x[-1], 100 if small else 1000)

    kernel = jkm.Gaussian(0.12)
    fits = {
        "least-squares line": jkm.ridge(x, y, kernel=jkm.Linear(), reg=0),
        "interpolation": jkm.ridge(x, y, kernel=kernel, reg=0, intercept=False),
        "ridge": jkm.ridge(x, y, kernel=kernel, reg=0.1 / len(x), intercept=False),
    }
    numbers = {}
    figure, axes = panels(3, sharey=True)
    for ax, (name, fit) in zip(axes, fits.items(), strict=True):
        curve = np.asarray(fit.predict(grid))
        numbers[name] = {
            "training error": np.sqrt(np.mean((np.asarray(fit.predict(x)) - y) ** 2)),
            "true error": np.sqrt(np.mean((curve - truth(grid)) ** 2)),
            "largest value": np.abs(curve).max(),
        }
        ax.plot(grid, truth(grid), "--", color="gray", label="truth")
        ax.plot(grid, curve, label="fit")
        ax.plot(x, y, "ko", markersize=4)
        ax.set(title=name.capitalize(), xlabel="x", ylim=(-2.5, 2.5))
    axes[0].set_ylabel("y")
    axes[0].legend(frameon=False)
    print_table("Fit", numbers)
    save(figure, "regularization")
    return numbers
