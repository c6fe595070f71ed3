"""The search for the cell behind a failure.

A compiled program reports only that an argument is not finite. Each public call keeps the tables
that it reads, and looks through them if it fails, so a call that succeeds pays nothing.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jkm.base.status import ENABLE_FLOAT64, JKMError, Status
from jkm.base.tracing import is_traced

NONFINITE = Status.NONFINITE_X, Status.NONFINITE_Y, Status.NONFINITE_Z, Status.BAD_LANDMARKS
# An error lists this many further columns.
MOST_COLUMNS = 5

_TABLES = contextvars.ContextVar[list[Any]]("tables")


def remember(table: Any) -> None:
    """Keep a `Table` until the end of the public call that read it."""
    if not is_traced(table.numbers):
        _TABLES.get([]).append(table)


def naming_culprits[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Let a public function's error about NaN or infinity name the column and the row."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        token = _TABLES.set([])
        try:
            return function(*args, **kwargs)
        except JKMError as error:
            if error.status in NONFINITE and (named := _culprit(_TABLES.get())):
                raise named from None
            raise
        finally:
            _TABLES.reset(token)

    return wrapper


def _culprit(tables: list[Any]) -> JKMError | None:
    cells = [(table, np.asarray(table.numbers, float)) for table in tables]
    for table, values in cells:
        if (bad := ~np.isfinite(values)).any():
            return _error(
                table, bad, "contains NaN or infinite values", "Drop or impute those rows"
            )
    for table, values in cells:
        if (bad := np.abs(values) > np.finfo(np.float32).max).any():
            cause = "contains values that are infinite in float32"
            return _error(table, bad, cause, f"Rescale them, or {ENABLE_FLOAT64}")
    return None


def _error(table: Any, bad: np.ndarray, cause: str, fix: str) -> JKMError:
    place, *others = map(table.place, np.flatnonzero(bad.any(axis=0)).tolist())
    rows = np.flatnonzero(bad[:, bad.any(axis=0).argmax()])
    where = f"They are in {len(rows):,} of {len(bad):,} rows, first at position {rows[0]}"
    if others:
        listed = [repr(other.column) for other in others[:MOST_COLUMNS]]
        listed += ["..."] * (len(others) > MOST_COLUMNS)
        where += f", and also in the columns [{', '.join(listed)}]"
    return place.error(cause, f"{where}. {fix}.")
