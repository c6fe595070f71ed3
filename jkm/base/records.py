"""Immutable pytrees, declared like dataclasses."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax
import numpy as np
from jax.tree_util import GetAttrKey, register_pytree_with_keys

from jkm.base.printing import describe
from jkm.base.tracing import is_traced


def static(**kwargs: Any) -> Any:
    """Declare a field that is part of a record's structure, and so fixed under `jit`."""
    return dataclasses.field(metadata={"static": True}, **kwargs)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Record:
    """Subclasses are frozen dataclasses and JAX pytrees."""

    def __init_subclass__(cls) -> None:
        # With `register_dataclass`, two classes of the same fields would have equal structures, and
        # `jit` could run one kernel's program for another.
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, repr=False)(cls))  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        leaves = [field.name for field in fields if field.name not in fixed]

        def flatten(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
            # A record that was pickled before a field was added has the class's default for it.
            children = [getattr(record, name) for name in leaves]
            return children, tuple(getattr(record, name) for name in fixed)

        def flatten_with_keys(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
            children, structure = flatten(record)
            return list(zip(map(GetAttrKey, leaves), children, strict=True)), structure

        def unflatten(structure: Any, children: Any) -> Any:
            record = object.__new__(cls)
            vars(record).update(zip(fixed + leaves, (*structure, *children), strict=True))
            return record

        register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)

    def __getstate__(self) -> dict[str, Any]:
        return jax.tree.map(_to_pickle, vars(self), is_leaf=lambda node: isinstance(node, Record))

    def __setstate__(self, state: dict[str, Any]) -> None:
        restored = jax.tree.map(_from_pickle, state, is_leaf=lambda node: isinstance(node, Record))
        vars(self).update(restored)

    def _keeps_precision(self) -> bool:
        """Say whether the record's own dtype, and not that of new data, is used by its methods."""
        return False

    def __repr__(self) -> str:
        return describe(self)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


@dataclasses.dataclass
class _Float64:
    """A JAX array in a pickle. JAX would unpickle it as float32 wherever float64 is off."""

    values: np.ndarray


def is_float64(leaf: object) -> bool:
    """Say whether a leaf is an array of float64."""
    return isinstance(leaf, jax.Array | np.ndarray) and leaf.dtype == np.float64


def _to_pickle(leaf: Any) -> Any:
    is_concrete = isinstance(leaf, jax.Array) and not is_traced(leaf)
    return _Float64(np.asarray(leaf)) if is_concrete and is_float64(leaf) else leaf


def _from_pickle(leaf: Any) -> Any:
    if not isinstance(leaf, _Float64):
        return leaf
    return jax.device_put(leaf.values) if jax.enable_x64.value else leaf.values
