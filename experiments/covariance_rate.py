"""The empirical cross-covariance operator approaches the true one at the rate n^(-1/2)."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jkm
from experiments.report import panels, print_table, save


def operator(normals):
    x, noise = normals.T
    y = jnp.sin(2 * x) + 0.5 * noise
    return jkm.cross_covariance(x, y, kernel=jkm.Gaussian(1.0), max_rank=32)


@jax.jit
def distance(normals, truth, true_norm):
    estimate = operator(normals)
    return jnp.sqrt(estimate.hs_norm() ** 2 - 2 * estimate.hs_inner(truth) + true_norm**2)


def main(small=False):
    sizes, repeats = ((25, 800), 30) if small else ((25, 100, 400, 1600, 6400), 40)
    # A quasi-random sample converges nearly as 1/n, so it can stand in for the population.
    even = stats.qmc.MultivariateNormalQMC([0, 0], rng=0).random(2**11 if small else 2**14)
    truth, rng = operator(even), np.random.default_rng(0)
    norm = truth.hs_norm()

    def errors_at(n):
        draws = {"normals": rng.normal(size=(repeats, n, 2))}
        return jkm.sweep(lambda normals: distance(normals, truth, norm), draws)

    errors = np.array([errors_at(n) for n in sizes])
    typical = np.sqrt((errors**2).mean(axis=1))
    line = stats.linregress(np.log(sizes), np.log(typical))

    figure, (ax,) = panels(1)
    ax.loglog(sizes, errors, ".", color="lightgray")
    ax.loglog(sizes, typical, "o-", label=f"root mean square, slope {line.slope:.3f}")
    ax.loglog(sizes, 2 * typical[0] * np.sqrt(sizes[0] / np.array(sizes)), "k:", label="slope -1/2")
    ax.set(xlabel="n", ylabel=r"$\|\hat\Sigma_{YX} - \Sigma_{YX}\|_{HS}$")
    ax.legend(frameon=False)
    numbers = {"error": dict(zip(sizes, typical, strict=True)), "slope": line.slope}
    print_table("n", {"root mean square error": numbers["error"]})
    print(f"Fitted slope {line.slope:.3f}. The true operator's norm is {norm:.3f}.")
    save(figure, "covariance_rate")
    return numbers
