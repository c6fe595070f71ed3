"""Conversion of data as people bring it into a matrix with one row a sample."""

import dataclasses
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.precision import common_dtype, default_tol, float_dtype
from jkm.base.status import ENABLE_FLOAT64, JKMError
from jkm.base.tracing import is_traced

# A NumPy or JAX array, a list, or a pandas Series or DataFrame.
Data: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Schema:
    """What is needed to read new rows like the fitted ones.

    `levels` pairs the position of each label column with its labels, in the order of their codes.
    `ragged` marks encoded strings, trees or graphs, whose rows are padded with zeros to any width.
    """

    width: int
    names: tuple[Hashable, ...] | None = None
    levels: tuple[tuple[int, tuple[Hashable, ...]], ...] = ()
    ragged: bool = False

    @property
    def labels(self) -> tuple[int, ...]:
        """The positions of the label columns."""
        return tuple(position for position, _ in self.levels)

    def position(self, column: Hashable) -> int:
        """Find a column by its position or its name."""
        if isinstance(column, numbers.Integral) and -self.width <= int(column) < self.width:
            return int(column) % self.width
        if self.names is not None and column in self.names:
            return self.names.index(column)
        names = "" if self.names is None else f", or a name from {list(self.names)}"
        raise JKMError(f"There is no column {column!r}. Pass a position below {self.width}{names}.")

    def select(self, positions: Sequence[int]) -> "Schema":
        """Return the schema of some of the columns."""
        levels = dict(self.levels)
        return Schema(
            len(positions),
            None if self.names is None else tuple(self.names[p] for p in positions),
            tuple((i, levels[p]) for i, p in enumerate(positions) if p in levels),
        )


class Table(NamedTuple):
    """Data split into a numeric matrix and columns of labels, whose numeric entries are zero."""

    name: str
    numbers: Any
    labels: dict[int, np.ndarray]
    names: tuple[Hashable, ...] | None
    is_vector: bool
    ragged: bool = False

    @property
    def schema(self) -> Schema:
        """The schema that these data define. Sorted levels do not depend on the rows' order."""
        levels = tuple(
            (position, tuple(sorted(set(column.tolist()), key=repr)))
            for position, column in sorted(self.labels.items())
        )
        return Schema(self.numbers.shape[1], self.names, levels, self.ragged)


def read_table(name: str, data: Data) -> Table:
    """Bring `data` to two dimensions, and find its labels: strings, categories and objects."""
    if hasattr(data, "iloc"):
        return _read_pandas(name, data)
    array: Any
    try:
        on_device = isinstance(data, Array) or is_traced(data)
        array = jnp.asarray(data) if on_device else np.asarray(data)
    except (TypeError, ValueError) as error:
        raise JKMError(f"`{name}` is not a table ({error}). Pass rows of equal length.") from None
    if array.ndim not in (1, 2) or array.size == 0:
        raise JKMError(
            f"`{name}` has shape {array.shape}. Pass an (n,) or (n, d) array with at least one "
            "row and one column."
        )
    if np.ma.is_masked(data):
        raise JKMError(f"`{name}` has masked values. Drop or impute those rows.")
    is_vector = array.ndim == 1
    if array.dtype.kind in "OUS" or _is_categorical(data):
        # Read again as objects, since NumPy turns the numbers of a mixed list into strings.
        columns = list(np.asarray(data, object).reshape(len(array), -1).T)
        return _from_columns(name, columns, [_is_categorical(data)] * len(columns), None, is_vector)
    _require_real(name, array.dtype)
    return Table(name, array[:, None] if is_vector else array, {}, None, is_vector)


def _is_categorical(data: Data) -> bool:
    return getattr(getattr(data, "dtype", None), "name", None) == "category"


def _require_real(name: str, dtype: np.dtype) -> None:
    if dtype.kind in "cmM":
        raise JKMError(f"`{name}` has dtype {dtype}. Convert it to real numbers.")


