"""Class labels: from what people bring to class numbers, and back."""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.arguments import as_count
from jkm.base.status import JKMError, Status
from jkm.base.tables import Data, Table, read_table
from jkm.base.tracing import is_traced

Classes = tuple[Hashable, ...]


def read_labels(labels: Data, n_classes: int | None) -> tuple[Table, Classes]:
    """Return a table of each row's class number, and the sorted classes that the numbers mean."""
    count = None if n_classes is None else as_count("n_classes", n_classes, least=2)
    traced = is_traced(labels)
    table = read_table(
        "labels", np.asarray(labels) if isinstance(labels, Array) and not traced else labels
    )
    if table.numbers.shape[1] != 1:
        raise JKMError(
            f"`labels` has {table.numbers.shape[1]} columns. Pass one label for each row, such as "
            "the `argmax` of one-hot rows."
        )
    for _, kind in table.times:
        raise JKMError(f"`labels` holds {kind}. Make them categorical, or use `ridge` on them.")
    if traced:
        if count is None:
            raise JKMError(
                "`labels` is traced, so its classes cannot be counted. Pass a static `n_classes=`, "
                "and labels from 0 to one less than it."
            )
        return table, tuple(range(count))

    column = table.labels.get(0, table.numbers[:, 0])
    if column.dtype.kind == "f" and not (np.isfinite(column) & (column == column.round())).all():
        raise JKMError(
            "`labels` has NaN, infinite or fractional values. Pass integers, strings or categories "
            "with none missing, or use `ridge` for a continuous target."
        )
    values = column.tolist()
    try:
        classes = tuple(sorted(set(values)))
    except TypeError:
        classes = table.schema.levels[0][1]
    if count is not None and count != len(classes):
        if not set(classes) <= set(range(count)):
            raise JKMError(
                f"`n_classes` is {count}, but `labels` has {len(classes)} classes. Leave it out, "
                "or pass labels from 0 to one less than it."
            )
        classes = tuple(range(count))
    if len(classes) < 2:
        raise JKMError(Status.ONE_CLASS.message)
    codes = {label: code for code, label in enumerate(classes)}
    return read_table("labels", np.array([codes[value] for value in values], np.int32)), classes


def as_array(classes: Classes) -> np.ndarray:
    """Return the classes as a vector, of objects unless they are all numbers or all strings."""
    kinds = set(map(type, classes))
    plain = len(kinds) == 1 and issubclass(kinds.pop(), int | float | str | np.generic)
    return np.array(classes) if plain else np.fromiter(classes, object)


def name_classes(classes: Classes, numbers: Array) -> Any:
    """Return the labels of class numbers: a JAX array if one can hold them, else a NumPy array.

    A traced number may be that of a failure. Booleans have no value for it, and so become floats.
    """
    labels = as_array(classes)
    if is_traced(numbers) and labels.dtype.kind in "bu":
        labels = labels.astype(np.float32 if labels.dtype.kind == "b" else np.int64)
    if labels.dtype.kind in "biuf":
        narrow = labels.astype(jax.dtypes.canonicalize_dtype(labels.dtype))
        if (narrow == labels).all():
            return jnp.take(narrow, numbers, mode="fill")
    if is_traced(numbers):
        raise JKMError(
            "The classes are labels that a JAX array cannot hold. Under a transformation call "
            "`class_numbers(x)`, and index `classes` with it afterwards."
        )
    return labels[np.asarray(numbers)]
