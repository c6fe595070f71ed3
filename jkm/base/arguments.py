"""Checks of the arguments that are not data: counts, numbers and per-variable settings."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.precision import default_tol
from jkm.base.sharding import shard_count
from jkm.base.sparse import densified
from jkm.base.status import ENABLE_FLOAT64, JKMError
from jkm.base.tracing import is_traced

# A number or an array of them: Python, NumPy, JAX, SciPy, pandas, polars or Arrow.
type Numeric = Any
# A JAX random key, or an integer that seeds one. None stands for a fixed default.
type Key = Array | int | None


def as_count(name: str, value: object, most: int | None = None, least: int = 1) -> int:
    """Return `value` as a Python integer within bounds."""
    if is_traced(value):
        raise JKMError(f"`{name}` is traced, but it fixes a shape. Mark it static under `jit`.")
    if isinstance(value, Array | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise JKMError(f"`{name}` is {value!r}. Pass an integer.")
    if int(value) < least or (most is not None and int(value) > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise JKMError(f"`{name}` is {value}, which is out of range. Pass an integer {bounds}.")
    return int(value)


def as_numbers(name: str, value: Numeric, dtype: DTypeLike, ndims: tuple[int, ...] = (0,)) -> Array:
    """Return `value` in `dtype`. Concrete values are copied, and stay on the host under `jit`."""
    array: Any
    if np.ma.is_masked(value):
        raise JKMError(f"`{name}` has masked values. Fill them in.")
    value = densified(name, value)
    try:
        sharded = isinstance(value, Array) and value.ndim and shard_count(value) > 1
        given = jnp.array(value) if sharded or is_traced(value) else np.asarray(value)
        if given.dtype.kind in "cmM":
            raise TypeError(f"its dtype is {given.dtype}")
        with np.errstate(over="ignore"):
            array = given.astype(dtype)
    except (TypeError, ValueError) as error:
        raise JKMError(f"`{name}` is not numeric ({error}). Pass real numbers.") from None
    if isinstance(given, np.ndarray) and given.dtype.kind == "f" and given.ndim == 0:
        _require_in_range(name, float(given), dtype)
    if array.ndim not in ndims:
        kinds = " or ".join(("a scalar", "a vector", "a matrix")[ndim] for ndim in ndims)
        raise JKMError(f"`{name}` has shape {array.shape}. Pass {kinds}.")
    if array.size == 0:
        raise JKMError(f"`{name}` is empty. Pass at least one value.")
    return array


def _require_in_range(name: str, value: float, dtype: DTypeLike) -> None:
    """Refuse a number that the cast would turn into zero or infinity, which mean other things."""
    limits = jnp.finfo(dtype)
    if 0 < abs(value) < float(limits.tiny) or float(limits.max) < abs(value) < np.inf:
        raise JKMError(
            f"`{name}` is {value}, which is beyond the range of {np.dtype(dtype)}. Rescale the "
            f"problem, or, in float32, {ENABLE_FLOAT64}."
        )


def as_tol(tol: Numeric, dtype: DTypeLike) -> Array:
    """Return `tol` in `dtype`, or that dtype's default."""
    return as_numbers("tol", default_tol(dtype) if tol is None else tol, dtype)


def per_variable(name: str, value: Any, count: int, default: Any = None) -> tuple[Any, ...]:
    """Spread one value over `count` variables, or accept a tuple with one for each."""
    values = value if isinstance(value, tuple) else (value,) * count
    if len(values) != count:
        raise JKMError(
            f"`{name}` has {len(values)} entries for {count} variables. "
            "Pass one value for all, or a tuple with one for each."
        )
    defaults = default if isinstance(default, tuple) else (default,) * count
    return tuple(d if v is None else v for v, d in zip(values, defaults, strict=True))


def as_regs(reg: Numeric, count: int, dtype: DTypeLike, default: Any = None) -> tuple[Array, ...]:
    """Return one scalar `reg` for each of `count` variables."""
    return tuple(as_numbers("reg", r, dtype) for r in per_variable("reg", reg, count, default))


def as_key(key: Key) -> Array | None:
    """Return `key` as a typed JAX key. An integer is the seed of `jax.random.key`."""
    if key is None:
        return None
    given: Any = key if isinstance(key, Array) else np.asarray(key)
    if jnp.issubdtype(given.dtype, jax.dtypes.prng_key):
        return given
    if given.dtype.kind in "iu" and given.ndim == 0:
        return jax.random.key(given)
    if given.dtype == np.uint32 and given.ndim == 1:
        return jax.random.wrap_key_data(given)
    raise JKMError(f"`key` is {key!r}. Pass an integer of up to 64 bits, or a `jax.random.key`.")


def exponential_draws(key: Key, n: int) -> Array:
    """Draw n standard exponentials, which order rows at random. The default draw is fixed."""
    if (key := as_key(key)) is not None:
        return jax.random.exponential(key, (n,), jnp.float32)
    # NumPy draws them in less time than JAX takes to compile its generator.
    draws: Any = np.random.default_rng(0).standard_exponential(n, np.float32)
    return draws


def random_rows(draws: Array, count: int | None = None) -> Array:
    """Return the first `count` rows, or all, in the order of the draws."""
    # Under `jit` the default draws are constants, which the compiler would take minutes to sort.
    draws = jax.lax.optimization_barrier(draws)
    return jnp.argsort(draws) if count is None else jax.lax.top_k(-draws, count)[1]
