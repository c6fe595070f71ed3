"""The eigenproblem of canonical correlations between Gram operators.

With smoothers Rᵢ, the canonical function of view i is the ridge regression of a target tᵢ, and its
scores are `Rᵢtᵢ`. The targets solve `Σⱼ Rⱼtⱼ = λ tᵢ`, summed over j ≠ i. For two views this is
`R_X R_Y t_Y = λ² t_Y`, where λ is a singular value of the normalised cross-covariance operator.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jkm.base.precision import epsilon
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.linalg.eigen import Pencil, top_eigenpairs, top_of_matrix
from jkm.operators.base import Gram, Smoother, apply
from jkm.operators.lowrank import LowRank


class Canonical(NamedTuple):
    """The mean correlation over pairs of views, and each view's smoother and unscaled targets."""

    values: Array
    smoothers: Sequence[Smoother]
    targets: Sequence[Array]


def canonical_solver(grams: Sequence[Gram], count: int) -> Callable[[Sequence[Array]], Canonical]:
    """Do the work that does not depend on the regs, and return the function that does the rest."""
    thin = [gram for gram in grams if isinstance(gram, LowRank)]
    if len(thin) < len(grams):
        return lambda regs: _iterate(
            [g.smoother(r) for g, r in zip(grams, regs, strict=True)], count
        )
    covariances = [gram.covariance() for gram in thin]
    pairs = itertools.combinations(range(len(thin)), 2)
    crosses = {(i, j): thin[i].root.T @ thin[j].root for i, j in pairs}

    def solve(regs: Sequence[Array]) -> Canonical:
        smoothers = [g.smoother(r, c) for g, r, c in zip(thin, regs, covariances, strict=True)]
        whiteners = [smoother.whitener for smoother in smoothers]
        blocks = {(i, j): whiteners[i].T @ c @ whiteners[j] for (i, j), c in crosses.items()}
        values, axes = _whitened_axes(blocks, [len(w) for w in whiteners], count)
        scores = [g.root @ (w @ a) for g, w, a in zip(thin, whiteners, axes, strict=True)]
        return Canonical(values, smoothers, [sum(scores) - own for own in scores])

    return solve


def _whitened_axes(
    blocks: dict[tuple[int, int], Array], widths: list[int], count: int
) -> tuple[Array, list[Array]]:
    """Solve the problem in whitened features, where it is one symmetric matrix."""
    cross = blocks[0, 1]
    floor = epsilon(cross.dtype) ** 1.5
    if len(widths) == 2:
        squares, left = top_of_matrix(cross @ cross.T, count, floor)
        return safe_sqrt(squares), [left, safe_divide(cross.T @ left, safe_sqrt(squares))]
    views = list(enumerate(widths))
    zeros = {(i, j): jnp.zeros((a, b), cross.dtype) for i, a in views for j, b in views}
    upper = jnp.block([[(zeros | blocks)[i, j] for j, _ in views] for i, _ in views])
    values, vectors = top_of_matrix(upper + upper.T, count, floor**0.5)
    return values / (len(widths) - 1), jnp.split(vectors, np.cumsum(widths)[:-1])


def _iterate(smoothers: list[Smoother], count: int) -> Canonical:
    gram, views = smoothers[0].gram, len(smoothers)
    noise = jnp.array([safe_divide(s.gram.rounding(), s.shift) for s in smoothers]).sum() / 16
    floor = lax.stop_gradient(noise + 16 * epsilon(gram.sample.dtype))
    if any(getattr(s.gram, "sketch", None) is not None for s in smoothers):
        floor += gram.tol / 16  # An iterative smoother's error does not shrink with the eigenvalue.
    if views == 2:
        x, y = (Partial(apply, smoother) for smoother in smoothers)
        squares, target = top_eigenpairs(Pencil(x, gram.tol, floor, y), gram.n, count)
        return Canonical(safe_sqrt(squares), smoothers, [y(target), target])
    others = Partial(
        _sum_of_others, jnp.ones((views, views), floor.dtype) - jnp.eye(views, dtype=floor.dtype)
    )
    pencil = Pencil(others, gram.tol, floor, Partial(_smooth_each, smoothers))
    values, targets = top_eigenpairs(pencil, views * gram.n, count)
    return Canonical(values / (views - 1), smoothers, jnp.split(targets, views))


def _sum_of_others(pattern: Array, stacked: Array) -> Array:
    return (pattern @ stacked.reshape(len(pattern), -1)).reshape(stacked.shape)


def _smooth_each(smoothers: list[Smoother], stacked: Array) -> Array:
    parts = jnp.split(stacked, len(smoothers))
    return jnp.vstack([smoother @ part for smoother, part in zip(smoothers, parts, strict=True)])
