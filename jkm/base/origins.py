"""Columns that lie far from zero for their spread, as timestamps do, and what a cast does to them.

Throughout, `scales` has the distance over which the kernel changes in each column. It is infinite
where that follows from the data, and NaN where the result depends on the column's origin.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.typing import DTypeLike

from jkm.base.precision import default_tol, epsilon

# A column whose range is at most this share of its size is a constant with float64's rounding on
# it, as a total of proportions is.
CONSTANT_RANGE = 8 * float(np.finfo(np.float64).eps)
# Rows from which a column's typical spread is taken, and those that give a first idea of it.
TYPICAL_ROWS = 1024
GLANCED_ROWS = 64
# The multiples of this among integers are exact in a float of the same size.
EXACT_MULTIPLE = 2048


class Origin(NamedTuple):
    """The `value` that was subtracted from a column, in which differences of `scale` matter."""

    position: int
    value: float
    scale: float


def rounding(size: Any, dtype: DTypeLike) -> Any:
    """Return the typical error of a cast, for numbers of this size."""
    return abs(size) * epsilon(dtype) / 4


def _middle(rows: np.ndarray) -> np.ndarray:
    """Return each column's upper median, which is one of its values."""
    return np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2]


def is_coarse(source: np.ndarray, dtype: DTypeLike, scales: np.ndarray) -> np.ndarray:
    """Say for each column whether the dtype's numbers around it lie too far apart."""
    some = source[:: -(-len(source) // GLANCED_ROWS)]
    with np.errstate(all="ignore"):
        least = some.min(axis=0).astype(float)
        size, reach = np.abs(least), some.max(axis=0) - least
        spread = np.fmin(np.where(reach > CONSTANT_RANGE * size, reach / 4, np.inf), scales)
        return (size > 4 * reach) & (rounding(size, dtype) > default_tol(dtype) * spread)


def is_lost(source: np.ndarray, matrix: np.ndarray, scales: Any = np.inf) -> np.ndarray:
    """Say for each column whether its cast, `matrix`, has moved it by too much of its spread."""
    if source.dtype == matrix.dtype:
        return np.zeros(source.shape[1], bool)
    tol = default_tol(matrix.dtype)
    with np.errstate(all="ignore"):
        # Back in the source's dtype, since large integers do not survive a float subtraction.
        cast = matrix.astype(source.dtype)
        moved = (np.maximum(source, cast) - np.minimum(source, cast)).astype(float)
        error = np.sqrt(np.mean(moved**2, axis=0))
        if matrix.dtype.kind == "f":  # XLA flushes smaller differences to zero.
            error = np.maximum(error, np.finfo(matrix.dtype).tiny)
        least = source.min(axis=0)
        above = (source - least).astype(float)
        noise = CONSTANT_RANGE * np.abs(least) if source.dtype.kind == "f" else 0
        lost = (error > tol * above.std(axis=0)) & (above.max(axis=0) > noise)
        # A far value, such as a zero among timestamps, must not hide the loss among the others.
        some = slice(None, None, -(-len(source) // TYPICAL_ROWS))
        typical = _middle(np.abs(above[some] - _middle(above[some])))
        merged = (_middle(moved[some]) > tol * typical) & (typical > noise)
        if matrix.dtype.kind == "f":
            lost |= merged | _is_flushed(above[some], float(np.finfo(matrix.dtype).tiny))
        return lost | (error > tol * scales)


def _is_flushed(above: np.ndarray, tiny: float) -> np.ndarray:
    """Say whether most of a minute column's variation lies below the dtype's least number."""
    gaps = np.abs(above - _middle(above))
    flushed = ((gaps > 0) & (gaps < tiny)).sum(axis=0)
    return (flushed > (gaps >= tiny).sum(axis=0)) & (gaps.max(axis=0) < tiny**0.5)


def is_fine(source: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Say for each column whether it is far from zero, and float32 would lose its variation."""
    fine = is_coarse(source, np.float32, scales)
    if fine.any():
        with np.errstate(over="ignore"):
            fine[fine] = is_lost(source[:, fine], source[:, fine].astype(np.float32), scales[fine])
    return fine


def origin_of(source: np.ndarray, position: int, scale: float) -> Origin:
    """Return a column's middle value as its origin. An integer stays one, and so stays exact."""
    column = source[:, position]
    value = _middle(column).item()
    if not np.isfinite(scale):
        with np.errstate(all="ignore"):
            scale = shifted(column, [-value], np.float64).std()
    return Origin(position, value, float(scale))


def shifted(x: Any, shifts: Sequence[float], dtype: Any) -> Any:
    """Return `x + shifts` in `dtype`, with neither rounded to it first. x is NumPy's or JAX's."""
    low = x % EXACT_MULTIPLE if x.dtype.kind in "iu" and x.dtype.itemsize >= 4 else 0
    head = np.array(shifts, dtype)
    tail = np.array([s - type(s)(h) for s, h in zip(shifts, head, strict=True)], dtype)
    return ((x - low).astype(dtype) + head) + (low + tail)
