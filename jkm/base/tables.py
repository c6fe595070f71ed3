"""Conversion of data as people bring it into a matrix with one row a sample."""

import collections
import dataclasses
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.cells import (
    Place,
    odd_label,
    read_cells,
    require_distinct,
    require_present,
    require_real,
)
from jkm.base.culprits import remember
from jkm.base.frames import Frame, as_frame, index_of, values_in
from jkm.base.numerals import refuse_numerals
from jkm.base.origins import Origin, is_coarse, is_fine, is_lost, origin_of, shifted
from jkm.base.precision import common_dtype, default_float, float_dtype
from jkm.base.sparse import densified
from jkm.base.status import ENABLE_FLOAT64, JKMError
from jkm.base.tracing import is_traced

# A NumPy, JAX or SciPy sparse array, a list, or a table or series of pandas, polars or Arrow.
Data: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Schema:
    """What is needed to read new rows like the fitted ones.

    `levels` pairs the position of each label column with its labels, in the order of their codes.
    `ragged` marks encoded strings, trees or graphs, whose rows are padded with zeros to any width.
    `times` pairs the position of each column of dates or durations with that word. `origins` were
    subtracted before the cast, and `fine` has the columns that float32 loses unless they are.
    """

    width: int
    names: tuple[Hashable, ...] | None = None
    levels: tuple[tuple[int, tuple[Hashable, ...]], ...] = ()
    ragged: bool = False
    times: tuple[tuple[int, str], ...] = ()
    origins: tuple[Origin, ...] = ()
    fine: tuple[int, ...] = dataclasses.field(default=(), compare=False)

    @property
    def offsets(self) -> list[float]:
        """What was subtracted from each column."""
        values = {origin.position: origin.value for origin in self.origins}
        return [values.get(position, 0) for position in range(self.width)]

    @property
    def labels(self) -> tuple[int, ...]:
        """The positions of the label columns."""
        return tuple(position for position, _ in self.levels)

    def column(self, position: int) -> Hashable:
        """Return a column's name, or its position if it has none."""
        return position if self.names is None else self.names[position]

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
    """Data split into a numeric matrix and columns of labels, whose numeric entries are zero.

    `kinds` has what `read_cells` found in the columns that did not hold plain numbers. `title`
    is the name of a series. In a pool of two samples, the second starts at the row `split`.
    `origins` and `fine` are as in `Schema`.
    """

    name: str
    numbers: Any
    labels: dict[int, np.ndarray]
    names: tuple[Hashable, ...] | None
    is_vector: bool
    ragged: bool = False
    kinds: Mapping[int, str] = {}
    title: Hashable = None
    split: int | None = None
    origins: tuple[Origin, ...] = ()
    fine: tuple[int, ...] = ()

    @property
    def schema(self) -> Schema:
        """The schema that these data define. Sorted levels do not depend on the rows' order."""
        levels = tuple((position, self.levels(position)) for position in sorted(self.labels))
        width = self.numbers.shape[1]
        return Schema(width, self.names, levels, self.ragged, self.times, self.origins, self.fine)

    @property
    def times(self) -> tuple[tuple[int, str], ...]:
        """The position and the kind of each column of dates or durations."""
        return tuple(item for item in self.kinds.items() if item[1] in ("dates", "durations"))

    def levels(self, position: int) -> tuple[Hashable, ...]:
        """Return the distinct labels of a column."""
        return tuple(sorted(set(self.labels[position].tolist()), key=repr))

    def place(self, position: int) -> Place:
        """Return a column as an error calls it."""
        column = position if self.names is None else self.names[position]
        return Place(self.name, self.title if self.is_vector else column)


Reader: TypeAlias = Callable[[str, Data, Sequence[Hashable] | None], Table]


def read_table(name: str, data: Data, wanted: Sequence[Hashable] | None = None) -> Table:
    """Bring `data` to two dimensions, with times as seconds, and find its labels.

    If it has columns of all the `wanted` names, the others are not read.
    """
    if (frame := as_frame(name, data)) is not None:
        return _read_frame(name, frame, set(wanted or ()))
    if isinstance(data, Mapping):
        raise JKMError(f"`{name}` is a dict. Pass a DataFrame, even for a single row.")
    data = densified(name, data)
    array: Any
    try:
        on_device = isinstance(data, Array) or is_traced(data)
        array = jnp.asarray(data) if on_device else np.asarray(data)
    except (TypeError, ValueError) as error:
        raise JKMError(f"`{name}` is not a table ({error}). Pass rows of equal length.") from None
    _require_shape(name, array.shape)
    if np.ma.is_masked(data):
        table = read_table(name, np.ma.getmaskarray(data))
        place = table.place(table.numbers.any(axis=0).argmax().item())
        raise place.error("has masked values", "Drop or impute those rows.")
    is_vector = array.ndim == 1
    if array.dtype.kind in "OUSTmM":
        # Read again as objects, since NumPy gives all the cells of a mixed list one type.
        cells = array if array.dtype.kind in "mM" else np.asarray(data, object)
        columns = [(column, False) for column in cells.reshape(len(array), -1).T]
        return _filled(Table(name, None, {}, None, is_vector), columns)
    require_real(Place(name), array.dtype)
    return Table(name, array[:, None] if is_vector else array, {}, None, is_vector)


