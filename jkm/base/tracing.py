"""Behaviour under `jit`, `vmap` and `grad` that JAX does not give by itself."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def is_traced(tree: object) -> bool:
    """Say whether any leaf belongs to a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_hidden(tree: object) -> bool:
    """Say whether the values are unknown. Under `grad` alone they are known."""
    return is_traced(tree) and is_traced(lax.stop_gradient(tree))


@jax.custom_batching.custom_vmap
def _anywhere(flag: Array) -> Array:
    return flag


@_anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return _anywhere(jnp.any(flag)), False


def only_if[T](needed: Array, careful: Callable[[], T], quick: Callable[[], T]) -> T:
    """Run `careful` if `needed`, and `quick` otherwise.

    Under `vmap` a plain `cond` runs both. Here the batch takes one branch together, so `careful`
    has to be right for every cell.
    """
    return lax.cond(_anywhere(needed), careful, quick)


@functools.cache
def _refusal(what: str) -> Callable[[Any], Any]:
    """Return an identity that raises under differentiation.

    A reverse pass through a `scan` strips the rules from the functions in its body, so a second
    derivative would pass a bare `custom_jvp` unnoticed. It does not look inside a `custom_vmap`.
    """
    refuse = jax.custom_jvp(lambda leaves: leaves)
    shielded = jax.custom_batching.custom_vmap(lambda leaves: refuse(leaves))

    @refuse.defjvp
    def complain(primals: Any, tangents: Any) -> NoReturn:
        raise TypeError(f"jkm cannot differentiate {what}. Wrap its inputs in `stop_gradient`.")

    shielded.def_vmap(lambda size, batched, leaves: (shielded(leaves), batched[0]))
    return jax.jit(shielded, inline=True)


def undifferentiable[T](tree: T, what: str) -> T:
    """Pass `tree` through, and raise if it is ever differentiated."""
    if not is_traced(tree):
        return tree
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, _refusal(what)(leaves))


def only_by_rule[T](function: Callable[..., T]) -> jax.custom_jvp[T]:
    """Return `jax.custom_jvp(function)`, for a body whose own derivative would be wrong."""

    @functools.wraps(function)
    def body(*args: Any) -> T:
        return function(*undifferentiable(args, "twice through a `scan` or `map`"))

    return jax.custom_jvp(body)


@only_by_rule
def _raised_by_rule(flag: Array, tree: object) -> Array:
    return flag


@_raised_by_rule.defjvp
def _raise_flag(primals: Any, tangents: Any) -> tuple[Array, Any]:
    return jnp.asarray(True), np.zeros((), jax.dtypes.float0)


def is_varied(tree: object) -> Array:
    """Say whether a derivative is being taken in `tree`. In a rule, that is a second derivative."""
    return _raised_by_rule(jnp.asarray(False), tree)


def safe_sqrt(value: Array) -> Array:
    """Square root that is zero, with a zero derivative, wherever `value` is not positive."""
    return jnp.where(value <= 0, 0, jnp.sqrt(jnp.where(value <= 0, 1, value)))


def safe_divide(numerator: Array | float, denominator: Array) -> Array:
    """Quotient that is zero, with a zero derivative, wherever `denominator` is zero."""
    zero = denominator == 0
    return jnp.where(zero, 0, numerator / jnp.where(zero, 1, denominator))
