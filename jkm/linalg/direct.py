"""Direct factorisations and triangular solves. Every LAPACK call of the library is made here."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import precise
from jkm.base.tracing import only_by_rule


def without_derivative[T](function: Callable[..., T]) -> Callable[..., T]:
    """Compile `function`, and make its result a constant under differentiation."""
    return jax.jit(lambda *args: precise(function)(*lax.stop_gradient(args)))


def _graded_svd(matrix: Array) -> Any:
    # LAPACK's default, divide and conquer, loses the small singular values beyond 25 columns.
    by_qr = functools.partial(lax.linalg.svd, algorithm=lax.linalg.SvdAlgorithm.QR)
    return lax.platform_dependent(matrix, cpu=by_qr, default=lax.linalg.svd)


def _if_finite(decompose: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Give NaN for a matrix that is not finite, on which a TPU's iteration may never end."""

    def guarded(matrix: Array) -> Any:
        finite = jnp.isfinite(matrix).all()
        return tuple(jnp.where(finite, a, jnp.nan) for a in decompose(jnp.where(finite, matrix, 0)))

    return lambda matrix: lax.platform_dependent(
        matrix, tpu=guarded, default=lambda matrix: tuple(decompose(matrix))
    )


# A symmetric matrix is passed as its transpose, which has LAPACK's layout already.
# Eigenvalues ascend.
eigh = without_derivative(
    _if_finite(lambda matrix: jnp.linalg.eigh(matrix.T, symmetrize_input=False))
)
qr = without_derivative(lambda tall: tuple(jnp.linalg.qr(tall)))
qr_triangle = without_derivative(lambda tall: jnp.linalg.qr(tall, "r"))
graded_svd = without_derivative(_if_finite(_graded_svd))
# The singular values, descending, and the right singular vectors as rows.
right_singular = without_derivative(
    _if_finite(lambda tall: jnp.linalg.svd(jnp.linalg.qr(tall, "r"))[1:])
)
_cholesky = without_derivative(lambda matrix: lax.linalg.cholesky(matrix.T, symmetrize_input=False))


def _substitution(transpose: bool) -> Callable[[Array, Array], Array]:
    options = {"left_side": True, "lower": True, "transpose_a": transpose}
    each = without_derivative(functools.partial(lax.linalg.triangular_solve, **options))
    solve = jax.custom_batching.custom_vmap(lambda lower, b: each(lower, b))

    @solve.def_vmap
    def widen(size: int, batched: list[bool], lower: Array, b: Array) -> tuple[Array, bool]:
        if batched[0]:
            return jax.vmap(each, (0, 0 if batched[1] else None))(lower, b), True
        # One triangle serves the whole batch as further columns.
        wide = solve(lower, b.swapaxes(0, 1).reshape(len(lower), -1))
        return wide.reshape(len(lower), size, -1).swapaxes(0, 1), True

    return solve


_SUBSTITUTIONS = {transpose: _substitution(transpose) for transpose in (False, True)}


@functools.partial(jax.jit, static_argnames="transpose")
@precise
def solve_lower(lower: Array, b: Array, transpose: bool = False) -> Array:
    """Return `L⁻¹b`, or `L⁻ᵀb`."""
    return lax.custom_linear_solve(
        lambda v: (jnp.tril(lower).T if transpose else jnp.tril(lower)) @ v,
        b,
        lambda _, b: _SUBSTITUTIONS[transpose](lower, b),
        lambda _, b: _SUBSTITUTIONS[not transpose](lower, b),
    )


def solve_cholesky(lower: Array, b: Array) -> Array:
    """Return `(LLᵀ)⁻¹b`."""
    return solve_lower(lower, solve_lower(lower, b), transpose=True)


def invert_lower(lower: Array) -> Array:
    """Return `L⁻¹`. For a tall operand, a product with it is twice as fast as a solve."""
    return solve_lower(lower, jnp.eye(len(lower), dtype=lower.dtype))


def lower_half(symmetric: Array) -> Array:
    """Return the lower triangle H with `H + Hᵀ = symmetric`."""
    return jnp.tril(symmetric) - jnp.diag(jnp.diag(symmetric)) / 2


@only_by_rule
def cholesky(matrix: Array) -> Array:
    """Return the lower factor, which is NaN unless the matrix is positive definite."""
    return _cholesky(matrix)


@cholesky.defjvp
@precise
def _cholesky_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    lower = cholesky(*primals)
    return lower, cholesky_tangent(lower, tangents[0])


def cholesky_tangent(lower: Array, change: Array) -> Array:
    """Return the change in a lower factor that a small change in its matrix brings."""
    inverse = invert_lower(lower)
    return lower @ lower_half(inverse @ change @ inverse.T)


def shifted_cholesky(matrix: Array, shift: Array | float) -> Array:
    """Return the lower factor of `matrix + shift·I`."""
    return cholesky(matrix + shift * jnp.eye(len(matrix), dtype=matrix.dtype))


@only_by_rule
def orthonormalize(tall: Array) -> Array:
    """Return the Gram-Schmidt basis of the columns, completed where they are dependent."""
    q, r = qr(tall)
    return jnp.where(jnp.diag(r) < 0, -q, q)


@orthonormalize.defjvp
@precise
def _orthonormalize_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    q = orthonormalize(*primals)
    moved = tangents[0] @ invert_lower(primals[0].T @ q).T
    inside = q.T @ moved
    return q, moved - q @ lower_half(inside + inside.T).T
