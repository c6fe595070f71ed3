"""Adding V to U lowers the trace of Y's conditional covariance only if Y depends on V given U."""

import jax
import jax.numpy as jnp
import numpy as np

import jkm
from experiments.report import panels, print_table, save

STRENGTHS = 0.0, 0.1, 0.2, 0.4, 0.6, 0.8


@jax.jit
def traces(strength, normals):
    """V always depends on U, and so on Y. Its own part reaches Y with this strength."""
    u, own, noise = normals.T
    v, y = (u + own) / 2**0.5, jnp.tanh(2 * u) + strength * own + 0.3 * noise
    given = u, jnp.stack([u, v], axis=1)
    return jnp.stack([jkm.conditional_trace(x, y, kernel=jkm.Gaussian(1.0)) for x in given])


def main(small=False):
    n, repeats = (200, 3) if small else (1000, 20)
    normals = np.random.default_rng(0).normal(size=(repeats, n, 3))
    results = np.asarray(jkm.sweep(traces, {"strength": STRENGTHS, "normals": normals}))

    figure, (ax,) = panels(1)
    labels = r"Tr $\Sigma_{YY|U}$", r"Tr $\Sigma_{YY|(U,V)}$"
    for label, each in zip(labels, results.T, strict=True):
        ax.plot(STRENGTHS, each.mean(axis=0), "o-", label=label)
        ax.fill_between(STRENGTHS, each.min(axis=0), each.max(axis=0), alpha=0.2)
    ax.set(xlabel="strength of V's own effect (at 0, Y ⊥ V given U)", ylabel="trace", ylim=0)
    ax.legend(frameon=False)
    numbers = {
        strength: {"given U": alone, "given U and V": both, "ratio": both / alone}
        for strength, (alone, both) in zip(STRENGTHS, results.mean(axis=1), strict=True)
    }
    print_table("Strength", numbers)
    save(figure, "conditional_independence")
    return numbers