def _require_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) > 2:
        raise JKMError(
            f"`{name}` has shape {shape}. Flatten each sample into a row, with "
            f"`{name}.reshape(len({name}), -1)`. For pixels, use `Gaussian(per_column=False)`."
        )
    if not shape or 0 in shape:
        raise JKMError(
            f"`{name}` has shape {shape}. Pass a table, or an (n,) or (n, d) array, with at least "
            "one row and one column."
        )


def _read_frame(name: str, frame: Frame, wanted: set[Hashable]) -> Table:
    series, names, title = frame
    if wanted and names and wanted < set(names):
        kept = [position for position, column in enumerate(names) if column in wanted]
        series, names = [series[p] for p in kept], tuple(names[p] for p in kept)
    _require_shape(name, (len(series[0]) if series else 0, len(series)))
    columns = list(map(values_in, series))
    if names is None and columns[0][0].ndim > 1:  # A series of vectors.
        return read_table(name, columns[0][0])
    return _filled(Table(name, None, {}, names, names is None, title=title), columns)


def _filled(table: Table, columns: list[tuple[np.ndarray, bool]]) -> Table:
    """Fill an empty table with columns, each of which comes with whether it is categorical."""
    labels, kinds, parts = {}, {}, []
    for position, column in enumerate(columns):
        values, kind = read_cells(table.place(position), *column)
        if kind != "numbers":
            kinds[position] = kind
        if values.dtype == object:
            labels[position], values = values, np.zeros(len(values), np.int8)
        parts.append(values)
    matrix = np.stack(parts, axis=1)
    for position, values in enumerate(parts):
        if values.dtype.kind in "iu" and matrix.dtype.kind == "f":
            require_distinct(table.place(position), values)
    return table._replace(numbers=matrix, labels=labels, kinds=kinds)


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
        return (
            shifted(table.numbers, shifts, default_float()) if shifts else table.numbers
        ).astype(dtype)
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
    if isinstance(source, Array) or source.dtype.itemsize < 4 or source.dtype == np.float32:
        return matrix, schema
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


def require_true_labels(table: Table, positions: set[int]) -> None:
    """Refuse numbers and dates that are stored as strings in these columns."""
    for position in sorted(p for p in positions if table.kinds.get(p) == "labels"):
        refuse_numerals(table.place(position), table.labels[position][: table.split])


def require_numeric(table: Table) -> Table:
    """Refuse labels where only numbers have a meaning."""
    require_true_labels(table, set(table.labels))
    for position, labels in table.labels.items():
        raise table.place(position).error(
            f"holds labels, such as {odd_label(labels)!r},",
            "It must be numeric: one-hot encode them, or drop the column.",
        )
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
    named = [column for column in names or () if isinstance(column, str)]
    if index is not None and len(index) > 1 and (fills_row or (named and named[0] in index)):
        raise JKMError(
            f"`{name}` is a Series that holds a single row, but a Series is read as a column. Pass "
            f"a table of one row, as `frame.iloc[[0]]` or `{name}.to_frame().T` gives."
        )
    if fills_row:
        raise JKMError(
            f"`{name}` has 1 columns where {width} are expected, since a vector is read as a "
            f"column. For a single row, pass `{name}[None]` or `[{name}]`."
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


def pool(x: Table, y: Table) -> Table:
    """Stack two tables of the same columns."""
    remember(x)
    remember(y)
    labels = {
        position: np.concatenate([column, y.labels.get(position, y.numbers[:, position])])
        for position, column in x.labels.items()
    }
    return x._replace(numbers=stack_rows(x.numbers, y.numbers), labels=labels, split=len(x.numbers))


def stack_rows(x: Any, y: Any) -> Any:
    """Stack two matrices. Ragged ones may differ in width, and the narrower gains zeros."""
    stack: Any = jnp if isinstance(x, Array) or isinstance(y, Array) else np
    if x.shape[1] != y.shape[1]:
        width = max(x.shape[1], y.shape[1])
        x, y = (stack.pad(a, [(0, 0), (0, width - a.shape[1])]) for a in (x, y))
    return stack.concatenate([x, y])
