"""How a record prints: its figures, and the shapes of its large arrays. Nothing is compiled."""

import collections
import dataclasses
import textwrap
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jkm.base.status import Status

WIDTH = 80
# An array or a list with more entries than this prints as its shape.
MOST_ENTRIES = 10
# Fields that never print as they are, and those of a result that are large or that repeat others.
INTERNAL = {"anchored", "schema", "shortcut", "status"}
LEFT_OUT = INTERNAL | {
    *("curve", "function", "functions", "history", "mean", "null", "offset", "offsets", "points"),
    *("basis", "key", "samples", "shifted_mean", "tol", "training"),
}
# The kernels that operators build print as the expression that built them.
_SUM, _PRODUCT, _CONSTANT, _RESTRICTED, _SPAN = (
    f"jkm.kernels.base.{name}" for name in ("Sum", "Product", "Constant", "Restricted", "Span")
)
_STATUS_NAMES = {status.value: status.name for status in Status}


def describe(record: Any) -> str:
    """Return `Name(field=value, ...)`, with a line for each field if one line is too short."""
    kind = _kind(record)
    if kind == _SUM:
        return f"{_text(record.left)} + {_text(record.right)}"
    if kind == _PRODUCT:
        # `2 * kernel` holds its scalar on the right.
        factors = sorted([record.left, record.right], key=lambda k: _kind(k) != _CONSTANT)
        return " * ".join(_operand(factor, _SUM) for factor in factors)
    if kind == _CONSTANT:
        return _text(record.value)
    if kind == _RESTRICTED:
        columns = record.columns
        picked = repr(slice(*columns.bounds)) if _kind(columns) == _SPAN else _text(list(columns))
        return f"{_operand(record.kernel, _SUM, _PRODUCT)}.on({picked})"
    # Results and operators begin with their status. What a user builds does not.
    is_outcome = [field.name for field in dataclasses.fields(record)][:1] == ["status"]
    entries = list(_figures(record) if is_outcome else _arguments(record))
    if hasattr(record, "status") and (status := _status(record.status)) != Status.OK.name:
        entries.insert(0, ("status", status))
    return _enclosed(f"{type(record).__name__}(", [f"{k}={text}" for k, text in entries], ")")


def _kind(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _operand(kernel: object, *looser: str) -> str:
    return f"({_text(kernel)})" if _kind(kernel) in looser else _text(kernel)


def _arguments(record: Any) -> Iterator[tuple[str, str]]:
    """Yield the fields of a kernel or a function that differ from their defaults."""
    for field in dataclasses.fields(record):
        text = _text(getattr(record, field.name))
        if field.name not in INTERNAL and text != _text(field.default):
            yield field.name, text


def _figures(result: Any) -> Iterator[tuple[str, str]]:
    """Yield a result's figures, and then its kernels."""
    names = [field.name for field in dataclasses.fields(result) if not field.metadata.get("static")]
    if "samples" in names:  # A covariance operator, whose `regs` has gaps.
        yield "points", _text(tuple(sample.points for sample in result.samples))
        names = ["reg"]
    # A path leaves its kernel to its best fit.
    for name in dict.fromkeys([*(n for n in names if n != "kernel"), "kernel"]):
        shown = name not in LEFT_OUT and not (name == "kernel" and "best" in names)
        if shown and (value := getattr(result, name, None)) is not None:
            yield name, _text(value)


def _status(status: Any) -> str:
    """Name one status, or count each in a batch."""
    if not _is_readable(status):
        return _text(status)
    codes = np.asarray(status)
    names = [_STATUS_NAMES.get(code, _text(code)) for code in codes.ravel().tolist()]
    if codes.ndim == 0:
        return names[0]
    counts = collections.Counter(names).most_common()
    return f"<{', '.join(f'{count} {name}' for name, count in counts)}>"


def _is_readable(value: object) -> bool:
    """Say whether this is an array of numbers that the host can copy."""
    if isinstance(value, jax.core.Tracer):
        return False
    if isinstance(value, jax.Array):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended)
        return not is_key and not value.is_deleted() and value.is_fully_addressable
    return isinstance(value, np.ndarray | np.generic)


def _text(value: Any) -> str:
    if _is_readable(value) and value.size <= MOST_ENTRIES:
        return _text(np.asarray(value).tolist())
    if isinstance(shape := getattr(value, "shape", None), tuple):
        traced = "traced " * isinstance(value, jax.core.Tracer)
        is_array = isinstance(value, np.ndarray | jax.Array | jax.ShapeDtypeStruct)
        kind = value.dtype if is_array else type(value).__name__
        return f"<{traced}{kind}[{', '.join(map(str, shape))}]>"
    if isinstance(value, list | tuple | dict) and len(value) > MOST_ENTRIES:
        return f"<{type(value).__name__} of {len(value)}>"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, tuple):
        return _enclosed("(", list(map(_text, value)), ")")
    if isinstance(value, dict):
        return _enclosed("{", [f"{key!r}: {_text(each)}" for key, each in value.items()], "}")
    if isinstance(value, float | complex):
        return f"{value:.4g}"
    return getattr(value, "__name__", None) or repr(value)


def _enclosed(opening: str, parts: list[str], closing: str) -> str:
    line = opening + ", ".join(parts) + closing
    if len(line) <= WIDTH and "\n" not in line:
        return line
    return opening + "\n" + textwrap.indent("".join(f"{p},\n" for p in parts), "    ") + closing
