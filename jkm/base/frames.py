"""The columns of pandas, polars and Arrow tables, which narwhals reads alike."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array
lazy import narwhals as nw

from jkm.base.status import JKMError


class Frame(NamedTuple):
    """The columns of a table, or the one of a series, which has a `title` and no `names`."""

    columns: list[Any]
    names: tuple[Hashable, ...] | None
    title: Hashable = None


def as_frame(name: str, data: Any) -> Frame | None:
    """Return the columns of a table or a series, and None for any other data."""
    if isinstance(data, np.ndarray | Array | list | tuple):
        return None
    pandas, arrow = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    # A pandas table may repeat a name, which narwhals refuses.
    if pandas and isinstance(data, pandas.DataFrame):
        return Frame([column for _, column in data.items()], tuple(data.columns))
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        data = data if isinstance(data, pandas.MultiIndex) else pandas.Series(data)
    if arrow and isinstance(data, arrow.Array | arrow.RecordBatch):
        data = arrow.chunked_array([data]) if isinstance(data, arrow.Array) else arrow.table(data)
    read = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(read, nw.LazyFrame):
        raise JKMError(f"`{name}` is a lazy table. Pass `{name}.collect()`.")
    if isinstance(read, nw.DataFrame):
        return Frame([column.to_native() for column in read.iter_columns()], tuple(read.columns))
    if not isinstance(read, nw.Series):
        return None
    return Frame([data], None, None if read.name == "" else read.name)


def values_in(column: Any) -> tuple[np.ndarray, bool]:
    """Return a column as a NumPy array, and whether it is categorical."""
    if isinstance(getattr(column, "dtype", None), np.dtype):  # Ten times faster than narwhals.
        return column.to_numpy(), False
    series = nw.from_native(column, series_only=True)
    categorical = series.dtype in (nw.Categorical, nw.Enum)
    # NumPy has no integers of 128 bits, and Arrow's conversion fills a categorical's nulls.
    if categorical or series.dtype in (nw.Int128, nw.UInt128):
        return np.fromiter(series.to_list(), object), categorical
    return series.to_numpy(), False


def items_in(column: Any) -> list[Any]:
    """Return the cells of a column as Python objects."""
    return nw.from_native(column, series_only=True).to_list()


def index_of(data: Any) -> Sequence[Hashable] | None:
    """Return the index of a pandas Series, which names the cells of a row of a DataFrame."""
    return data.index if hasattr(data, "index") and getattr(data, "ndim", 0) == 1 else None
