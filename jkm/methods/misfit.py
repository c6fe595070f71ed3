"""How much of a regression's residuals is still a function of z.

Three signs tell. The fit's own prior expects some misfit. Rows that are neighbours in z share what
the fit missed, so their residuals agree. And a fit that bends between neighbours has met detail at
the finest scale that the rows resolve, so there is likely more below it.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr

from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.distances import of_squared_distances
from jkm.linalg.evidence import LeftOut
from jkm.linalg.tiles import split
from jkm.methods.adaptive import Covariates

# The weights of a row's nearest neighbours, which are sought within a cell of this many rows.
CLOSENESS = np.array([12, 6, 4, 3]) / 25
CELL_ROWS = 400
# A column that the fit ignores still counts this much in the distance between neighbours.
LEAST_RELEVANCE = 0.1
# A residual counts for at most this many typical ones.
CLIP = 4
# The true misfit was up to this many times the prior's figure, and the neighbours' agreement.
EXPECTED_MARGIN, AGREEMENT_MARGIN = 3.0, 4.0
# Agreement is more credible after a fit that bends, or that expects misfit, which has this weight.
SUSPICION = 1.7
# In units of n^(-1/2): the misfit that moves no p-value, the evidence that chance can give, and the
# misfit at steps, which neighbours on two sides do not agree on.
HARMLESS, CHANCE, HIDDEN = 2.0, 2.1, 3.0
# In those units too: the bending of a smooth fit, beyond which it counts alone, and its cap.
USUAL_BENDING, MOST_BENDING = 1.2, 2.0
# Bending along the fit's main directions, as on a staircase, has this weight and this cap.
STAIRS_WEIGHT, MOST_STAIRS = 1.6, 1.45
# A fit that this much sharpening improves has met steps. If it also bends more than a simple edge
# needs, some rows fall on the wrong side, and the excess counts with this weight and this cap.
SHARP, SIMPLE_EDGE, EDGE_WEIGHT, MOST_EDGES = 0.06, 1.55, 16.0, 4.0


class Neighbors(NamedTuple):
    """Each row's nearest rows, and the correlation that fitting alone gives their residuals.

    Both are (n, 3, k), for three distances. The first weighs each column by its part in the fit.
    The second weighs all alike, in case the fit has overlooked some. The third looks only along the
    fit's main directions, where rows lie close enough to show detail that the fit has smoothed.
    """

    rows: Array
    correlations: Array

    @classmethod
    def of(cls, z: Covariates, metric: Array, fit: LeftOut) -> Neighbors:
        """Find the neighbours in time linear in n, for a fit that learned this metric."""
        n, points, metric = len(z.points), z.points, metric / jnp.diag(metric).mean()
        relevance = jnp.sqrt(jnp.diag(metric) + LEAST_RELEVANCE)
        order = jnp.arange(n)
        if n > CELL_ROWS:
            centres = z.landmarks[: n // CELL_ROWS + 1]
            cells = of_squared_distances(points, centres, relevance).argmin(axis=1)
            order = jnp.argsort(cells + ndtr(points[:, relevance.argmax()]))

        def within(rows: Array) -> Neighbors:
            root, free = fit.root[rows], jnp.sqrt(1 - fit.leverages[rows])
            correlations = -(root @ root.T + 1 / n) / (free[:, None] * free)
            # Among equal rows, as in a stratum, each takes those that follow it.
            later = (jnp.arange(len(rows)) - jnp.arange(len(rows))[:, None]) % len(rows)

            def nearest(moved: Array) -> Array:
                squares = (
                    of_squared_distances(moved, moved, jnp.ones_like(relevance)) + 1e-8 * later
                )
                squares = jnp.where(rows[:, None] == rows, jnp.inf, squares)
                return lax.top_k(-squares.astype(jnp.float32), len(CLOSENESS))[1]

            own = points[rows]
            found = lax.map(nearest, jnp.stack([own * relevance, own, own @ metric])).swapaxes(0, 1)
            return cls(rows[found], correlations[jnp.arange(len(rows))[:, None, None], found])

        parts = (a.reshape(-1, *a.shape[2:])[:n] for a in lax.map(within, split(order, CELL_ROWS)))
        return cls(*(jnp.zeros_like(a).at[order].set(a) for a in parts))


class Misfit(NamedTuple):
    """The signs of misfit.

    Attributes:
        expected: The share of the residuals' variance that the prior puts down to it.
        bending: How far fitting alone lowers the correlation of neighbours' residuals.
        agreement: Their correlation beyond that. Both have an entry for each distance.
        sharpening: The share of the variance that a function of the fit removes, as at steps.
    """

    expected: Array
    bending: Array
    agreement: Array
    sharpening: Array

    @classmethod
    def of(cls, residuals: Array, expected: Array, weights: Array, near: Neighbors) -> Misfit:
        """Summarise a fit, whose rows count with these weights.

        `residuals` stacks those before and after a refinement, and the smaller agreement counts.
        """
        sizes = jnp.linalg.norm(residuals, axis=2)
        clipped = jnp.tanh(safe_divide(sizes, CLIP * sizes.mean(axis=1, keepdims=True)))
        r = residuals * (weights * safe_divide(clipped, sizes))[..., None]
        r, closeness = r - r.mean(axis=1, keepdims=True), CLOSENESS.astype(r.dtype)
        r *= safe_divide(1.0, safe_sqrt(jnp.square(r).sum(axis=(1, 2), keepdims=True)))
        seen = (r[:, :, None, None] * r[:, near.rows]).sum(axis=(1, 4)) @ closeness
        induced = (weights[:, None, None] * weights[near.rows] * near.correlations).sum(axis=0)
        total = weights @ weights
        bending = -induced @ closeness / total
        before, after = jnp.square(sizes) @ weights**2
        sharpening = safe_divide(jnp.maximum(before - after, 0), before)
        return cls(weights**2 @ expected / total, bending, seen.min(axis=0) + bending, sharpening)


def shared_misfit(x: Misfit, y: Misfit, n: int) -> Array:
    """Return how far the two fits' misses could correlate their residuals."""
    error, expected = n**-0.5, jnp.sqrt(x.expected * y.expected)
    # A miss matters only if both fits have one. The mean is the steadier figure while they agree.
    both = jnp.minimum((x.agreement + y.agreement) / 2, jnp.minimum(x.agreement, y.agreement) * 2)
    bends = (x.bending + y.bending) / 2
    bending = jnp.minimum(bends[:2].mean(), MOST_BENDING * error)
    stairs = jnp.minimum(STAIRS_WEIGHT * bends[2], MOST_STAIRS * error)
    evidence = (
        both.max() + jnp.stack([bending, stairs, SUSPICION * expected]).max() - CHANCE * error
    )
    seen = AGREEMENT_MARGIN * jnp.maximum(evidence, 0)
    seen += jnp.minimum(seen, HIDDEN * error)
    seen += jnp.clip(AGREEMENT_MARGIN * (bending - USUAL_BENDING * error), 0, SUSPICION * expected)
    edges = jnp.clip(EDGE_WEIGHT * (bends[2] - SIMPLE_EDGE * error), 0, MOST_EDGES * error)
    seen += edges * jnp.minimum(jnp.minimum(x.sharpening, y.sharpening) / SHARP, 1)
    return jnp.minimum(jnp.maximum(EXPECTED_MARGIN * expected - HARMLESS * error, 0) + seen, 1)
