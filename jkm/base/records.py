"""Immutable pytrees, declared like dataclasses."""

import dataclasses
from typing import Any, Self, dataclass_transform

from jax.tree_util import GetAttrKey, register_pytree_with_keys

from jkm.base.printing import describe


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
            values = vars(record)
            return [values[name] for name in leaves], tuple(values[name] for name in fixed)

        def flatten_with_keys(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
            children, structure = flatten(record)
            return list(zip(map(GetAttrKey, leaves), children, strict=True)), structure

        def unflatten(structure: Any, children: Any) -> Any:
            record = object.__new__(cls)
            vars(record).update(zip(fixed + leaves, (*structure, *children), strict=True))
            return record

        register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)

    def __repr__(self) -> str:
        return describe(self)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
