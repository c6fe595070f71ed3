"""Gradient descent on positive hyperparameters."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jkm.base.arguments import as_count
from jkm.base.precision import float_dtype, precise
from jkm.base.status import JKMError, Status, first, unless
from jkm.base.tracing import undifferentiable
from jkm.kernels.discrete import Precomputed
from jkm.linalg.descent import DEFAULT_STEPS, Optimizer, descend
from jkm.methods.results import Result

# The search ends when doubling a parameter changes the loss by about this share of its start.
TOLERANCE = 1e-5


class TuneResult(Result):
    """The outcome of `tune`.

    Attributes:
        params: The best parameters, in the structure that was given.
        loss: The loss there.
        history: The loss at the start and after each step. After the last step it repeats `loss`.
        converged: Whether the search ended at a stationary point.
    """

    params: Any
    loss: Array
    history: Array
    converged: Array


@precise
def tune(
    loss: Callable[[Any], Array],
    params: Any,
    *,
    optimizer: Optimizer | None = None,
    steps: int | None = None,
) -> TuneResult:
    """Minimise `loss(params)` over the logarithms of a pytree of positive numbers.

    A kernel is such a pytree: resolve it first to tune one bandwidth a column. A parameter that is
    zero stays zero, and a `Precomputed` matrix stays as it is. `optimizer` is any optax optimiser,
    by default L-BFGS, which takes at most `steps` steps, by default 100. The search cannot be
    differentiated.

    >>> print(jkm.tune(lambda p: (p - 3.0) ** 2, 1.0).params.round(2))
    3.0
    """
    limit = DEFAULT_STEPS if steps is None else as_count("steps", steps)
    leaves, structure = jax.tree.flatten(params, is_leaf=lambda node: isinstance(node, Precomputed))
    free = {
        i: jnp.asarray(leaf) for i, leaf in enumerate(leaves) if not isinstance(leaf, Precomputed)
    }
    if not free:
        raise JKMError("`params` holds no numbers. Pass a pytree with at least one positive value.")
    free = {i: leaf.astype(float_dtype(leaf.dtype)) for i, leaf in free.items()}

    def scaled(logs: dict[int, Array]) -> Any:
        # The slope at a zero may be infinite, and must not reach the search.
        moved = {
            i: jnp.where(leaf == 0, 0, leaf * jnp.exp(logs[i]).astype(leaf.dtype))
            for i, leaf in free.items()
        }
        return jax.tree.unflatten(structure, [moved.get(i, leaf) for i, leaf in enumerate(leaves)])

    @jax.jit
    def objective(logs: dict[int, Array]) -> Array:
        value = jnp.asarray(loss(scaled(logs)))
        if value.shape:
            raise JKMError(f"`loss` returns shape {value.shape}. Return a scalar.")
        return value

    start = {i: jnp.zeros_like(leaf) for i, leaf in free.items()}
    initial = objective(start)
    start = {i: log.astype(initial.dtype) for i, log in start.items()}  # As optax needs them.
    # In units of its first value, the loss's scale does not matter to the search.
    unit = jnp.where(initial == 0, 1, jnp.abs(initial))
    descent = descend(
        lambda logs: objective(logs) / unit, start, optimizer, limit, TOLERANCE, follow_plunge=True
    )
    valid = jnp.isfinite(initial) & (
        jnp.isfinite(descent.slope) | ~jnp.isfinite(descent.history).all()
    )
    valid &= jnp.array([(leaf >= 0).all() for leaf in free.values()]).all()
    status = first(unless(valid, Status.BAD_LOSS), descent.status(steps is None and not optimizer))
    best = scaled(descent.params)
    fit = TuneResult(status, best, descent.value * unit, descent.history * unit, descent.converged)
    return undifferentiable(fit.sealed(()), "the search of `tune`").delivered()
