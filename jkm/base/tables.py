"""Conversion of data as people bring it into a matrix with one row a sample."""

import collections
import dataclasses
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.cells import (
    Place,
    odd_label,
    read_cells,
    require_distinct,
    require_real,
)
from jkm.base.culprits import remember
from jkm.base.frames import Frame, as_frame, values_in
from jkm.base.numerals import refuse_numerals
from jkm.base.origins import Origin
from jkm.base.sparse import densified
from jkm.base.status import JKMError
from jkm.base.tracing import is_traced

# A NumPy, JAX or SciPy sparse array, a list, or a table or series of pandas, polars or Arrow.
type Data = Any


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
            require_unique(self.names, [column])
            return self.names.index(column)
        names = "" if self.names is None else f", or a name from {list(self.names)}"
        raise JKMError(f"There is no column {column!r}. Pass a position below {self.width}{names}.")

    def select(self, positions: Sequence[int]) -> Schema:
        """Return the schema of some of the columns."""
        levels = dict(self.levels)
        return Schema(
            len(positions),
            None if self.names is None else tuple(self.names[p] for p in positions),
            tuple((i, levels[p]) for i, p in enumerate(positions) if p in levels),
        )


def require_unique(names: tuple[Hashable, ...], wanted: Sequence[Hashable]) -> None:
    """Refuse to look up a name that several columns have."""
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
