"""Kernel CCA against the truth as n grows, for ε = c·n^(-a) with a on both sides of 1/3."""

import jax
import jax.numpy as jnp
import numpy as np

import jkm
from experiments.report import panels, print_table, save

CORRELATION, CONSTANT = 0.6, 0.1
EXPONENTS = {"1/6": 1 / 6, "1/4": 1 / 4, "1/2": 1 / 2, "1": 1.0, "2": 2.0}
KERNEL = jkm.Gaussian(1.0)
# In one dimension this rank leaves out only rounding, and keeps a traced fit linear in n.
RANK = 32
# Gauss-Hermite quadrature stands in for the standard normal distribution.
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
WEIGHTS /= WEIGHTS.sum()


def true_direction():
    """Return the unit singular function `Σ_XX^(1/2) f`, where for a normal pair `f(x) = x`."""
    centering = np.sqrt(WEIGHTS)[:, None] * (np.eye(len(NODES)) - WEIGHTS)
    gram = np.asarray(jkm.gram(KERNEL, NODES))
    values, vectors = np.linalg.eigh(centering @ gram @ centering.T)
    values, vectors = values[values > 1e-10], vectors[:, values > 1e-10]
    whitened = vectors / np.sqrt(values) @ vectors.T @ centering @ NODES
    return jkm.RKHSFunction(KERNEL, NODES, centering.T @ whitened)


def main(small=False):
    sizes, repeats = ((50, 800), 8) if small else ((50, 400, 3200, 25_600), 20)
    rng, truth = np.random.default_rng(0), true_direction()
    covariance = [[1, CORRELATION], [CORRELATION, 1]]

    @jax.jit
    def compare(reg, pairs):
        fit = jkm.kcca(pairs[:, 0], pairs[:, 1], kernel=KERNEL, reg=reg, rank=RANK)
        alignment, values = fit.directions[0].inner(truth)[0], fit.functions[0](NODES)[:, 0]
        error = jnp.sign(alignment) * (values - WEIGHTS @ values) - NODES
        return fit.status, jnp.stack([jnp.abs(alignment), jnp.sqrt(WEIGHTS @ error**2)])

    medians = []
    for n in sizes:
        regs = [CONSTANT * n**-a for a in EXPONENTS.values()]
        draws = rng.multivariate_normal([0, 0], covariance, (repeats, n))
        _, results = jkm.check(jkm.sweep(compare, {"reg": regs, "pairs": draws}))
        medians.append(np.median(results, axis=1))

    numbers = {}
    figure, axes = panels(2)
    titles = {"inner product": "Singular function, in the RKHS", "L² error": "Canonical function"}
    for ax, (name, title), curves in zip(axes, titles.items(), np.transpose(medians), strict=True):
        numbers[name] = {}
        for (label, a), curve in zip(EXPONENTS.items(), curves, strict=True):
            ax.semilogx(sizes, curve, "o-" if a < 1 / 3 else "s--", label=f"a = {label}")
            numbers[name][label] = dict(zip(sizes, curve, strict=True))
        ax.set(title=title, xlabel="n", ylabel=f"median {name}")
        print_table(f"Median {name}, by a and n", numbers[name])
    axes[1].set_yscale("log")
    axes[0].legend(frameon=False, title="solid: a < 1/3", loc="lower right")
    save(figure, "cca_consistency")
    return numbers
