"""Kernel CCA finds a nonlinear link between two views, where linear CCA finds nothing."""

import numpy as np

import jkm
from experiments.report import panels, print_table, save


def views(n, seed):
    """Return a shared angle, a noisy circle, and a curve with no linear relation to it."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(-np.pi, np.pi, n)
    x = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    y = np.stack([np.cos(2 * angle), np.sin(3 * angle)], axis=1)
    return angle, x + 0.05 * rng.normal(size=x.shape), y + 0.1 * rng.normal(size=y.shape)


def main(small=False):
    n = 150 if small else 1000
    (_, x, y), (angle, x_new, y_new) = views(n, seed=0), views(n, seed=1)
    fits = {"linear CCA": jkm.kcca(x, y, kernel=jkm.Linear(), reg=0), "kernel CCA": jkm.kcca(x, y)}

    figure, axes = panels(4)
    style = {"c": angle, "cmap": "hsv", "s": 5}
    for ax, name, view in zip(axes, "xy", (x_new, y_new), strict=False):
        ax.scatter(*view.T, **style)
        ax.set(title=f"View {name}, by shared angle", xlabel=f"${name}_1$", ylabel=f"${name}_2$")
    numbers = {}
    for ax, (name, fit) in zip(axes[2:], fits.items(), strict=True):
        held_out = float(fit.correlate(x_new, y_new)[0])
        numbers[name] = {"training": float(fit.correlations[0]), "held out": held_out}
        ax.scatter(*fit.transform(x_new, y_new), **style)
        ax.set(title=f"Held-out {name}: r = {held_out:.2f}", xlabel="f(x)", ylabel="g(y)")
    print_table("Correlation", numbers)
    save(figure, "nonlinear_cca")
    return numbers
