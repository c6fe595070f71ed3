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

from jkm.base.precision import RESOLUTION, epsilon
from jkm.base.status import Status, first, unless
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.linalg.eigen import Pencil, probes, top_eigenpairs, top_of_matrix
from jkm.linalg.tall import inner
from jkm.operators.base import Gram, Smoother
from jkm.operators.lowrank import LowRank
from jkm.operators.streamed import IterativeSmoother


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
    crosses = {(i, j): inner(thin[i].root, thin[j].root) for i, j in pairs}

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
    if len(widths) == 2:
        squares, left = top_of_matrix(cross @ cross.T, count)
        return safe_sqrt(squares), [left, safe_divide(cross.T @ left, safe_sqrt(squares))]
    views = list(enumerate(widths))
    zeros = {(i, j): jnp.zeros((a, b), cross.dtype) for i, a in views for j, b in views}
    upper = jnp.block([[(zeros | blocks)[i, j] for j, _ in views] for i, _ in views])
    values, vectors = top_of_matrix(upper + upper.T, count)
    return values / (len(widths) - 1), jnp.split(vectors, np.cumsum(widths)[:-1])


def _iterate(smoothers: list[Smoother], count: int) -> Canonical:
    """Solve by Lanczos, on smoothers that are scaled to a norm near 1."""
    gram, views = smoothers[0].gram, len(smoothers)
    gains = lax.stop_gradient(jnp.array([_gain(smoother) for smoother in smoothers]))
    gains = gains if views == 2 else jnp.full_like(gains, gains.max())
    scaled = [Partial(_smooth, s, gain) for s, gain in zip(smoothers, gains, strict=True)]

    noise = jnp.array([smoother.noise for smoother in smoothers])
    # A solve may succeed where R as a whole is lost, and every eigenvalue would pass for zero.
    lost = unless(~(RESOLUTION * noise >= 1), Status.UNRESOLVED)
    smoothers = [s.replace(status=first(s.status, lost[i])) for i, s in enumerate(smoothers)]
    floor = safe_divide(noise, gains).sum() / 16 + 16 * epsilon(gains.dtype)
    if any(isinstance(smoother, IterativeSmoother) for smoother in smoothers):
        floor += gram.tol / 64  # The error of an inexact solve does not shrink with the eigenvalue.
    floor = lax.stop_gradient(floor)

    if views == 2:
        pencil = Pencil(scaled[0], gram.tol, floor, scaled[1])
        squares, target = top_eigenpairs(pencil, gram.n, count)
        return Canonical(safe_sqrt(squares * gains.prod()), smoothers, [scaled[1](target), target])
    others = Partial(_sum_of_others, 1 - jnp.eye(views, dtype=floor.dtype))
    pencil = Pencil(others, gram.tol, floor, Partial(_smooth_each, scaled))
    values, targets = top_eigenpairs(pencil, views * gram.n, count)
    return Canonical(values * gains[0] / (views - 1), smoothers, jnp.split(targets, views))


def _gain(smoother: Smoother) -> Array:
    """Estimate the norm of R, from one step of the power method on G."""
    gram = smoother.gram
    image = gram @ probes(gram.n, 1, gram.sample.dtype)
    norm = jnp.linalg.norm(gram @ safe_divide(image, jnp.linalg.norm(image)))
    return jnp.where(norm > gram.rounding(), norm / (norm + smoother.shift), 0)


def _smooth(smoother: Smoother, gain: Array, b: Array) -> Array:
    return safe_divide(smoother @ b, gain)


def _sum_of_others(pattern: Array, stacked: Array) -> Array:
    return (pattern @ stacked.reshape(len(pattern), -1)).reshape(stacked.shape)


def _smooth_each(smoothers: list[Partial], stacked: Array) -> Array:
    parts = jnp.split(stacked, len(smoothers))
    return jnp.vstack([smooth(part) for smooth, part in zip(smoothers, parts, strict=True)])
