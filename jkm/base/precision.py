"""The rules for dtypes, tolerances and the precision of matrix products."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

P = ParamSpec("P")
T = TypeVar("T")

# A shift must exceed a matrix's rounding by this factor for the sum to count as invertible.
RESOLUTION = 8


def default_float() -> np.dtype:
    """Return float64 if JAX has it enabled, and float32 otherwise."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float))


def float_dtype(dtype: DTypeLike) -> np.dtype:
    """Return the dtype that data are computed in. Half precision has no factorisations."""
    if not jnp.issubdtype(dtype, jnp.floating):
        return default_float()
    return np.dtype(np.float32) if np.dtype(dtype).itemsize <= 4 else default_float()


def common_dtype(dtypes: Iterable[DTypeLike]) -> np.dtype:
    """Return the widest of the floating dtypes, or the default float if there is none."""
    floats = [float_dtype(dtype) for dtype in dtypes if jnp.issubdtype(dtype, jnp.floating)]
    return max(floats, key=lambda dtype: dtype.itemsize, default=default_float())


def epsilon(dtype: DTypeLike) -> float:
    """Return the spacing of the dtype's numbers at 1."""
    return float(jnp.finfo(dtype).eps)


def default_tol(dtype: DTypeLike) -> float:
    """Return the accuracy that `tol=None` stands for."""
    return 1e-6 if np.dtype(dtype).itemsize == 8 else 1e-3


def precise(function: Callable[P, T]) -> Callable[P, T]:
    """Trace `function` with true float32 products, unless the user has set another precision.

    Derivative rules are traced after their function has returned, so they need this too.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        chosen = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
        with jax.default_matmul_precision(chosen or "highest"):
            return function(*args, **kwargs)

    return wrapper


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """Compile `function` with `precise` products. Its keyword-only arguments are static."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    return cast(Any, jax.jit(precise(function), static_argnames=names))
