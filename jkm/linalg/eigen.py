"""Top eigenpairs of an operator that is known only through its products."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jkm.base.precision import epsilon, precise
from jkm.base.progress import converge
from jkm.base.tracing import safe_divide, safe_sqrt, undifferentiable
from jkm.linalg.cg import Linear, column_norms, conjugate_gradients, identity, worst_ratio
from jkm.linalg.direct import eigh

# Up to this size a full decomposition is faster than the iteration.
DIRECT_SIZE = 256
# Ritz vectors carried along besides the wanted ones, so that a cluster does not slow them down.
SPARE_VECTORS = 48
MAX_STEPS = 500
# A guide's eigenvalues are too rough to tell relative gaps below this.
CLOSEST = 0.1


class Guide(NamedTuple):
    """The eigenpairs of a low-rank approximation, descending, and the trace that it `missed`."""

    values: Array
    vectors: Array
    missed: Array

    def steer(self, residuals: Array, values: Array, trusted: Array) -> Array:
        """Return Davidson's corrections `(θ - Ã)⁻¹r`, with Ã the pairs beyond the block."""
        below, vectors = self.values[len(values) :, None], self.vectors[:, len(values) :]
        gains = safe_divide(below, jnp.maximum(values - below, CLOSEST * below)) * trusted
        return residuals + vectors @ (gains * (vectors.T @ residuals))


class Pencil(NamedTuple):
    """The problem `A B v = θ v` with `vᵀBv = 1`, for a symmetric A and a semidefinite B.

    Eigenvalues up to `floor` count as zero. The solver stops at residuals of `tol·θ + floor`.
    """

    a: Partial
    tol: Array
    floor: Array
    b: Partial | None = None
    guide: Guide | None = None

    @property
    def metric(self) -> Linear:
        """The product with B."""
        return identity if self.b is None else self.b


