"""The lining up of new rows with the columns of a fit or of a first sample."""

from collections.abc import Callable, Hashable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.cells import odd_label
from jkm.base.frames import index_of
from jkm.base.status import JKMError
from jkm.base.tables import Data, Schema, Table, pool, read_table, require_unique
from jkm.base.tracing import is_traced

type Reader = Callable[[str, Data, Sequence[Hashable] | None], Table]


def conform(table: Table, schema: Schema) -> Table:
    """Line up new data with a schema: by name if both have names, by position otherwise."""
    name, names, width = table.name, schema.names, table.numbers.shape[1]
    if names is not None and table.names is not None and table.names != names:
        if missing := [column for column in names if column not in table.names]:
            raise JKMError(f"`{name}` lacks the columns {missing}. Pass the columns {list(names)}.")
        require_unique(names, names)
        require_unique(table.names, names)
        order = [table.names.index(column) for column in names]
        labels = {i: table.labels[p] for i, p in enumerate(order) if p in table.labels}
        kinds = {i: table.kinds[p] for i, p in enumerate(order) if p in table.kinds}
        numbers = table.numbers[:, order]
        table = table._replace(numbers=numbers, labels=labels, kinds=kinds, names=names)
    elif width != schema.width and not table.ragged:
        raise JKMError(
            f"`{name}` has {width} columns where {schema.width} are expected. "
            f"Pass an array of shape (n, {schema.width})."
        )
    elif names is not None and table.names is None:
        table = table._replace(names=names)
    _require_kinds(table, schema)
    return table


def _require_kinds(table: Table, schema: Schema) -> None:
    """Refuse a column that holds another kind of thing than the fitted one did."""
    fitted, new = dict(schema.times), dict(table.times)
    for position in sorted(table.labels.keys() - set(schema.labels)):
        kind = fitted.get(position, "numbers")
        raise table.place(position).error(
            f"holds labels, such as {odd_label(table.labels[position])!r},",
            f"Pass {kind} there: convert those that are stored as strings, and impute the others.",
        )
    for position, levels in schema.levels:
        coded = position not in new and not all(isinstance(level, str) for level in levels)
        if position not in table.labels and not coded:
            fitted.setdefault(position, "labels")
    for position in sorted(fitted.keys() | new.keys()):
        found, expected = (kinds.get(position, "numbers") for kinds in (new, fitted))
        if found != expected:
            raise table.place(position).error(f"holds {found}", f"Pass {expected} there.")


def read_conformed(name: str, data: Data, schema: Schema, read: Reader = read_table) -> Table:
    """Read further rows of a variable, lined up with its schema."""
    if not schema.ragged:
        _refuse_one_row(name, data, schema)
    return conform(read(name, data, schema.names), schema)


def _refuse_one_row(name: str, data: Data, schema: Schema) -> None:
    """Refuse the cells of a row as a vector, which would be read as one column."""
    index, names, width = index_of(data), schema.names, schema.width
    if isinstance(data, list | tuple):
        fills_row = len(data) == width > 1 and np.ndim(data[0]) == 0
    else:
        fills_row = width > 1 and getattr(data, "shape", None) == (width,)
    if index is not None and (fills_row or _is_indexed_by(data, names)):
        raise JKMError(
            f"`{name}` is a Series that holds a single row, but a Series is read as a column. Pass "
            f"a table of one row, as `frame.iloc[[0]]` or `{name}.to_frame().T` gives."
        )
    if fills_row:
        raise JKMError(
            f"`{name}` has 1 columns where {width} are expected, since a vector is read as a "
            f"column. For a single row, pass `{name}[None]` or `[{name}]`."
        )


def _is_indexed_by(series: Data, names: tuple[Hashable, ...] | None) -> bool:
    """Say whether a Series of several cells has the first column's name in its index."""
    first = names[0] if names else None
    named = isinstance(first, str) and series.name != first
    return named and len(series) > 1 and first in series.index


def read_pair(x: Data, y: Data) -> Table:
    """Read two points as the rows of one table. Rows of a DataFrame are lined up by name."""
    if any(isinstance(point, Array) or is_traced(point) for point in (x, y)):
        x, y = (p if isinstance(p, str) else jnp.asarray(p) for p in (x, y))
    shapes = [np.shape(point) or (1,) for point in (x, y)]
    if len(shapes[0]) != 1 or shapes[0] != shapes[1]:
        raise JKMError(
            f"`x` and `y` have shapes {shapes[0]} and {shapes[1]}. Pass two points of shape (d,), "
            "or use `jkm.gram(kernel, x, y)` for rows."
        )
    if isinstance(x, Array) and isinstance(y, Array):
        return read_table("x", jnp.stack([x.ravel(), y.ravel()]))
    indices = index_of(x), index_of(y)
    named = all(index is not None for index in indices) and set(x.index) == set(y.index)
    first, second = (
        read_table(name, point.to_frame().T if named else [point])
        for name, point in (("x", x), ("y", y))
    )
    return pool(first, conform(second, first.schema))
