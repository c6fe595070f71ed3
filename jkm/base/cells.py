"""What the cells of a column hold: numbers, times, labels, or something that is refused."""

import decimal
import numbers
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from jkm.base.status import JKMError
from jkm.base.times import as_times, is_time, seconds

NUMBERS = numbers.Real, decimal.Decimal, np.bool_
# Float64 holds every integer up to this size.
EXACT_INTEGERS = 2**53
# Times that span fewer of float64's steps than this are too close to be counted in seconds.
FEWEST_STEPS = 1000


class Place(NamedTuple):
    """An argument and one of its columns, by name or position. A vector's is None."""

    argument: str
    column: Hashable = None

    def error(self, cause: str, fix: str) -> JKMError:
        """Return the error that names this place."""
        where = "" if self.column is None else f" in column {self.column!r}"
        return JKMError(f"`{self.argument}` {cause}{where}. {fix}")


def _is_missing(value: Any) -> bool:
    equal = value == value  # pandas' NA answers with itself.
    return value is None or not isinstance(equal, bool | np.bool_) or not equal


def read_cells(place: Place, column: np.ndarray, categorical: bool) -> tuple[np.ndarray, str]:
    """Return a column and its kind: numbers, dates, durations, categories or other labels."""
    if column.ndim > 1:
        raise _nested(place)
    if column.dtype.kind in "mM":
        return _in_seconds(place, column), "dates" if column.dtype.kind == "M" else "durations"
    if column.dtype.kind not in "OUST":
        require_real(place, column.dtype)
        return column, "numbers"
    values = column.tolist()
    if not all(isinstance(value, Hashable) for value in values):
        raise _nested(place)
    distinct = set(values)
    if not categorical and any(map(is_time, distinct)):
        require_present(place, distinct)
        if (times := as_times(values)) is None:
            raise place.error("mixes dates or durations with other values", "Convert them all.")
        return read_cells(place, times, False)
    if not categorical and all(isinstance(value, NUMBERS) for value in distinct):
        array = np.array(values)
        if array.dtype.kind in "fO" and any(type(value) is int for value in distinct):
            require_distinct(place, column)
        return array.astype(float) if array.dtype == object else array, "numbers"
    require_present(place, distinct)
    if not categorical:
        _require_labels(place, distinct)
    return column.astype(object, copy=False), "categories" if categorical else "labels"


def _nested(place: Place) -> JKMError:
    return place.error("has nested cells", "Give each number or label a column of its own.")


def _in_seconds(place: Place, times: np.ndarray) -> np.ndarray:
    counted = seconds(times)
    close = np.ptp(counted) < FEWEST_STEPS * np.spacing(np.abs(counted).max())
    if close and len(np.unique(counted)) < len(np.unique(times)):
        raise place.error(
            "has times too close for float64 to tell apart", "Subtract the earliest from them all."
        )
    return counted


def _require_labels(place: Place, distinct: set[Any]) -> None:
    if any(isinstance(value, complex | np.complexfloating) for value in distinct):
        raise place.error("holds complex numbers", "Convert them to real numbers.")
    if any(isinstance(value, NUMBERS) and float(value) % 1 for value in distinct):
        raise place.error(
            f"mixes fractional numbers with labels such as {odd_label(distinct)!r}",
            "Drop or impute those rows, or convert the column to categories.",
        )


def odd_label(labels: Iterable[Any]) -> Any:
    """Return a label to quote in an error, if possible one that is not a number."""
    return min(labels, key=lambda label: (isinstance(label, NUMBERS), repr(label)))


def require_real(place: Place, dtype: np.dtype) -> None:
    """Refuse complex numbers and records."""
    if dtype.kind == "c" or getattr(dtype, "names", None):
        raise place.error(f"has dtype {dtype}", "Convert it to real numbers.")


def require_present(place: Place, labels: set[Any]) -> None:
    """Refuse None, NaN and their like, which would otherwise count as labels."""
    if any(map(_is_missing, labels)):
        raise place.error("has missing values (None or NaN)", "Drop or impute those rows.")


def require_distinct(place: Place, column: np.ndarray) -> None:
    """Refuse a column of integers that is about to become floats, if that would merge some."""
    floats = column.astype(float)
    if np.abs(floats).max() > EXACT_INTEGERS and len(np.unique(floats)) < len(set(column.tolist())):
        raise place.error(
            "has integers too large for float64 to tell apart",
            "Subtract their offset, or convert them to categories.",
        )
