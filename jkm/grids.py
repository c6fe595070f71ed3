"""Evaluation of a function over a grid of settings."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import as_count
from jkm.base.status import JKMError
from jkm.base.tracing import is_traced

T = TypeVar("T")

# Cells are batched while their largest arrays together stay within this size. A larger batch gains
# nothing on a CPU, whose cache it would overflow.
BATCH_BYTES = {"cpu": 2**24}
DEVICE_BATCH_BYTES = 2**30


def sweep(
    fn: Callable[..., T],
    grids: Mapping[str, Any],
    *,
    batch_size: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
) -> T:
    """Return `fn(**point)` for every point in the product of `grids`.

    The cells run under `vmap`, so one that fails is NaN with a status, and the rest are right.

    Args:
        fn: A function of keyword arguments that returns any pytree.
        grids: The values of each argument, along the first axis of an array.
        batch_size: The cells to run at once. By default as many as fit in a bounded memory.
        mesh: Devices to spread each batch over.

    Returns:
        The pytree of `fn`, with one leading axis for each grid, in the order of `grids`.

    >>> print(jkm.sweep(lambda a, b: a * b, {"a": [1, 2], "b": [1, 10, 100]}))
    [[  1  10 100]
     [  2  20 200]]
    """
    if not isinstance(grids, Mapping) or not grids:
        raise JKMError(
            "`grids` is not a dict with entries. Pass `{name: values}` for each argument."
        )
    axes = {name: _as_axis(name, values) for name, values in grids.items()}
    shape = tuple(len(axis) for axis in axes.values())
    cells, devices = math.prod(shape), 1 if mesh is None else mesh.size

    def at(point: dict[str, Array]) -> T:
        return fn(**point)

    if batch_size is None:
        batch_size = devices * _cells_that_fit(at, {name: axis[0] for name, axis in axes.items()})
    # Equal batches share one compilation. The last is filled up with repeats of the last cell.
    count = math.ceil(cells / as_count("batch_size", batch_size))
    size = devices * math.ceil(cells / count / devices)
    flat = np.minimum(np.arange(count * size), cells - 1).reshape(count, size)
    indices = np.unravel_index(flat, shape)
    batches = {name: axis[i] for (name, axis), i in zip(axes.items(), indices, strict=True)}

    def run(batch: dict[str, Array]) -> T:
        if mesh is not None:
            spec = jax.sharding.PartitionSpec(mesh.axis_names)
            batch = jax.device_put(batch, jax.sharding.NamedSharding(mesh, spec))
        return jax.vmap(at)(batch)

    if is_traced(batches):
        stacked = lax.map(run, batches)
    else:
        # A loop on the host reuses what the functions inside `fn` have already compiled.
        parts = [run({name: axis[i] for name, axis in batches.items()}) for i in range(count)]
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)
    return jax.tree.map(
        lambda leaf: leaf.reshape(count * size, *leaf.shape[2:])[:cells].reshape(
            shape + leaf.shape[2:]
        ),
        stacked,
    )


def _as_axis(name: str, values: Any) -> Array:
    try:
        axis = jnp.asarray(
            values if isinstance(values, Array) or is_traced(values) else np.asarray(values)
        )
    except (TypeError, ValueError):
        raise JKMError(
            f"`grids[{name!r}]` is not numeric. Loop over such values in Python."
        ) from None
    if axis.ndim == 0 or len(axis) == 0:
        raise JKMError(
            f"`grids[{name!r}]` has shape {axis.shape}. Pass at least one value in a list."
        )
    return axis


def _cells_that_fit(fn: Callable[[Any], Any], point: Any) -> int:
    largest = max(_array_bytes(jax.make_jaxpr(fn)(point).jaxpr), default=1)
    return max(1, BATCH_BYTES.get(jax.default_backend(), DEVICE_BATCH_BYTES) // max(largest, 1))


def _array_bytes(jaxpr: Any) -> Iterator[int]:
    from jax.extend.core import jaxprs_in_params

    for equation in jaxpr.eqns:
        for aval in (v.aval for v in equation.outvars if hasattr(v.aval, "dtype")):
            yield math.prod(aval.shape) * aval.dtype.itemsize
        for inner in jaxprs_in_params(equation.params):
            yield from _array_bytes(inner)
