"""How each form of the Gram operator is built, once the planner has chosen it."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import compiled
from jkm.base.sharding import replicated
from jkm.base.status import Status, first, unless
from jkm.kernels.bandwidth import ordering, standardize
from jkm.kernels.samples import Sample
from jkm.linalg.cholesky import PartialCholesky
from jkm.operators.base import Centering, Gram
from jkm.operators.dense import Dense
from jkm.operators.factors import candidate_rows, finish, on_landmarks
from jkm.operators.lowrank import LowRank
from jkm.operators.nystrom import Nystrom, tiled_factor
from jkm.operators.requests import Request, residual_target
from jkm.operators.streamed import Streamed


def _build[G: Gram](form: type[G], request: Request, limit: bool, *fields: Any, **flags: bool) -> G:
    return form(
        request.sample, request.centering, request.tol, request.status, limit, *fields, **flags
    )


def from_features(request: Request, *, limit: bool) -> Gram:
    """Return the exact low-rank form of a kernel with few features."""
    return _build(LowRank, request, limit, request.sample.features)


def streamed(request: Request, sketch: Array | None) -> Gram:
    """Return the form that holds only a sketch, if that."""
    return _build(Streamed, request, False, sketch)


def dense(request: Request, sketch: Array | None, *, limit: bool, by_rows: bool = False) -> Dense:
    """Return the form that holds K."""
    return _build(Dense, request, limit, sketch, _whole_matrix(request.sample, by_rows=by_rows))


@compiled
def _whole_matrix(sample: Sample, *, by_rows: bool) -> Array:
    """Return K, either sharded like the rows or whole on every device."""
    sample = lax.stop_gradient(sample)
    points = replicated(sample.points)
    return sample.block(sample.points if by_rows else points, points)


@compiled
def part(request: Request, rows: Any) -> Request:
    """Return the unweighted request for some of the rows."""
    return request._replace(sample=request.sample.take(rows), centering=Centering())


@compiled
def in_own_order(request: Request) -> tuple[Request, Array]:
    """Return the request with its rows sorted by their own values, and that order."""
    sample = lax.stop_gradient(request.sample)
    # Indices into a precomputed matrix say nothing about the rows, but the kernel's values do.
    likeness = sample.block(sample.points, sample.points[:1])
    columns = jnp.hstack([sample.points.astype(sample.dtype), likeness])
    order = jnp.argsort(ordering(standardize(columns)[0].at[:, -1].multiply(len(columns))))
    return part(request, order), order


@compiled
def reordered(gram: Any, sample: Sample, order: Array) -> Gram:
    """Return the low-rank form of a sample, given that of its rows in this order."""
    places = jnp.zeros_like(order).at[order].set(jnp.arange(len(order), dtype=order.dtype))
    return gram.replace(sample=sample, factor=gram.factor[places])


@compiled
def candidates(request: Request, draws: Array, *, count: int) -> Request:
    """Return the request for the rows that landmarks are chosen from."""
    return part(request, candidate_rows(request.sample, count, draws))


@compiled
def tiled(request: Request, landmarks: Any, status: Array, *, limit: bool) -> Gram:
    """Return the Nyström model that holds no factor."""
    factor, request = tiled_factor(request.sample, landmarks), request._replace(status=status)
    return _build(
        Nystrom, request, limit, factor, landmarks, residual_target(request), nystrom=True
    ).accumulated()


@compiled
def low_rank(
    request: Request, state: Any, target: Array, *, width: int, nystrom: bool, limit: bool
) -> LowRank:
    """Return the form of a pivoted factor, cut to `width`."""
    factor, landmarks, status = finish(request.sample, state, width)
    left = PartialCholesky.truncate(state, width).significant(request.sample.diagonal).mean()
    enough = unless(nystrom | (left <= target), Status.RANK_EXCEEDED)
    request = request._replace(status=first(request.status, status, enough))
    return _build(LowRank, request, limit, factor, landmarks, target, nystrom=nystrom)


@compiled
def from_landmarks(request: Request, points: Array, draws: Array, *, limit: bool) -> LowRank:
    """Return the Nyström model on given points, with its factor."""
    factor, landmarks, status = on_landmarks(request.sample, points, draws)
    request = request._replace(status=first(request.status, status))
    return _build(LowRank, request, limit, factor, landmarks, nystrom=True)
