"""Preconditioned conjugate gradients, for all columns of a right-hand side at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jkm.base.progress import converge
from jkm.base.tracing import safe_divide

Linear = Callable[[Array], Array]


def identity(vectors: Array) -> Array:
    """Return `vectors`."""
    return vectors


def worst_ratio(errors: Array, allowed: Array) -> Array:
    """Return the largest ratio of an error to what is allowed, or zero if none exceeds it."""
    return jnp.where(errors > allowed, jnp.maximum(errors / allowed, 1.01), 0).max()


def column_norms(vectors: Array) -> Array:
    """Return the Euclidean length of each column."""
    return jnp.linalg.norm(vectors, axis=0)


class _State(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    energy: Array
    step: Array


def conjugate_gradients(
    apply: Linear,
    b: Array,
    *,
    slack: Array | float,
    steps: int,
    precondition: Linear = identity,
    metric: Linear = identity,
) -> Array:
    """Solve `Av = b` until `‖b - Av‖ ≤ slack·‖v‖`, which solves it for a matrix within `slack`.

    A is positive and self-adjoint in the inner product `uᵀ metric(v)`. A column that has not
    converged within `steps` is NaN. The loop has no derivative; use `lax.custom_linear_solve`.
    """
    # Unit columns keep the inner products in range, whatever the scale of b.
    scale = jnp.abs(b).max(axis=0)
    b = safe_divide(b, scale)

    def excess(state: _State) -> Array:
        return column_norms(state.residual) - slack * column_norms(state.solution)

    def error(state: _State) -> Array:
        ratio = worst_ratio(column_norms(state.residual), slack * column_norms(state.solution))
        return jnp.where(state.step < steps, ratio, 0)

    def step(state: _State) -> _State:
        search = precondition(state.residual)
        energy = jnp.where(excess(state) > 0, (state.residual * metric(search)).sum(axis=0), 0)
        direction = search + safe_divide(energy, state.energy) * state.direction
        image = apply(direction)
        length = safe_divide(energy, (image * metric(direction)).sum(axis=0))
        solution, residual = state.solution + length * direction, state.residual - length * image
        return _State(solution, residual, direction, energy, state.step + 1)

    zero = jnp.zeros_like(b)
    start = _State(zero, b, zero, zero[0], jnp.zeros((), jnp.int32))
    end = converge("Solving", error, step, start)
    return jnp.where(excess(end) <= 0, end.solution * scale, jnp.nan)
