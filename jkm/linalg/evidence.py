"""Ridge regression on blocks of features, with a penalty for each block by marginal likelihood.

The penalties are MacKay's fixed point: a block's penalty is the noise variance, times its degrees
of freedom, over the squared norm of its weights. A block that explains nothing drops out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.precision import epsilon
from jkm.linalg.direct import cholesky, invert_lower

# The range of a penalty, for features and targets of about unit size.
PENALTIES = 1e-6, 1e4
# Blocks overlap, so each feature's own square is raised by this many roundings. Where ties make
# them equal and the factorisation fails, that grows by the second factor.
JITTER, RETRY = 128, 8
# A row that alone fixes its fit has no left-out residual, and counts as having this leverage.
MOST_LEVERAGE = 0.99


class LeftOut(NamedTuple):
    """Leave-one-out residuals, and for each row its leverage and its expected `misfit`.

    The misfit is the share of a residual's variance that the prior puts down to the true function.
    The hat matrix is `root @ root.T`, plus 1/n for the mean.
    """

    residuals: Array
    leverages: Array
    misfit: Array
    root: Array


class BlockRidge(NamedTuple):
    """A fit on centred `features`, for which `whitener @ whitener.T` inverts the normal matrix."""

    features: Array
    penalties: Array
    whitener: Array
    weights: Array
    residuals: Array

    @classmethod
    def of(
        cls, blocks: Sequence[Array], y: Array, updates: Array | int, start: Array | None = None
    ) -> BlockRidge:
        """Fit the columns of y with shared penalties, which are updated from `start`.

        A block is (n, p), or (n, count, p) for that many with a penalty each.
        """
        sizes = _sizes(blocks)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        members = (np.arange(len(sizes))[:, None] == owners).astype(y.dtype)
        features = jnp.hstack([block.reshape(len(y), -1) for block in blocks])
        features, y = features - features.mean(axis=0), y - y.mean(axis=0)
        normal, moments, total = features.T @ features, features.T @ y, jnp.square(y).sum()
        eps = epsilon(y.dtype)

        def update(state: tuple[Array, ...]) -> tuple[Array, ...]:
            done, jitter, penalties, _, _ = state
            shifts = penalties[owners] + jitter * jnp.diag(normal)
            whitener = invert_lower(cholesky(normal + jnp.diag(shifts))).T
            weights = whitener @ (whitener.T @ moments)
            freedom = members @ (1 - shifts * jnp.square(whitener).sum(axis=1))
            norms = members @ jnp.square(weights).sum(axis=1)
            left = jnp.maximum(total - (weights * moments).sum() - penalties @ norms, eps * total)
            noise = left / jnp.maximum(len(y) - 1 - freedom.sum(), 1)
            is_used = (norms > 0) & (freedom > JITTER * eps)
            better = jnp.clip(jnp.where(is_used, noise * freedom / norms, jnp.inf), *PENALTIES)
            ok = jnp.isfinite(freedom.sum())
            jitter, penalties = jnp.where(ok, 1, RETRY) * jitter, jnp.where(ok, better, penalties)
            return done + ok, jitter, penalties, whitener, weights

        start = jnp.ones(len(sizes), y.dtype) if start is None else start
        jitter = jnp.asarray(JITTER * eps, y.dtype)
        state: tuple[Array, ...] = jnp.zeros((), jnp.int32), jitter, start, normal, moments
        *_, penalties, whitener, weights = lax.while_loop(
            lambda state: (state[0] <= updates) & (state[1] < 1), update, state
        )
        return cls(features, penalties, whitener, weights, y - features @ weights)

    @classmethod
    def unfitted(cls, blocks: Sequence[Array], y: Array) -> BlockRidge:
        """Return the fit that has no weights yet. Only the shapes of the blocks count."""
        sizes = _sizes(blocks)
        shapes = (len(y), sum(sizes)), (sum(sizes),) * 2, (sum(sizes), y.shape[1])
        features, whitener, weights = (jnp.zeros(shape, y.dtype) for shape in shapes)
        return cls(features, jnp.ones(len(sizes), y.dtype), whitener, weights, y)

    def left_out(self) -> LeftOut:
        """Return what leaving out each row in turn gives."""
        root = self.features @ self.whitener
        own = jnp.square(root).sum(axis=1)
        leverages = jnp.minimum(own + 1 / len(root), MOST_LEVERAGE)
        # With the hat matrix S, the prior leaves a squared bias in proportion to S - S².
        bias = own - (root @ (root.T @ root) * root).sum(axis=1)
        misfit = jnp.clip(bias / (1 - leverages), 0, 1)
        return LeftOut(self.residuals / (1 - leverages[:, None]), leverages, misfit, root)


def _sizes(blocks: Sequence[Array]) -> list[int]:
    return [b.shape[-1] for b in blocks for _ in range(b.shape[1] if b.ndim == 3 else 1)]
