"""How a sample's low-rank factor is computed: to a fixed width, by growing, or on landmarks."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import random_rows
from jkm.base.precision import compiled, default_tol, epsilon
from jkm.base.sharding import replicated
from jkm.base.status import Status, all_finite, first, unless
from jkm.base.tracing import safe_divide
from jkm.kernels.samples import Sample
from jkm.linalg.cholesky import BLOCK, PartialCholesky, extend
from jkm.linalg.direct import eigh, invert_lower, shifted_cholesky
from jkm.linalg.tall import row_squares
from jkm.operators.base import Centering
from jkm.operators.lowrank import Landmarks, LowRank, differentiable
from jkm.operators.nystrom import tiled_factor

# Random landmarks that show which rows lie far from the bulk.
SCOUTS = 128


class Progress(NamedTuple):
    """Mean diagonals: the matrix's, the residual's at half the rank and now, and the goal."""

    rank: Array
    total: Array
    halfway: Array
    residual: Array
    target: Array

    @property
    def is_done(self) -> bool:
        """Whether the target is met, or a failure has ended the search."""
        return not self.residual > self.target

    def rank_needed(self) -> float:
        """Extrapolate the decay `exp(-c·rankᵖ)` to the target. Only for concrete values."""
        rank, total, halfway, residual, target = map(float, self)
        if self.is_done:
            return rank
        if not total > halfway > residual:
            return math.inf
        gained = math.log(total / residual)
        power = math.log2(gained / math.log(total / halfway))
        wanted = math.log(total / max(target, 1e-15 * total))
        return rank * max(wanted / gained, 1) ** (1 / max(power, 0.1))


@compiled
def pivoted(
    sample: Sample, state: PartialCholesky | None, target: Array, draws: Array, *, width: int
) -> tuple[PartialCholesky, Progress]:
    """Extend a factor until its mean residual is at most `target`, or `width` is used up."""
    sample, target = lax.stop_gradient((sample, target))
    x, diagonal = sample.points, sample.diagonal

    def entries(rows: Array | slice, columns: Array) -> Array:
        return sample.block(x[rows], replicated(x[columns]))

    state = PartialCholesky.empty(diagonal) if state is None else state
    state = extend(state, entries, diagonal, draws, target, width)
    residual = state.significant(diagonal).mean()
    later = (state.factor**2).mean(axis=0) @ (jnp.arange(width) >= state.rank // 2)
    return state, Progress(state.rank, diagonal.mean(), residual + later, residual, target)


def _landmarks(points: Array, state: PartialCholesky) -> Landmarks:
    used = jnp.arange(len(state.pivots)) < state.rank
    lower = jnp.tril(state.factor[state.pivots]) * used[:, None] + jnp.diag(~used)
    chosen = points[jnp.where(used, state.pivots, state.pivots[0])]
    return Landmarks(*replicated((chosen, lower)), state.rank)


def _definite(sample: Sample, state: PartialCholesky) -> Array:
    slack = 10 * default_tol(sample.dtype) * sample.diagonal.max()
    return unless(state.residual.min() >= -slack, Status.INDEFINITE)


def finish(sample: Sample, state: PartialCholesky, width: int) -> tuple[Array, Landmarks, Array]:
    """Cut a pivoted factor to `width`. Return it with a derivative, its landmarks and a status."""
    state = state.truncate(width)
    factor, landmarks = differentiable(sample, state.factor, _landmarks(sample.points, state))
    return factor, landmarks, _definite(sample, state)


def on_landmarks(sample: Sample, points: Array, draws: Array) -> tuple[Array, Landmarks, Array]:
    """Return the Nyström factor for given landmarks. Redundant ones are passed over."""
    own = sample.replace(
        points=points, diagonal=sample.kernel.diagonal(points).astype(sample.dtype)
    )
    state, _ = pivoted(own, None, jnp.zeros((), own.dtype), draws, width=len(points) + BLOCK)
    landmarks = _landmarks(points, state.truncate(len(points)))
    fixed, chosen = lax.stop_gradient((sample, landmarks))
    factor = fixed.block(fixed.points, chosen.points) @ chosen.whitener()
    status = first(unless(all_finite(points), Status.BAD_LANDMARKS), _definite(own, state))
    return *differentiable(sample, factor, landmarks), status


def candidate_rows(sample: Sample, count: int, draws: Array) -> Array:
    """Draw distinct rows: half of them uniformly, and half by how far they lie from the bulk."""
    sample = lax.stop_gradient(sample)
    scouts = smooth_nystrom(sample, random_rows(draws, min(SCOUTS, count))).landmarks
    assert scouts is not None
    residual = jnp.maximum(sample.diagonal - row_squares(tiled_factor(sample, scouts)), 0)
    weights = 1 + safe_divide(residual, residual.mean())
    return random_rows(draws / weights.astype(draws.dtype), count)


def pivot_rows(sample: Sample, count: int, draws: Array) -> Array:
    """Return `count` distinct rows that span the sample well: pivots first, then random rows."""
    if count >= sample.n:
        return jnp.arange(sample.n)
    zero = jnp.zeros((), sample.dtype)
    state, _ = pivoted(sample, None, zero, draws, width=count + BLOCK - 1)
    order = jnp.arange(len(state.pivots))
    pivots = jnp.where(order < state.rank, state.pivots, sample.n)
    priority = (
        jnp.asarray(-draws).at[pivots].set(len(order) - order.astype(draws.dtype), mode="drop")
    )
    return lax.top_k(priority.astype(jnp.float32), count)[1]


def leading_features(sample: Sample, count: int, draws: Array) -> tuple[Array, Array]:
    """Return about the first `count` principal component scores, and the total variance."""
    zero = jnp.zeros((), sample.dtype)
    state, progress = pivoted(sample, None, zero, draws, width=2 * count + 2 * BLOCK)
    root = Centering()(state.factor)
    covariance = root.T @ root
    _, axes = eigh(covariance)
    return root @ axes[:, -count:], jnp.trace(covariance) / sample.n + progress.residual


def smooth_nystrom(sample: Sample, rows: Array) -> LowRank:
    """Return the Nyström model on fixed rows, with a jitter that keeps it smooth in the points."""
    points, eps = replicated(sample.points[rows]), epsilon(sample.dtype)
    jitter = max(eps**0.5 / 10, 1e-8) * sample.diagonal.mean()
    lower = shifted_cholesky(sample.block(points, points), jitter)
    factor = sample.block(sample.points, points) @ invert_lower(lower).T
    landmarks = Landmarks(points, lower, jnp.asarray(len(rows), jnp.int32))
    return LowRank(
        sample, Centering(), jitter, sample.status, False, factor, landmarks, nystrom=True
    )


def centered_trace_bound(sample: Sample) -> Array:
    """Bound `Tr G / n` from below in O(n), by pairing each row with another."""
    x = sample.points
    shifts = jnp.array([1, round(0.382 * sample.n)])
    partners = x[(jnp.arange(sample.n) + shifts[:, None]) % sample.n]
    pair = jax.vmap(lambda a, b: sample.block(a[None], b[None])[0, 0])
    values = jax.vmap(pair, (None, 0))(x, partners)
    return jnp.maximum(sample.diagonal.mean() - values.mean(axis=1).min(), 0) / 2