def _read_pandas(name: str, data: Data) -> Table:
    if data.size == 0:
        raise JKMError(f"`{name}` has shape {data.shape}. Pass at least one row and one column.")
    series = [data] if data.ndim == 1 else [column for _, column in data.items()]
    names = None if data.ndim == 1 else tuple(data.columns)
    for column in series:
        _require_real(name, column.dtype)
    plain = [isinstance(column.dtype, np.dtype) and column.dtype != object for column in series]
    columns = [
        column.to_numpy() if is_plain else column.to_numpy(object, na_value=np.nan)
        for column, is_plain in zip(series, plain, strict=True)
    ]
    return _from_columns(name, columns, list(map(_is_categorical, series)), names, data.ndim == 1)


def _from_columns(
    name: str,
    columns: list[np.ndarray],
    categorical: list[bool],
    names: tuple[Hashable, ...] | None,
    is_vector: bool,
) -> Table:
    labels = {}
    for position, column in enumerate(columns):
        if column.dtype != object:
            continue
        values = column.tolist()
        if not all(isinstance(value, Hashable) for value in values):
            raise JKMError(f"`{name}` has nested cells. Pass one number or label in each.")
        distinct = set(values)
        if not categorical[position] and all(isinstance(v, numbers.Real) for v in distinct):
            columns[position] = np.array(values)
        elif any(value is None or (value == value) is False for value in distinct):
            raise JKMError(f"`{name}` has missing values (None or NaN). Drop or impute those rows.")
        else:
            labels[position] = column
            columns[position] = np.zeros(len(column), np.int8)
    return Table(name, np.stack(columns, axis=1), labels, names, is_vector)


def keep_exact(table: Table, positions: set[int]) -> Table:
    """Recode as labels those of the given columns whose values float32 would merge."""
    if isinstance(table.numbers, Array):
        return table
    labels = dict(table.labels)
    for position in positions - labels.keys():
        column = table.numbers[:, position]
        if np.isfinite(column).all() and np.abs(column.astype(float)).max() > 2**24:
            labels[position] = column
    return table._replace(labels=labels)


def natural_dtype(table: Table, discrete: bool) -> np.dtype:
    """Return the dtype that a table asks for: an integer one for labels and indices."""
    dtype = table.numbers.dtype
    if len(table.labels) == table.numbers.shape[1]:
        return np.dtype(np.int32)
    if discrete and not jnp.issubdtype(dtype, jnp.floating):
        return np.dtype(dtype if isinstance(table.numbers, Array) else np.int32)
    return float_dtype(dtype)


def encode(table: Table, schema: Schema, dtype: DTypeLike) -> Array:
    """Return a private copy of the table in `dtype`, with codes in place of its labels."""
    if isinstance(table.numbers, Array) and not schema.levels:
        return table.numbers.astype(dtype)
    if is_traced(table.numbers):
        raise JKMError(
            f"`{table.name}` is traced, but the fit had labels. Fit on integer codes with a "
            "`Delta` kernel, or pass the labels from outside the transformation."
        )
    with np.errstate(over="ignore"):  # An overflow is reported as an infinite value.
        matrix: Any = np.array(table.numbers, dtype, order="C")
    for position, levels in schema.levels:
        codes = {level: code for code, level in enumerate(levels)}
        column = table.labels.get(position, table.numbers[:, position]).tolist()
        matrix[:, position] = [codes.setdefault(label, len(codes)) for label in column]
    return matrix


def require_faithful(table: Table, matrix: Array) -> None:
    """Refuse data whose variation is lost in the cast, such as timestamps in float32."""
    source = table.numbers
    if isinstance(source, Array) or source.dtype == matrix.dtype or source.dtype.itemsize < 4:
        return
    with np.errstate(all="ignore"):
        error = np.sqrt(np.mean((source - np.asarray(matrix, float)) ** 2, axis=0))
        spread = (source - source[0].astype(float)).std(axis=0)
        lost = (error > default_tol(matrix.dtype) * spread) & (spread > 0)
    for position in sorted(set(np.flatnonzero(lost).tolist()) - table.labels.keys()):
        column = position if table.names is None else table.names[position]
        raise JKMError(
            f"Column {column!r} of `{table.name}` loses its variation when cast to "
            f"{matrix.dtype}. Subtract its offset or rescale it, or {ENABLE_FLOAT64}."
        )


