"""Draws of (x, y, z) for which it is known whether x and y are independent given z."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jkm.base.status import JKMError


class Triple(NamedTuple):
    """A draw, and whether `x ⊥ y` given z holds for its model."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    independent: bool


class _Parts(NamedTuple):
    z: np.ndarray
    a: np.ndarray
    f: np.ndarray  # The mean of x.
    g: np.ndarray  # The mean of y.
    u: np.ndarray  # The noise of x.
    v: np.ndarray  # The noise of y.
    c: np.ndarray  # A hidden common cause.


_Model = Callable[[_Parts], tuple[np.ndarray, np.ndarray]]
_NULLS: dict[str, _Model] = {
    "null": lambda p: (p.f + p.u, p.g + p.v),
    "one_column": lambda p: (p.f + p.u, p.g + p.v),
    "discrete": lambda p: (p.f + p.u, p.g + p.v),
    "heavy_tails": lambda p: (p.f + p.u, p.g + p.v),
    "post_nonlinear": lambda p: (np.exp(p.f + p.u), np.tanh(p.g + p.v)),
    "growing_noise": lambda p: (p.f + (0.5 + abs(p.a)) * p.u, p.g + (0.5 + abs(p.a)) * p.v),
    "unrelated": lambda p: (p.u, p.v),
    "additive": lambda p: (
        np.sin(2 * p.z).sum(1) / 2 + p.u,
        (np.tanh(p.z) + p.z**2 / 2).sum(1) / 2 + p.v,
    ),
    "equal_means": lambda p: (p.f + p.u, p.f + p.v),
    "noiseless": lambda p: (p.f, p.g),
}
_ALTERNATIVES: dict[str, _Model] = {
    "common_cause": lambda p: (p.f + p.u + 0.15 * p.c, p.g + p.v + 0.15 * p.c),
    "switching": lambda p: (p.f + p.u + 0.25 * p.c, p.g + p.v + 0.25 * p.c * np.sign(p.z[:, 0])),
    "common_scale": lambda p: (p.f + p.u * np.exp(0.6 * p.c), p.g + p.v * np.exp(0.6 * p.c)),
    "fast_link": lambda p: (p.f + p.u, p.g + p.v + 0.15 * np.cos(3 * (p.f + p.u))),
}
CONDITIONALS = (*_NULLS, *_ALTERNATIVES)


def conditional(name: str, n: int = 400, columns: int = 3, *, seed: int = 0) -> Triple:
    """Draw from one of the models in `CONDITIONALS`.

    In `null`, z is standard normal, `a = Σz/√columns`, `x = sin 2a + 0.3e` and
    `y = tanh a + a²/2 + 0.3e'`. The next nine vary it and keep the independence: `one_column` has
    `a = z₁`, `discrete` rounds z, and `heavy_tails` has Student noise with 2.5 degrees of freedom.
    The last four break it, three of them through a hidden standard normal.
    """
    if name not in CONDITIONALS:
        raise JKMError(f"`name` is {name!r}. Pass one of {list(CONDITIONALS)}.")
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, columns))
    z = z.round() if name == "discrete" else z
    a = z[:, 0] if name == "one_column" else z.sum(axis=1) / columns**0.5
    u, v = 0.3 * (rng.standard_t(2.5, (2, n)) if name == "heavy_tails" else rng.normal(size=(2, n)))
    parts = _Parts(z, a, np.sin(2 * a), np.tanh(a) + a**2 / 2, u, v, rng.normal(size=n))
    return Triple(*(_NULLS | _ALTERNATIVES)[name](parts), z, name in _NULLS)
