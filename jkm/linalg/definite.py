"""The test that a matrix from outside is a Gram matrix."""

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jkm.base.precision import default_tol
from jkm.base.status import all_finite
from jkm.linalg.direct import shifted_cholesky
from jkm.linalg.eigen import Pencil, ritz_pairs

# Above this size a Cholesky factor would cost more than the method that the check guards.
FACTORED_SIZE = 2048
LANCZOS_STEPS = 16


def is_semidefinite(matrix: Array) -> Array:
    """Say whether `matrix` is symmetric with no eigenvalue below `-tol` times its norm."""
    slack = default_tol(matrix.dtype) * jnp.linalg.norm(matrix) + jnp.finfo(matrix.dtype).tiny
    symmetric = jnp.linalg.norm(matrix - matrix.T) <= slack
    if len(matrix) <= FACTORED_SIZE:
        return symmetric & all_finite(shifted_cholesky(matrix, slack))
    zero = jnp.zeros_like(slack)
    flipped = Pencil(Partial(lambda v: (slack + jnp.trace(matrix)) * v - matrix @ v), zero, zero)
    (top,), _, _ = ritz_pairs(flipped, len(matrix), 1, LANCZOS_STEPS)
    return symmetric & (top <= 2 * slack + jnp.trace(matrix))
