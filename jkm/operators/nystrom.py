"""The Nyström model of many rows, whose factor is computed in tiles and never held."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jkm.base.precision import epsilon
from jkm.base.tracing import only_if, safe_divide
from jkm.kernels.base import Kernel
from jkm.kernels.samples import Sample
from jkm.linalg.tall import Tiled, inner, inner_products
from jkm.operators.base import Expansion
from jkm.operators.lowrank import Landmarks, LowRank

# Beyond twice this rank, only so many leading features are whitened in each tile.
LEADING = 256


def tiled_factor(sample: Sample, landmarks: Landmarks) -> Tiled:
    """Return `Φ = k(x, Z) L⁻ᵀ`."""
    entries = Partial(
        _kernel_values, sample.effective_kernel, landmarks.points, sample.diagonal[:0]
    )
    return Tiled(sample.points, entries, landmarks.whitener())


class Nystrom(LowRank):
    """A low-rank form that holds the `means` of `k(x, Z)` and the `moments` `ΨᵀΨ`."""

    factor: Tiled
    means: Any = None
    moments: Any = None

    def accumulated(self) -> Nystrom:
        """Return the form with its means and moments under the present centring."""
        weights = self.centering.weigh(self.centering.weigh(jnp.ones_like(self._own)))
        means = inner(self.factor.replace(right=None), weights / self.n) * self.centering.centered
        gram = self.replace(means=means)
        return gram.replace(moments=gram._sum_moments())

    @property
    def _own(self) -> Array:
        return self.sample.diagonal[:, None]

    @property
    def root(self) -> Tiled:
        scale = None if self.centering.scale is None else self.centering.scale[:, 0]
        entries = Partial(_centered, self.factor.entries, self.means)
        return Tiled((self.factor.rows, scale), entries, self.factor.right)

    @property
    def discarded(self) -> Array:
        kept = self.trace() + self.n * jnp.square(self.means.T @ self.factor.right).sum()
        return lax.stop_gradient(safe_divide(jnp.maximum(self.norm() - kept, 0), self.norm()))

    def covariance(self) -> Array:
        return self.moments

    def trace(self) -> Array:
        return jnp.trace(self.moments)

    def mean(self, expansion: Expansion) -> Array:
        return self.means[:, 0] @ expansion.coefficients  # The values would take one more pass.

    def reweighted(self, weights: Array) -> Nystrom:
        gram, ones = super().reweighted(weights), jnp.ones_like(self._own)
        before = self.centering.weigh(ones)
        same = self.replace(centering=self.centering.replace(scale=before))
        # Summing the moments again would take as long as the whole fit.
        changed = jnp.abs(gram.centering.weigh(ones) - before) > 4 * epsilon(ones.dtype) * before
        return only_if(changed.any(), gram.accumulated, lambda: same)

    def _sum_moments(self) -> Array:
        """Return `ΨᵀΨ`.

        Whitening the tiles costs more than summing their products, but whitening the sum magnifies
        its rounding. What the leading features leave is small, and so is its rounding. That part is
        whitened afterwards, wherever the error stays within the tolerance.
        """
        root, whitener = self.root, self.root.right
        assert self.landmarks is not None
        assert whitener is not None
        if len(whitener) <= 2 * LEADING:
            return inner_products(root)
        head, rest = whitener[:LEADING, :LEADING], whitener[LEADING:, LEADING:]
        coupling = self.landmarks.lower[LEADING:, :LEADING]
        sums = inner_products(Tiled(root.rows, Partial(_deflated, root.entries, head, coupling)))
        error = epsilon(sums.dtype) * jnp.diag(sums)[LEADING:] @ jnp.square(rest).sum(axis=1)

        def afterwards() -> Array:
            upper = jnp.hstack([sums[:, :LEADING], sums[:, LEADING:] @ rest])
            return jnp.vstack([upper[:LEADING], rest.T @ upper[LEADING:]])

        allowed = jnp.maximum(self.rounding(), self.n * self.allowance)
        return only_if(error > allowed, lambda: inner_products(root), afterwards)


def _kernel_values(kernel: Kernel, landmarks: Array, like: Array, x: Array) -> Array:
    return kernel.block(landmarks, x).astype(like.dtype)


def _centered(entries: Partial, means: Array, rows: tuple[Array, Array | None]) -> Array:
    x, scale = rows
    return entries(x) - means if scale is None else (entries(x) - means) * scale


def _deflated(entries: Partial, head: Array, coupling: Array, rows: Any) -> Array:
    values = entries(rows)
    leading = head.T @ values[:LEADING]
    return jnp.vstack([leading, values[LEADING:] - coupling @ leading])
