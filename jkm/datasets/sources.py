"""Linear mixtures of independent sources."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_DENSITIES: list[Callable[[np.random.Generator, int], np.ndarray]] = [
    lambda rng, n: rng.standard_t(3, n),
    lambda rng, n: rng.laplace(size=n),
    lambda rng, n: rng.uniform(size=n),
    lambda rng, n: rng.exponential(size=n),
    lambda rng, n: rng.gamma(4, size=n),
    lambda rng, n: rng.choice([-1, 1], n) + 0.4 * rng.normal(size=n),
    lambda rng, n: rng.choice([0, 1], n, p=[0.75, 0.25]) + 0.25 * rng.normal(size=n),
    lambda rng, n: rng.choice([-1, 0, 1], n, p=[0.25, 0.5, 0.25]) + 0.2 * rng.normal(size=n),
]


class Mixture(NamedTuple):
    """`x = sources @ mixing.T`, with sources of zero mean and unit variance."""

    x: np.ndarray
    sources: np.ndarray
    mixing: np.ndarray


def mixture(count: int, n: int = 1000, *, seed: int = 0) -> Mixture:
    """Mix `count` sources, each from a random heavy-tailed, uniform, skewed or multimodal density.

    The mixing matrix has singular values between 1 and 2.
    """
    rng = np.random.default_rng(seed)
    sources = np.stack(
        [_DENSITIES[i](rng, n) for i in rng.integers(len(_DENSITIES), size=count)], 1
    )
    sources = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    left, _, right = np.linalg.svd(rng.normal(size=(count, count)))
    mixing = left * rng.uniform(1, 2, count) @ right
    return Mixture(sources @ mixing.T, sources, mixing)


def amari_error(unmixing: np.ndarray, mixing: np.ndarray) -> float:
    """Return how far `unmixing @ mixing` is from a scaled permutation, between 0 and 1."""
    p = np.abs(np.asarray(unmixing) @ mixing)
    excess = sum((p.sum(axis) / p.max(axis) - 1).sum() for axis in (0, 1))
    return float(excess / (2 * len(p) * max(len(p) - 1, 1)))
