"""Behaviour under `jit`, `vmap` and `grad` that JAX does not give by itself."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")


def is_traced(tree: object) -> bool:
    """Say whether any leaf belongs to a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


@jax.custom_batching.custom_vmap
def _anywhere(flag: Array) -> Array:
    return flag


@_anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return _anywhere(jnp.any(flag)), False


def only_if(needed: Array, careful: Callable[[], T], quick: Callable[[], T]) -> T:
    """Run `careful` if `needed`, and `quick` otherwise.

    Under `vmap` a plain `cond` runs both. Here the batch takes one branch together, so `careful`
    has to be right for every cell.
    """
    return lax.cond(_anywhere(needed), careful, quick)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _refuse(tree: Any, message: str) -> Any:
    return tree


@_refuse.defjvp
def _refuse_jvp(message: str, primals: Any, tangents: Any) -> NoReturn:
    raise TypeError(message)


def undifferentiable(tree: T, what: str) -> T:
    """Pass `tree` through, and raise if it is ever differentiated."""
    return _refuse(tree, f"jkm cannot differentiate {what}. Wrap its inputs in `stop_gradient`.")


@jax.custom_jvp
def is_varied(tree: object) -> Array:
    """Say whether a derivative is being taken in `tree`. In a rule, that is a second derivative."""
    return jnp.asarray(False)


@is_varied.defjvp
def _is_varied_jvp(primals: Any, tangents: Any) -> tuple[Array, Any]:
    return jnp.asarray(True), np.zeros((), jax.dtypes.float0)


def safe_sqrt(value: Array) -> Array:
    """Square root that is zero, with a zero derivative, wherever `value` is not positive."""
    return jnp.where(value <= 0, 0, jnp.sqrt(jnp.where(value <= 0, 1, value)))


def safe_divide(numerator: Array | float, denominator: Array) -> Array:
    """Quotient that is zero, with a zero derivative, wherever `denominator` is zero."""
    zero = denominator == 0
    return jnp.where(zero, 0, numerator / jnp.where(zero, 1, denominator))
