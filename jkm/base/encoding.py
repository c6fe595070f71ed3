"""The cast of a table to the array that kernels see, without losing what it holds."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.cells import Place, require_present
from jkm.base.culprits import remember
from jkm.base.matching import Reader, read_conformed
from jkm.base.origins import is_coarse, is_fine, is_lost, origin_of, shifted
from jkm.base.precision import common_dtype, default_float, float_dtype
from jkm.base.status import ENABLE_FLOAT64, JKMError
from jkm.base.tables import Data, Schema, Table, read_table, require_numeric
from jkm.base.tracing import is_traced


def keep_exact(table: Table, positions: set[int]) -> Table:
    """Recode as labels those of the given columns whose values float32 would merge."""
    if isinstance(table.numbers, Array):
        return table
    labels, dtype = dict(table.labels), float_dtype(table.numbers.dtype)
    for position in positions - labels.keys():
        column = table.numbers[:, position]
        if np.isfinite(column).all() and (
            np.abs(column.astype(float)).max() > 2**24 or _merges(column, dtype)
        ):
            labels[position] = column
    return table._replace(labels=labels)


def _merges(column: np.ndarray, dtype: np.dtype) -> bool:
    cast = column.astype(dtype)
    return bool((cast != column).any()) and len(np.unique(cast)) < len(np.unique(column))


def natural_dtype(table: Table, discrete: bool) -> np.dtype:
    """Return the dtype that a table asks for: an integer one for labels and indices."""
    dtype = table.numbers.dtype
    if len(table.labels) == table.numbers.shape[1]:
        return np.dtype(np.int32)
    if discrete and not jnp.issubdtype(dtype, jnp.floating):
        return np.dtype(dtype if isinstance(table.numbers, Array) else np.int32)
    return float_dtype(dtype)


def encode(table: Table, schema: Schema, dtype: DTypeLike) -> Array:
    """Return a private copy of the table in `dtype`, from its origins and with codes for labels."""
    remember(table)
    shifts = [-offset for offset in schema.offsets] if schema.origins else None
    if isinstance(table.numbers, Array) and not schema.levels:
        moved = shifted(table.numbers, shifts, default_float()) if shifts else table.numbers
        return moved.astype(dtype)
    if is_traced(table.numbers):
        raise JKMError(
            f"`{table.name}` is traced, but the fit had labels. Fit on integer codes with a "
            "`Delta` kernel, or pass the labels from outside the transformation."
        )
    source = np.asarray(table.numbers)
    if source.dtype.kind in "iu" and jnp.issubdtype(dtype, jnp.integer):
        # A new label or index that wrapped around could pass for a fitted one.
        source = source.clip(jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
    # An overflow is reported as an infinite value, and NaN among labels as a missing one.
    with np.errstate(over="ignore", invalid="ignore"):
        source = shifted(source, shifts, np.float64) if shifts else source
        matrix: Any = np.array(source, dtype, order="C")
    for position, levels in schema.levels:
        codes = {level: code for code, level in enumerate(levels)}
        column = table.labels.get(position, table.numbers[:, position]).tolist()
        require_present(table.place(position), set(column))
        matrix[:, position] = [codes.setdefault(label, len(codes)) for label in column]
    return matrix


def encode_faithfully(
    table: Table, schema: Schema, dtype: DTypeLike, scales: np.ndarray, centered: bool = False
) -> tuple[Array, Schema]:
    """Encode training rows, and give an origin to each column that the dtype would not resolve.

    A column whose variation is lost is refused if no origin saves it, or if its origin matters.
    That is where `scales` is NaN, unless the method works on `centered` columns.
    """
    matrix: Any = encode(table, schema, dtype)
    source = table.numbers
    if is_traced(source) or source.dtype.itemsize < 4 or source.dtype == np.float32:
        return matrix, schema
    if isinstance(source, Array):
        if source.dtype == matrix.dtype or not source.is_fully_addressable:
            return matrix, schema
        on_host = table._replace(numbers=np.asarray(source))
        _, schema = encode_faithfully(on_host, schema, dtype, scales, centered)
        return encode(table, schema, dtype), schema
    numeric = np.ones(schema.width, bool)
    numeric[list(schema.labels)] = False
    lost, first = numeric & is_lost(source, matrix), source[: table.split]
    if not (lost.any() or is_coarse(first, np.float32, scales).any()):
        return matrix, schema
    fine = lost | (numeric & is_fine(first, scales))
    schema = dataclasses.replace(schema, fine=tuple(np.flatnonzero(fine).tolist()))
    if matrix.dtype.kind == "f" and source.dtype != matrix.dtype:
        free = numeric & ~np.isnan(scales)
        coarse = free & is_coarse(first, dtype, scales)
        if moved := np.flatnonzero(coarse | (lost & (free | centered))).tolist():
            origins = tuple(origin_of(first if coarse[p] else source, p, scales[p]) for p in moved)
            schema = dataclasses.replace(schema, origins=origins)
            matrix = encode(table, schema, dtype)
            exact = shifted(source[:, moved], [-origin.value for origin in origins], np.float64)
            lost[moved] = is_lost(exact, matrix[:, moved])
    if lost.any():
        raise loss_error(table.place(lost.argmax().item()), matrix.dtype)
    return matrix, schema


def loss_error(place: Place, dtype: DTypeLike) -> JKMError:
    """Return the error for a column that the dtype cannot resolve."""
    return place.error(
        "loses its variation",
        f"It varies by too little of its size for {np.dtype(dtype)}. Subtract its offset or "
        f"rescale it, or {ENABLE_FLOAT64}.",
    )


def read_like(
    name: str, data: Data, schema: Schema, dtype: DTypeLike, read: Reader = read_table
) -> Array:
    """Read new rows for a model that was fitted to data of this schema and dtype."""
    table = read_conformed(name, data, schema, read)
    if not jnp.issubdtype(dtype, jnp.floating) and len(schema.levels) < schema.width:
        dtype = jax.dtypes.canonicalize_dtype(jnp.promote_types(dtype, table.numbers.dtype))
    given = table.numbers.dtype
    if is_traced(table.numbers) and jnp.issubdtype(given, jnp.floating) and given != np.float64:
        _refuse_rounded(name, schema, schema.fine)
    require_unrounded(name, schema, dtype)
    return encode(table, schema, dtype)


def require_unrounded(name: str, schema: Schema, dtype: DTypeLike) -> None:
    """Refuse a fit that needed float64, if its points have since become float32."""
    if schema.fine and dtype == np.float32:
        _refuse_rounded(name, schema, [p for p in schema.fine if not schema.offsets[p]])


def _refuse_rounded(name: str, schema: Schema, positions: Sequence[int]) -> None:
    for position in positions:
        raise Place(name, schema.column(position)).error(
            "loses its variation",
            "A JAX transformation casts its arguments to float32, which is too coarse for it. "
            f"Make the call outside, subtract its offset before the fit, or {ENABLE_FLOAT64}.",
        )


def read_numbers(name: str, data: Data, any_origin: bool = False) -> tuple[Array, Table]:
    """Read a numeric table that no kernel sees directly. `any_origin` lets it have origins."""
    table = require_numeric(read_table(name, data))
    dtype = common_dtype([natural_dtype(table, discrete=False)])
    scales = np.full(table.numbers.shape[1], np.inf if any_origin else np.nan)
    matrix, schema = encode_faithfully(table, table.schema, dtype, scales)
    return matrix, table._replace(origins=schema.origins, fine=schema.fine)
