"""Conversion of data as people bring it into a matrix with one row a sample."""

import collections
import dataclasses
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.cells import numbers_in, require_distinct, require_present
from jkm.base.precision import common_dtype, default_tol, float_dtype
from jkm.base.status import ENABLE_FLOAT64, JKMError
from jkm.base.tracing import is_traced

# A NumPy or JAX array, a list, or a pandas Series or DataFrame.
Data: TypeAlias = Any
# A column whose range is at most this share of its size is a constant with float64's rounding on
# it, as a total of proportions is.
CONSTANT_RANGE = 8 * float(np.finfo(np.float64).eps)
# Rows from which a column's typical spread is taken.
TYPICAL_ROWS = 1024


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
            _require_unique(self.names, [column])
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


def _require_unique(names: tuple[Hashable, ...], wanted: Sequence[Hashable]) -> None:
    counts = collections.Counter(names)
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise JKMError(f"The columns repeat the name {repeated[0]!r}. Give each its own.")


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
    if dtype.kind in "cmM" or getattr(dtype, "names", None):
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
        if (parsed := numbers_in(name, column, categorical[position])) is None:
            labels[position] = column
        columns[position] = np.zeros(len(column), np.int8) if parsed is None else parsed
    matrix = np.stack(columns, axis=1)
    for column in columns:
        if column.dtype.kind in "iu" and matrix.dtype.kind == "f":
            require_distinct(name, column)
    return Table(name, matrix, labels, names, is_vector)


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
    named = hasattr(x, "iloc") and hasattr(y, "iloc") and set(x.index) == set(y.index)
    first, second = (
        read_table(name, point.to_frame().T if named else [point])
        for name, point in (("x", x), ("y", y))
    )
    return pool(first, conform(second, first.schema))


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
    """Return a private copy of the table in `dtype`, with codes in place of its labels."""
    if isinstance(table.numbers, Array) and not schema.levels:
        return table.numbers.astype(dtype)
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
        matrix: Any = np.array(source, dtype, order="C")
    for position, levels in schema.levels:
        codes = {level: code for code, level in enumerate(levels)}
        column = table.labels.get(position, table.numbers[:, position]).tolist()
        require_present(table.name, set(column))
        matrix[:, position] = [codes.setdefault(label, len(codes)) for label in column]
    return matrix


def require_faithful(table: Table, matrix: Array) -> None:
    """Refuse data whose variation is lost in the cast, such as timestamps in float32."""
    source = table.numbers
    if isinstance(source, Array) or source.dtype == matrix.dtype or source.dtype.itemsize < 4:
        return
    with np.errstate(all="ignore"):
        # Back in the source's dtype, since large integers do not survive a float subtraction.
        cast = np.asarray(matrix).astype(source.dtype)
        moved = (np.maximum(source, cast) - np.minimum(source, cast)).astype(float)
        error = np.sqrt(np.mean(moved**2, axis=0))
        if matrix.dtype.kind == "f":  # XLA flushes smaller differences to zero.
            error = np.maximum(error, np.finfo(matrix.dtype).tiny)
        least = source.min(axis=0)
        above = (source - least).astype(float)
        noise = CONSTANT_RANGE * np.abs(least) if source.dtype.kind == "f" else 0
        lost = (error > default_tol(matrix.dtype) * above.std(axis=0)) & (above.max(axis=0) > noise)
        # A far value, such as a zero among timestamps, must not hide the loss among the others.
        some = slice(None, None, -(-len(source) // TYPICAL_ROWS))
        typical = np.median(np.abs(above[some] - np.median(above[some], axis=0)), axis=0)
        merged = np.median(moved[some], axis=0) > default_tol(matrix.dtype) * typical
        lost |= merged & (typical > noise) & (matrix.dtype.kind == "f")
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
        _require_unique(names, names)
        _require_unique(table.names, names)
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
