"""Regressions in which y depends on x through a known subspace."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jkm.base.status import JKMError

Generator = np.random.Generator


class Reduction(NamedTuple):
    """A draw in which `y ⊥ x` given `x @ basis`. The basis is orthonormal."""

    x: np.ndarray
    y: np.ndarray
    basis: np.ndarray


def _rational(rng: Generator, n: int = 100) -> Reduction:
    x = rng.normal(size=(n, 4))
    y = x[:, 0] / (0.5 + (x[:, 1] + 1.5) ** 2) + (1 + x[:, 1]) ** 2
    return Reduction(x, y + 0.4 * rng.normal(size=n), np.eye(4, 2))


def _corner(rng: Generator, n: int = 100) -> Reduction:
    x = rng.uniform(size=(2 * n + 50, 4))
    x = x[x.max(axis=1) > 0.7][:n]
    y = np.sin(np.pi * x[:, 1] + 1) ** 2
    return Reduction(x, y + 0.2 * rng.normal(size=n), np.eye(4)[:, [1]])


def _variance(rng: Generator, n: int = 500) -> Reduction:
    x = rng.normal(size=(n, 10))
    return Reduction(x, x[:, 0] ** 2 * rng.normal(size=n) / 2, np.eye(10, 1))


def _wave(rng: Generator, n: int = 200) -> Reduction:
    x, basis = rng.uniform(-1, 1, (n, 10)), np.eye(10, 2) @ [[1], [2]] / 5**0.5
    u = x @ basis[:, 0]
    return Reduction(x, u * np.sin(5**0.5 * u) + 0.1 * rng.normal(size=n), basis)


def _product(rng: Generator, n: int = 200) -> Reduction:
    x, basis = rng.uniform(-1, 1, (n, 10)), np.eye(10, 2) @ [[1, 1], [1, -1]] / 2**0.5
    u, v = (x @ basis).T
    return Reduction(x, (u**3 + v) * (u - v**3) + 0.1 * rng.normal(size=n), basis)


def _ring(rng: Generator, n: int = 200) -> Reduction:
    covariance = 0.5 ** np.abs(np.arange(10) - np.arange(10)[:, None])
    x = rng.normal(size=(n, 10)) @ np.linalg.cholesky(covariance).T
    return Reduction(x, x[:, 0] ** 2 + x[:, 1] ** 2 > 1.4, np.eye(10, 2))


def _wide(rng: Generator, n: int = 300) -> Reduction:
    x = rng.normal(size=(n, 30))
    return Reduction(x, np.sin(2 * x[:, 0]) + 0.2 * rng.normal(size=n), np.eye(30, 1))


def _linear(rng: Generator, n: int = 200) -> Reduction:
    x = rng.normal(size=(n, 10))
    return Reduction(x, x[:, 0] + 2 * rng.normal(size=n), np.eye(10, 1))


_MODELS = _rational, _corner, _variance, _wave, _product, _ring, _wide, _linear
REDUCTIONS: dict[str, Callable[..., Reduction]] = {f.__name__[1:]: f for f in _MODELS}


def reduction(name: str, n: int | None = None, *, seed: int = 0) -> Reduction:
    """Draw from one of the models in `REDUCTIONS`. E is standard normal.

    | `name` | x | y | Default n |
    |---|---|---|---|
    | `rational` | N(0, I₄) | `x₁/(0.5 + (x₂+1.5)²) + (1+x₂)² + 0.4E` | 100 |
    | `corner` | uniform on [0,1]⁴ less [0,0.7]⁴ | `sin²(πx₂+1) + 0.2E` | 100 |
    | `variance` | N(0, I₁₀) | `x₁²E/2` | 500 |
    | `wave` | uniform on [-1,1]¹⁰ | `u·sin(√5u) + 0.1E`, `u = (x₁+2x₂)/√5` | 200 |
    | `product` | the same | `(u³+v)(u-v³) + 0.1E`, `u, v = (x₁ ± x₂)/√2` | 200 |
    | `ring` | 10 Gaussians, correlated `0.5^abs(i-j)` | whether `x₁² + x₂² > 1.4` | 200 |
    | `wide` | N(0, I₃₀) | `sin(2x₁) + 0.2E` | 300 |
    | `linear` | N(0, I₁₀) | `x₁ + 2E` | 200 |
    """
    if name not in REDUCTIONS:
        raise JKMError(f"`name` is {name!r}. Pass one of {list(REDUCTIONS)}.")
    return REDUCTIONS[name](np.random.default_rng(seed), *([] if n is None else [n]))


def subspace_error(a: np.ndarray, b: np.ndarray) -> float:
    """Return `‖AAᵀ - BBᵀ‖_F` for two orthonormal bases."""
    a, b = np.asarray(a), np.asarray(b)
    return float(np.linalg.norm(a @ a.T - b @ b.T))
