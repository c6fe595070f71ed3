"""A fit that was made in float64 stays in float64 where JAX has it turned off."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jkm.base.precision import require_float64
from jkm.base.records import Record, is_float64
from jkm.base.tracing import is_traced


def in_own_precision[**P, T](method: Callable[P, T]) -> Callable[P, T]:
    """Run a method with float64 turned on if its record holds float64, and return NumPy arrays.

    Traced arguments are float32 already, so with those the record is cast to float32 too.
    """

    @functools.wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if not any(map(_is_stranded, args)):
            return method(*args, **kwargs)
        if is_traced([a for a in (*args, *kwargs.values()) if isinstance(a, jax.Array | Record)]):
            narrow: Any = [
                _narrowed(a) if _is_stranded(a) or isinstance(a, jax.Array) else a for a in args
            ]
            return method(*narrow, **kwargs)
        require_float64()
        with jax.enable_x64(True):
            result = method(*args, **kwargs)
            return _narrowed(result) if is_traced(result) else jax.device_get(result)

    return wrapper


def _is_stranded(argument: object) -> bool:
    """Say whether this is a record of float64, while JAX is in float32."""
    return (
        isinstance(argument, Record)
        and argument._keeps_precision()
        and not jax.enable_x64.value
        and any(map(is_float64, jax.tree.leaves(argument)))
    )


def _narrowed[T](tree: T) -> T:
    with jax.enable_x64(True):
        return jax.tree.map(lambda a: a.astype(np.float32) if is_float64(a) else a, tree)
