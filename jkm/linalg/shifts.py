"""`(A + shift·I)⁻¹` for many shifts from one reduction of A to tridiagonal form.

The reduction is the cheap half of an eigendecomposition, and each shift then costs O(n²). It
takes a step for each row, so an accelerator does the whole eigendecomposition and then products.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon, precise
from jkm.linalg.direct import eigh, without_derivative

# Rows eliminated in one step of the loop. Unrolling keeps the running sums in registers.
UNROLL = 4


@without_derivative
def _tridiagonal(matrix: Array) -> tuple[Array, Array, Array]:
    """Return Q, and the two diagonals of T, with `A = QᵀTQ`."""
    packed, diagonal, below, scales = lax.linalg.tridiagonal(matrix.T, lower=True)
    inner = lax.linalg.householder_product(packed[1:, :-1], scales)
    return jnp.pad(inner.T, [(1, 0), (1, 0)]).at[0, 0].set(1), diagonal, below


def _gains(values: Array, shifts: Array) -> Array:
    return jnp.where(values[0] + shifts > 0, 1 / (values[:, None] + shifts), jnp.nan)


def _solve(vectors: Array, gains: Array, b: Array) -> Array:
    rotated = jnp.einsum("nk,snc->ksc", vectors, b) * gains[:, :, None]
    return jnp.einsum("nk,ksc->snc", vectors, rotated)


@jax.custom_jvp
def shifted_inverses(matrix: Array, b: Array, shifts: Array) -> tuple[Array, Array]:
    """Return `(A + sI)⁻¹b`, of shape (shifts, n, columns), and the diagonals of the inverses.

    Both are NaN for a shift that leaves the matrix indefinite. Only the first derivative is right.
    """
    return lax.platform_dependent(matrix, b, shifts, cpu=_by_elimination, default=_by_eigenvectors)


def _by_eigenvectors(matrix: Array, b: Array, shifts: Array) -> tuple[Array, Array]:
    values, vectors = eigh(matrix)
    gains = _gains(values, shifts)
    return _solve(vectors, gains, b[None]), (vectors**2 @ gains).T


def _by_elimination(matrix: Array, b: Array, shifts: Array) -> tuple[Array, Array]:
    basis, diagonal, below = _tridiagonal(matrix)
    rotated = basis @ b

    # With T + sI = LDLᵀ, the diagonal of the inverse is the sum of (L⁻¹Q)² / D over rows.
    def eliminate(carry: Any, row: Any) -> tuple[Any, Any]:
        pivot, solved, reduced, total = carry
        entry, coupling, basis_row, b_row = row
        ratio = coupling / pivot
        pivot = entry + shifts[:, None] - ratio * coupling
        pivot = jnp.where(pivot > 0, pivot, jnp.nan)
        solved, reduced = b_row - ratio * solved, basis_row - ratio * reduced
        return (pivot, solved, reduced, total + reduced**2 * (1 / pivot)), (solved / pivot, ratio)

    def substitute(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        scaled, ratio = row
        return ratio * (scaled - later), scaled - later

    ones = jnp.ones_like(shifts)[:, None]
    zeros, no_solution = 0 * ones * jnp.zeros_like(diagonal), ones * jnp.zeros_like(b[0])
    rows = diagonal, jnp.pad(below, (1, 0)), basis, rotated
    (*_, diagonals), steps = lax.scan(
        eliminate, (ones, no_solution, zeros, zeros), rows, unroll=UNROLL
    )
    _, solutions = lax.scan(substitute, no_solution, steps, reverse=True)
    return jnp.einsum("kn,ksc->snc", basis, solutions), diagonals


@shifted_inverses.defjvp
@precise
def _shifted_inverses_jvp(primals: Any, tangents: Any) -> Any:
    """Take one eigendecomposition and four products, however many shifts there are."""
    (matrix, b, shifts), (d_matrix, d_b, d_shifts) = primals, tangents
    values, vectors = eigh(matrix)
    gains = _gains(values, shifts)
    solutions = _solve(vectors, gains, b[None])
    pushed = jnp.einsum("mn,snc->smc", d_matrix, solutions) + d_shifts[:, None, None] * solutions

    # The inverse moves by `-gᵢgⱼ` times the rotated change. That product of gains is their divided
    # difference, which splits into a term for each index. Between ties it is a square instead.
    change = vectors.T @ (d_matrix + d_matrix.T) @ vectors
    gaps, sizes = values - values[:, None], jnp.abs(values) + shifts.min()
    tied = jnp.abs(gaps) <= epsilon(b.dtype) ** (1 / 3) * (sizes + sizes[:, None]) / 2
    apart = vectors @ jnp.where(tied, 0, change / jnp.where(tied, 1, gaps))
    close = vectors @ jnp.where(tied, change / 2, 0)
    d_diagonals = (vectors * apart) @ gains - (vectors * close) @ gains**2
    d_diagonals -= vectors**2 @ gains**2 * d_shifts
    d_solutions = _solve(vectors, gains, d_b - pushed)
    return (solutions, (vectors**2 @ gains).T), (d_solutions, d_diagonals.T)
