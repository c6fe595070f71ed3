"""How the library follows the sharding of its inputs.

The code is written as if for one device, and the compiler partitions it. These helpers tell it the
few things that it cannot work out.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from jkm.base.culprits import naming_culprits
from jkm.base.float64 import in_own_precision
from jkm.base.records import Record
from jkm.base.tracing import is_traced


def _shardings(tree: object) -> list[NamedSharding]:
    return [jax.typeof(leaf).sharding for leaf in jax.tree.leaves(tree) if isinstance(leaf, Array)]


def _mesh(tree: object) -> Any:
    meshes = (sharding.mesh for sharding in _shardings(tree))
    return next((mesh for mesh in meshes if mesh.size > 1 and not mesh.manual_axes), None)


def shard_count(tree: object) -> int:
    """Return the number of devices that the arrays are spread over."""
    mesh = _mesh(tree)
    return 1 if mesh is None else mesh.size


def replicated[T](tree: T) -> T:
    """Give every device a whole copy of the arrays."""
    mesh = _mesh(tree)
    if mesh is None:
        return tree
    return lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))


def on_any_mesh[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Let a public function take arrays on a mesh with explicit axes, as `jax.make_mesh` gives.

    It runs with the axes made automatic, and its result returns to the caller's mesh. Arrays with
    as many rows as a sharded input are sharded like it, and the others are replicated.

    As the one wrapper of every public function, it also applies `in_own_precision` and
    `naming_culprits`.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        inputs = jax.tree.leaves([a for a in (*args, *kwargs.values()) if _is_pytree(a)])
        context = jax.sharding.get_abstract_mesh()
        meshes = [context, *(sharding.mesh for sharding in _shardings(inputs))]
        explicit: Any = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if explicit is None:
            return function(*args, **kwargs)
        automatic = explicit.update_axis_types(dict.fromkeys(explicit.explicit_axes, AxisType.Auto))
        types = [jax.typeof(leaf) for leaf in inputs if isinstance(leaf, Array)]
        rows = {t.shape[0]: t.sharding.spec[0] for t in types if t.ndim and t.sharding.spec[0]}

        def enter(argument: Any) -> Any:
            return _moved(argument, automatic, None) if _is_pytree(argument) else argument

        scope = jax.sharding.use_abstract_mesh(automatic)
        with contextlib.nullcontext() if context.empty else scope:
            result = function(*map(enter, args), **{k: enter(v) for k, v in kwargs.items()})
        return _moved(result, explicit, rows)

    return naming_culprits(in_own_precision(wrapper))


def _is_pytree(argument: object) -> bool:
    """Say whether an argument can hold JAX arrays. Nested data may be too deep to flatten."""
    parts = argument if isinstance(argument, tuple) else [argument]
    return any(isinstance(part, Array | Record) for part in parts)


def _moved[T](tree: T, mesh: AbstractMesh, rows: dict[int, Any] | None) -> T:
    """Retype the arrays that are on a mesh. Without `rows` they stay where they are."""

    def move(leaf: Any) -> Any:
        if not isinstance(leaf, Array) or jax.typeof(leaf).sharding.mesh.empty:
            return leaf
        spec = PartitionSpec(rows.get(len(leaf))) if rows and leaf.ndim else PartitionSpec()
        if is_traced(leaf):
            with jax.sharding.use_abstract_mesh(mesh):
                return jax.sharding.reshard(leaf, spec)
        placed: Any = leaf.sharding
        devices = Mesh(placed.mesh.devices, mesh.axis_names, mesh.axis_types)
        return jax.device_put(leaf, NamedSharding(devices, placed.spec if rows is None else spec))

    return jax.tree.map(move, tree)
