"""Optimisation over matrices with orthonormal columns."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
lazy import optax

from jkm.base.arguments import Key, as_key
from jkm.base.precision import precise
from jkm.base.status import JKMError
from jkm.linalg.direct import orthonormalize


def random_axes(key: Key, count: int, rows: int, columns: int, dtype: Any) -> Array:
    """Draw `count` points of the manifold uniformly."""
    key = as_key(key)
    key = jax.random.key(0) if key is None else jax.random.fold_in(key, 1)
    return jax.vmap(orthonormalize)(jax.random.normal(key, (count, rows, columns), dtype))


def tangent(point: Array, direction: Array) -> Array:
    """Project `direction` on the manifold's tangent space at `point`."""
    overlap = point.T @ direction
    return direction - point @ (overlap + overlap.T) / 2


def _retract(point: Array, target: Array) -> Array:
    return orthonormalize(point + tangent(point, target - point))


def stiefel(optimizer: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Wrap an optax optimiser so that `optax.apply_updates` keeps `BᵀB = I`.

    Every leaf of the parameters must be a tall or square matrix with orthonormal columns. The inner
    optimiser sees the tangent gradient, and a `value_fn` that is evaluated on the manifold, so line
    searches work. Pass `params` to `update`.

    >>> import optax
    >>> optimizer, b = jkm.stiefel(optax.sgd(0.5)), jnp.eye(3, 2)
    >>> updates, _ = optimizer.update(jnp.ones((3, 2)), optimizer.init(b), b)
    >>> b = optax.apply_updates(b, updates)
    >>> bool(jnp.allclose(b.T @ b, jnp.eye(2), atol=1e-6))
    True
    """
    inner = optax.with_extra_args_support(optimizer)

    def init(params: Any) -> Any:
        for shape in map(jnp.shape, jax.tree.leaves(params)):
            if len(shape) != 2 or shape[0] < shape[1]:
                raise JKMError(f"`params` has a leaf of shape {shape}. Pass tall matrices.")
        return inner.init(params)

    @precise
    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        if params is None:
            raise JKMError("`params` is missing. Call `update(grads, state, params)`.")

        def at_params(function: Callable[[Array, Array], Array], tree: Any) -> Any:
            return jax.tree.map(function, params, tree)

        if extra.get("grad") is not None:
            extra["grad"] = at_params(tangent, extra["grad"])
        if (value_fn := extra.get("value_fn")) is not None:
            # optax reads the signature to route keyword arguments.
            @functools.wraps(value_fn)
            def on_manifold(target: Any, **kwargs: Any) -> Array:
                return value_fn(at_params(_retract, target), **kwargs)

            extra["value_fn"] = on_manifold
        step, state = inner.update(at_params(tangent, updates), state, params, **extra)
        return at_params(lambda point, s: _retract(point, point + s) - point, step), state

    return optax.GradientTransformationExtraArgs(init, update)
