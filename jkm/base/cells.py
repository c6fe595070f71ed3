"""What a column of Python objects holds: numbers, labels, or something that is refused."""

import datetime
import decimal
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np

from jkm.base.status import JKMError

NUMBERS = numbers.Real, decimal.Decimal, np.bool_
DATES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
# Float64 holds every integer up to this size.
EXACT_INTEGERS = 2**53


def _is_missing(value: Any) -> bool:
    equal = value == value  # pandas' NA answers with itself.
    return value is None or not isinstance(equal, bool | np.bool_) or not equal


def _is_date(value: Any) -> bool:
    return isinstance(value, DATES) or hasattr(value, "to_timestamp")


def numbers_in(name: str, column: np.ndarray, categorical: bool) -> np.ndarray | None:
    """Return a column of objects as numbers, or None if it holds labels."""
    values = column.tolist()
    if not all(isinstance(value, Hashable) for value in values):
        raise JKMError(f"`{name}` has nested cells. Pass one number or label in each.")
    distinct = set(values)
    if not categorical and all(isinstance(value, NUMBERS) for value in distinct):
        array = np.array(values)
        if array.dtype.kind in "fO" and any(type(value) is int for value in distinct):
            require_distinct(name, column)
        return array.astype(float) if array.dtype == object else array
    require_present(name, distinct)
    if categorical:
        return None
    if any(map(_is_date, distinct)):
        raise JKMError(f"`{name}` holds dates. Convert them to numbers, or to categories.")
    if any(isinstance(value, complex | np.complexfloating) for value in distinct):
        raise JKMError(f"`{name}` holds complex numbers. Convert them to real numbers.")
    if any(isinstance(value, NUMBERS) and float(value) % 1 for value in distinct):
        label = min((value for value in distinct if not isinstance(value, NUMBERS)), key=repr)
        raise JKMError(
            f"`{name}` mixes fractional numbers with labels such as {label!r}. Drop or impute "
            "those rows, or convert the column to categories."
        )
    return None


def require_present(name: str, labels: set[Any]) -> None:
    """Refuse None, NaN and their like, which would otherwise count as labels."""
    if any(map(_is_missing, labels)):
        raise JKMError(f"`{name}` has missing values (None or NaN). Drop or impute those rows.")


def require_distinct(name: str, column: np.ndarray) -> None:
    """Refuse a column of integers that is about to become floats, if that would merge some."""
    floats = column.astype(float)
    if np.abs(floats).max() > EXACT_INTEGERS and len(np.unique(floats)) < len(set(column.tolist())):
        raise JKMError(
            f"`{name}` has integers too large for float64 to tell apart. Subtract their offset, "
            "or convert them to categories."
        )
