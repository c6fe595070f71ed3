"""Evaluation of a function over a grid of settings."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
lazy from jax.extend.core import jaxprs_in_params

from jkm.base.arguments import as_count
from jkm.base.progress import progress_bar
from jkm.base.resources import memory_budget, platform
from jkm.base.status import JKMError
from jkm.base.tracing import is_traced


def sweep[T](
    fn: Callable[..., T],
    grids: Mapping[str, Any],
    *,
    batch_size: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
    progress: bool = True,
) -> T:
    """Return `fn(**point)` for every point in the product of `grids`.

    The cells run under `vmap`, so one that fails is NaN with a status, and the rest are right.

    Args:
        fn: A function of keyword arguments that returns any pytree.
        grids: The values of each argument, along the first axis of an array.
        batch_size: The cells to run at once. By default as many as fit in a bounded memory.
        mesh: Devices to spread each batch over. Each runs its own cells.
        progress: Whether a sweep that takes more than a few seconds shows a bar, on a terminal or
            in a notebook.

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

    run = jax.vmap(at) if mesh is None else _spread(jax.vmap(at), mesh)
    if is_traced(batches):
        stacked = lax.map(run, batches)
    else:
        # A loop on the host reuses what the functions inside `fn` have already compiled.
        parts = []
        with progress_bar("Sweeping", progress, total=count * size, unit="cell") as bar:
            for i in range(count):
                parts.append(run({name: axis[i] for name, axis in batches.items()}))
                if not bar.disable and not is_traced(parts[-1]):
                    jax.block_until_ready(parts[-1])
                    bar.update(size)
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)
    return jax.tree.map(
        lambda leaf: leaf.reshape(count * size, *leaf.shape[2:])[:cells].reshape(
            shape + leaf.shape[2:]
        ),
        stacked,
    )


def _spread[T](run: Callable[[Any], T], mesh: jax.sharding.Mesh) -> Callable[[Any], T]:
    """Run each device on its own part of a batch, and give all of them the results."""
    cells = jax.P(mesh.axis_names)

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=cells, out_specs=jax.P(), check_vma=False)
    def own(batch: Any) -> T:
        return lax.all_gather(run(batch), mesh.axis_names, tiled=True)

    return jax.jit(lambda batch: own(jax.device_put(batch, jax.NamedSharding(mesh, cells))))


def _as_axis(name: str, values: Any) -> Array:
    try:
        axis = jnp.asarray(
            values if isinstance(values, Array) or is_traced(values) else np.asarray(values)
        )
    except TypeError, ValueError:
        raise JKMError(
            f"`grids[{name!r}]` is not numeric. Loop over such values in Python."
        ) from None
    if axis.ndim == 0 or len(axis) == 0:
        raise JKMError(
            f"`grids[{name!r}]` has shape {axis.shape}. Pass at least one value in a list."
        )
    return axis


def _cells_that_fit(fn: Callable[[Any], Any], point: Any) -> int:
    largest = max([1, *_array_bytes(jax.make_jaxpr(fn)(point).jaxpr)])
    wanted = max(platform().batch_bytes / largest, platform().least_batch)
    return max(1, int(min(wanted, memory_budget() / 16 / largest)))


def _array_bytes(jaxpr: Any) -> Iterator[int]:
    for equation in jaxpr.eqns:
        for aval in (v.aval for v in equation.outvars if hasattr(v.aval, "dtype")):
            yield math.prod(aval.shape) * aval.dtype.itemsize
        for inner in jaxprs_in_params(equation.params):
            yield from _array_bytes(inner)
