"""Dates and durations as seconds, whatever their resolution. Dates count from 1970, in UTC."""

import datetime
from typing import Any

import numpy as np

TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
SECOND = np.timedelta64(1, "s")


def seconds(times: np.ndarray) -> np.ndarray:
    """Return NumPy's dates or durations in float64, with NaN for NaT."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    # Taken apart, one instant has the same value in every resolution.
    rest = 0 if np.datetime_data(times.dtype)[0] in ("Y", "M") else (times - whole) / SECOND
    return whole.view("m8[s]") / SECOND + rest


def is_time(value: Any) -> bool:
    """Say whether an object is a date, a period, a time of day or a duration."""
    return isinstance(value, TIMES) or hasattr(value, "start_time")


def as_times(values: list[Any]) -> np.ndarray | None:
    """Return objects as NumPy's dates or durations, or None unless they are all one of the two."""
    if not all(map(is_time, values)):
        return None
    times = list(map(_as_time, values))
    return np.array(times) if len(set(map(type, times))) == 1 else None


def _as_time(value: Any) -> np.datetime64 | np.timedelta64:
    """A period stands for its start, and a time of day for the time since midnight."""
    value = getattr(value, "start_time", value)
    if hasattr(value, "to_numpy"):  # pandas keeps nanoseconds.
        return value.to_numpy()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_duration = isinstance(value, datetime.timedelta | np.timedelta64)
    return np.timedelta64(value) if is_duration else np.datetime64(value)
