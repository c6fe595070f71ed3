"""The rules for dtypes, tolerances and the precision of matrix products."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jkm.base.status import JKMError

# A shift must exceed a matrix's rounding by this factor for the sum to count as invertible.
RESOLUTION = 8


def has_float64() -> bool:
    """Say whether the platform factors to float64's accuracy. A TPU's `eigh` stops at 1e-6."""
    return jax.default_backend() != "tpu"


def require_float64() -> None:
    """Refuse float64 where results would have the digits of float32, and claim more."""
    if not has_float64():
        raise JKMError(
            "The data or the fit are float64, which a TPU cannot factor to that accuracy. Cast the "
            "data to float32 or leave `jax_enable_x64` off, or run on a CPU or a GPU."
        )


def default_float() -> np.dtype:
    """Return float64 if JAX has it enabled and the platform has it, and float32 otherwise."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float) if has_float64() else np.float32)


def float_dtype(dtype: DTypeLike) -> np.dtype:
    """Return the dtype that data are computed in. Half precision has no factorisations."""
    if not jnp.issubdtype(dtype, jnp.floating):
        return default_float()
    if np.dtype(dtype).itemsize <= 4 or not jax.enable_x64.value:
        return np.dtype(np.float32)
    require_float64()
    return np.dtype(np.float64)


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


def precise[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Trace `function` with true float32 products, which every bound and `tol` assume.

    Derivative rules are traced after their function has returned, so they need this too.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return wrapper


def compiled[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Compile `function` with `precise` products. Its keyword-only arguments are static."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    return cast(Any, jax.jit(precise(function), static_argnames=names))