def top_eigenpairs(pencil: Pencil, size: int, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues, descending, and their vectors as columns.

    Pairs beyond the positive spectrum are zero. All are NaN if the iteration does not converge.
    The derivative needs gaps only at the returned eigenvalues.
    """
    values, vectors = _top_eigenpairs(pencil, size, min(count, size))
    missing = (0, count - len(values))
    return jnp.pad(values, missing), jnp.pad(vectors, [(0, 0), missing])


def top_of_matrix(matrix: Array, count: int, floor: Array | float = 0.0) -> tuple[Array, Array]:
    """Return `top_eigenpairs` of a symmetric matrix, to its rounding."""
    eps = epsilon(matrix.dtype)
    noise = lax.stop_gradient(8 * eps * jnp.linalg.norm(matrix) + floor)
    pencil = Pencil(Partial(jnp.matmul, matrix), jnp.asarray(eps**0.75, matrix.dtype), noise)
    return top_eigenpairs(pencil, len(matrix), count)


def probes(size: int, count: int, dtype: Any) -> Array:
    """Return fixed Gaussian vectors, which have a part along every eigenvector."""
    return jnp.asarray(np.random.default_rng(0).standard_normal((size, count), np.float32), dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _top_eigenpairs(pencil: Pencil, size: int, count: int) -> tuple[Array, Array]:
    if size <= max(DIRECT_SIZE, 12 * count):
        values, vectors = _decompose(pencil, size, count)
    else:
        values, vectors, converged = ritz_pairs(pencil, size, count, MAX_STEPS)
        values = jnp.where(converged, values, jnp.nan)
    zero = values <= pencil.floor
    return jnp.where(zero, 0, values), jnp.where(zero, 0, vectors + 0 * values)


def _descending(matrix: Array, count: int) -> tuple[Array, Array]:
    values, vectors = eigh((matrix + matrix.T) / 2)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _decompose(pencil: Pencil, size: int, count: int) -> tuple[Array, Array]:
    eye = jnp.eye(size, dtype=pencil.floor.dtype)
    if pencil.b is None:
        return _descending(pencil.a(eye), count)
    weights, axes = eigh(pencil.b(eye))
    root = axes * safe_sqrt(weights)
    image = pencil.a(root)
    values, vectors = _descending(root.T @ image, count)
    return values, safe_divide(image @ vectors, values)


class _Ritz(NamedTuple):
    values: Array
    vectors: Array
    weighted: Array  # B @ vectors
    images: Array  # A @ B @ vectors
    search: Array
    error: Array
    step: Array


def _restart(projected: Array, filled: Array, leading: int, keep: int) -> tuple[Array, Array]:
    """Return the leading Ritz pairs, and then those of largest magnitude, which slow them most.

    Slots of the basis that are not `filled` are moved below the spectrum, and come out as zeros.
    """
    below = 2 * jnp.linalg.norm(projected) + jnp.finfo(projected.dtype).tiny ** 0.5
    values, rotation = _descending(projected - jnp.diag(below * ~filled), len(projected))
    position = jnp.arange(len(values))
    values, rotation = (jnp.where(position < filled.sum(), a, 0) for a in (values, rotation))
    kept = jnp.argsort(jnp.where(position < leading, -jnp.inf, -jnp.abs(values)))[:keep]
    return values[kept], rotation[:, kept]


def ritz_pairs(pencil: Pencil, size: int, count: int, steps: int) -> tuple[Array, Array, Array]:
    """Run block Lanczos with thick restarts. Return values, vectors and whether they converged."""
    dtype = pencil.floor.dtype
    block = 8 * (count // 8 + 1)  # A product costs the same for up to eight columns.
    keep = 2 * block + SPARE_VECTORS
    guide = pencil.guide if pencil.guide and len(pencil.guide.values) > block else None
    # A guide that misses less than the last wanted eigenvalue cannot lack a wanted eigenvector.
    trusted = jnp.asarray(guide is not None and guide.missed < guide.values[count - 1])

    # Directions that B weighs no more than its own error would destroy the basis's orthogonality.
    noise = 0.0 if pencil.b is None else 16 * pencil.floor

    def allowed(values: Array) -> Array:
        return pencil.tol * jnp.abs(values[:count]) + pencil.floor

    def step(state: _Ritz) -> _Ritz:
        # Orthogonalised once already, but one pass leaves a small residual far from orthogonal.
        new = state.search - state.vectors @ (state.weighted.T @ state.search)
        lengths = column_norms(new)
        new = safe_divide(new, lengths)
        weighted = pencil.metric(new)
        # What is left of a residual may lie where B is nearly zero, and there it does no harm.
        harm = lengths * safe_sqrt((new * weighted).sum(axis=0) - 2 * noise)
        harmless = (state.step > 0) & (harm[:count] <= allowed(state.values)).all()
        weights, axes = eigh(new.T @ weighted)
        independent = weights > jnp.maximum(epsilon(dtype) ** 0.5 * weights[-1], noise)
        axes = safe_divide(axes, safe_sqrt(weights) * independent)
        new, weighted = new @ axes, weighted @ axes

        vectors = jnp.hstack([state.vectors, new])
        images = jnp.hstack([state.images, pencil.a(weighted)])
        weighted = vectors if pencil.b is None else jnp.hstack([state.weighted, weighted])
        filled = (vectors * weighted).sum(axis=0) > 0.5
        projected = weighted.T @ images
        values, rotation = _restart(projected, filled, 2 * block, keep)
        vectors, weighted, images = vectors @ rotation, weighted @ rotation, images @ rotation

        # The residual's part inside the basis is the error of inexact products, and stays.
        residual = (images - vectors * values)[:, :block]
        residual -= vectors @ (weighted.T @ residual)
        error = worst_ratio(column_norms(residual[:, :count]), allowed(values))
        # A failed product would otherwise pass for an empty slot, and so for a zero eigenvalue.
        error = jnp.where(jnp.isfinite(projected).all(), jnp.where(harmless, 0, error), jnp.nan)
        search = residual if guide is None else guide.steer(residual, values[:block], trusted)
        return _Ritz(values, vectors, weighted, images, search, error, state.step + 1)

    search = probes(size, block, dtype)
    if guide is not None:
        search = jnp.where(trusted, guide.vectors[:, :block], search)
    if pencil.b is not None:
        # In the range of AB no residual hides in the null space of B.
        search = pencil.a(pencil.b(search))
    zero = jnp.zeros((size, keep), dtype)
    start = _Ritz(
        zero[0], zero, zero, zero, search, jnp.asarray(jnp.inf, dtype), jnp.zeros((), jnp.int32)
    )
    end = converge("Eigenpairs", lambda s: jnp.where(s.step < steps, s.error, 0), step, start)
    values = end.values[:count]
    vectors = (
        end.vectors[:, :count] if pencil.b is None else safe_divide(end.images[:, :count], values)
    )
    return values, vectors, end.error == 0


@_top_eigenpairs.defjvp
@precise
def _top_eigenpairs_jvp(size: int, count: int, primals: Any, tangents: Any) -> Any:
    pencil = undifferentiable(primals[0], "eigenpairs twice")
    values, vectors = _top_eigenpairs(pencil, size, count)

    def products(pencil: Pencil) -> tuple[Array, Array]:
        weighted = pencil.metric(vectors)
        return weighted, pencil.a(weighted)

    (weighted, _), (d_weighted, d_images) = jax.jvp(products, (pencil,), tangents)
    coupling = weighted.T @ d_images
    gaps = values - values[:, None]
    rotation = safe_divide(1.0, jnp.where(jnp.abs(gaps) > pencil.floor, gaps, 0)) * coupling
    stretch = (vectors * d_weighted).sum(axis=0) / 2
    outside = _solve_deflated(pencil, values, vectors, d_images - vectors @ coupling)
    return (values, vectors), (jnp.diag(coupling), vectors @ rotation - vectors * stretch + outside)


def _solve_deflated(pencil: Pencil, values: Array, vectors: Array, b: Array) -> Array:
    """Solve `(θⱼ - A'B) zⱼ = bⱼ`, where A' is A without the pairs that were found."""
    metric = pencil.metric
    shifts = jnp.where(values == 0, 1, values)

    def deflated(z: Array) -> Array:
        return (pencil.a(z) - (vectors * values) @ (vectors.T @ z)) * (values != 0)

    def apply(z: Array) -> Array:
        return shifts * z - deflated(metric(z))

    def solve_in_range(b: Array) -> Array:
        slack = pencil.tol * shifts
        return conjugate_gradients(apply, b, slack=slack, steps=4 * MAX_STEPS, metric=metric)

    def solve(_: Linear, b: Array) -> Array:
        return (b + solve_in_range(deflated(metric(b)))) / shifts

    def solve_transposed(_: Linear, b: Array) -> Array:
        return (b + metric(solve(_, deflated(b)))) / shifts

    return lax.custom_linear_solve(apply, b, solve, solve_transposed)
