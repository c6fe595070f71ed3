"""`(A + shift·I)⁻¹` for many shifts from one reduction of A to tridiagonal form.

The reduction is the cheap half of an eigendecomposition, and each shift then costs O(n²).
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import epsilon, precise
from jkm.linalg.direct import eigh, unbatched

# Rows eliminated in one step of the loop. Unrolling keeps the running sums in registers.
UNROLL = 4


@unbatched
def _by_reflections(matrix: Array) -> tuple[Array, Array, Array]:
    packed, diagonal, below, scales = lax.linalg.tridiagonal(matrix.T, lower=True)
    inner = lax.linalg.householder_product(packed[1:, :-1], scales)
    return jnp.pad(inner.T, [(1, 0), (1, 0)]).at[0, 0].set(1), diagonal, below


def _by_eigenvectors(matrix: Array) -> tuple[Array, Array, Array]:
    values, vectors = eigh(matrix)
    return vectors.T, values, jnp.zeros_like(values[1:])


@jax.custom_jvp
def shifted_inverses(matrix: Array, b: Array, shifts: Array) -> tuple[Array, Array]:
    """Return `(A + sI)⁻¹b`, of shape (shifts, n, columns), and the diagonals of the inverses.

    Both are NaN for a shift that leaves the matrix indefinite. Only the first derivative is right.
    """
    # A = QᵀTQ. Not every accelerator has the reduction, but a diagonal T serves as well.
    basis, diagonal, below = lax.platform_dependent(
        matrix, cpu=_by_reflections, default=_by_eigenvectors
    )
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
    gains = 1 / (values[:, None] + shifts)
    gains = jnp.where(values[0] + shifts > 0, gains, jnp.nan)

    def solve(b: Array) -> Array:
        rotated = jnp.einsum("nk,snc->ksc", vectors, b) * gains[:, :, None]
        return jnp.einsum("nk,ksc->snc", vectors, rotated)

    solutions = solve(b[None])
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
    return (solutions, (vectors**2 @ gains).T), (solve(d_b - pushed), d_diagonals.T)
