"""One schema for the points of two samples, which may differ in their labels and origins."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jkm.base.origins import rounding, shifted
from jkm.base.precision import common_dtype, default_tol
from jkm.base.status import ENABLE_FLOAT64, JKMError
from jkm.base.tables import Schema
from jkm.base.tracing import is_traced
from jkm.kernels.base import Kernel

# A sample that just did without an origin can still be moved to that of another.
SLACK = 4

# A schema and its points, which are None for a function that is held as weights on features.
Side = tuple[Schema, Any]


def aligned(kernel: Kernel, first: Side, second: Side) -> tuple[Schema, list[Any]]:
    """Return a schema with the labels of both sides and the first's origins, and both's points."""
    (schema, points), (other, others) = first, second
    if schema.origins != other.origins:
        dtype = common_dtype(side.dtype for side in (points, others) if side is not None)
        others = _moved(kernel, others, other, schema, dtype)
    levels, both = dict(schema.levels), [points, others]
    if schema.levels != other.levels:
        for position in sorted({*schema.labels, *other.labels}):
            levels[position], both = _recoded(kernel, position, (schema, other), both)
    # A column that could be moved from its origin to zero does not need one.
    fine = {p for p in other.fine if schema.offsets[p] or not other.offsets[p]}.union(schema.fine)
    merged = tuple(sorted(levels.items()))
    return dataclasses.replace(schema, levels=merged, fine=tuple(sorted(fine))), both


def _moved(kernel: Kernel, points: Any, old: Schema, new: Schema, dtype: np.dtype) -> Any:
    """Return points that are measured from the old origins as measured from the new."""
    shifts = [a - b for a, b in zip(old.offsets, new.offsets, strict=True)]
    scales, measured = kernel._scales(new.width), kernel._measured_columns(Schema(new.width))
    for position, _, spread in (*old.origins, *new.origins):
        scale = spread if np.isinf(scales[position]) else scales[position]
        # Nothing is within a scale of NaN, which says that the origin matters.
        within = rounding(shifts[position], dtype) <= SLACK * default_tol(dtype) * scale
        if shifts[position] and position in measured and not within:
            raise JKMError(
                f"The operands lie too far from zero or from each other, in column "
                f"{new.column(position)!r}, for their dtype. Subtract one offset from both, or "
                f"{ENABLE_FLOAT64}."
            )
    return points if points is None or not any(shifts) else shifted(points, shifts, dtype)


def _recoded(
    kernel: Kernel, position: int, schemas: tuple[Schema, Schema], both: list[Any]
) -> tuple[tuple[Hashable, ...], list[Any]]:
    """Return the labels of both sides in one column, and their points with the codes of those."""
    own = [dict(schema.levels).get(position) for schema in schemas]
    if own[0] == own[1]:
        return own[0] or (), both
    holds_codes = [levels is not None for levels in own]
    readable = all(holds_codes) or not is_traced(both)
    if position in kernel._measured_columns(Schema(schemas[0].width)) or not readable:
        raise JKMError(
            f"The operands have different labels in column {schemas[0].column(position)!r}, which "
            "their kernel sees as codes. Give both the same integer codes."
        )
    codes: dict[Hashable, int] = {}
    recoded = []
    for levels, points in zip(own, both, strict=True):
        column = None if points is None else points[:, position]
        if levels is None and column is not None:  # Integers that needed no codes.
            values, column = np.unique(np.asarray(column), return_inverse=True)
            levels = tuple(values.tolist())
        lookup = [codes.setdefault(level, len(codes)) for level in levels or ()]
        if column is not None:
            new = jnp.array(lookup, points.dtype)[column.astype(np.int32)]
            points = jnp.asarray(points).at[:, position].set(new)
        recoded.append(points)
    return tuple(codes), recoded