def require_numeric(table: Table) -> Table:
    """Refuse labels where only numbers have a meaning."""
    if table.labels:
        raise JKMError(f"`{table.name}` holds labels, but must be numeric. One-hot encode them.")
    return table


def require_rows(tables: Sequence[Table], least: int, paired: bool = True) -> None:
    """Refuse too few rows, and unequal counts in variables that are observed together."""
    for table in tables:
        n, expected = len(table.numbers), len(tables[0].numbers)
        if paired and n != expected:
            raise JKMError(
                f"`{tables[0].name}` has {expected} rows and `{table.name}` has {n}. "
                "Pass one row for each sample in both."
            )
        if n < least:
            raise JKMError(f"`{table.name}` has too few rows ({n}). Pass at least {least}.")


def conform(table: Table, schema: Schema) -> Table:
    """Line up new data with a schema: by name if both have names, by position otherwise."""
    name, names, width = table.name, schema.names, table.numbers.shape[1]
    if names is not None and table.names is not None and table.names != names:
        if missing := [column for column in names if column not in table.names]:
            raise JKMError(f"`{name}` lacks the columns {missing}. Pass the columns {list(names)}.")
        order = [table.names.index(column) for column in names]
        labels = {i: table.labels[p] for i, p in enumerate(order) if p in table.labels}
        table = table._replace(numbers=table.numbers[:, order], labels=labels, names=names)
    elif width != schema.width and not table.ragged:
        hint = f" For a single row, pass `{name}[None]`." if table.is_vector else ""
        raise JKMError(
            f"`{name}` has {width} columns where {schema.width} are expected. "
            f"Pass an array of shape (n, {schema.width}).{hint}"
        )
    for position in table.labels.keys() - set(schema.labels):
        raise JKMError(f"`{name}` holds labels in column {position}. Pass numbers there.")
    for position, levels in schema.levels:
        if position not in table.labels and all(isinstance(level, str) for level in levels):
            raise JKMError(f"`{name}` holds numbers in column {position}. Pass labels there.")
    return table


def read_like(
    name: str,
    data: Data,
    schema: Schema,
    dtype: DTypeLike,
    read: Callable[[str, Data], Table] = read_table,
) -> Array:
    """Read new rows for a model that was fitted to data of this schema and dtype."""
    table = conform(read(name, data), schema)
    if not jnp.issubdtype(dtype, jnp.floating) and len(schema.levels) < schema.width:
        dtype = jax.dtypes.canonicalize_dtype(jnp.promote_types(dtype, table.numbers.dtype))
    return encode(table, schema, dtype)


def read_numbers(name: str, data: Data) -> tuple[Array, Table]:
    """Read a numeric table that no kernel sees directly."""
    table = require_numeric(read_table(name, data))
    matrix = encode(table, table.schema, common_dtype([natural_dtype(table, discrete=False)]))
    require_faithful(table, matrix)
    return matrix, table


def pool(x: Table, y: Table) -> Table:
    """Stack two tables of the same columns."""
    labels = {
        position: np.concatenate([column, y.labels.get(position, y.numbers[:, position])])
        for position, column in x.labels.items()
    }
    return x._replace(numbers=stack_rows(x.numbers, y.numbers), labels=labels)


def stack_rows(x: Any, y: Any) -> Any:
    """Stack two matrices. Ragged ones may differ in width, and the narrower gains zeros."""
    stack: Any = jnp if isinstance(x, Array) or isinstance(y, Array) else np
    if x.shape[1] != y.shape[1]:
        width = max(x.shape[1], y.shape[1])
        x, y = (stack.pad(a, [(0, 0), (0, width - a.shape[1])]) for a in (x, y))
    return stack.concatenate([x, y])
