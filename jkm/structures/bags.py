"""The encoded form of structured items: a row of 32-bit integers that counts an item's pieces.

A row is a sequence of slots `(tag, high, low, count)`. The tag names the counter that found the
piece, so that a sum of kernels shares one row, and `high` and `low` are the halves of its key. Each
counter also leaves an empty slot in every row, which proves that the row was encoded for it.
Padding is zeros, so rows of any width can be compared and stacked.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.arguments import as_count
from jkm.base.frames import as_frame, items_in
from jkm.base.sparse import is_sparse
from jkm.base.status import JKMError, Status
from jkm.base.tables import Data, Table
from jkm.base.tracing import is_traced
from jkm.structures.keys import Pieces, digest

WORDS = 4
# Every row is as wide as the richest item's, so one huge item among many is refused at this size.
MAX_BYTES = 2**31


class Counter(NamedTuple):
    """`find(name, items, *settings)` returns the pieces of one kind."""

    find: Callable[..., Pieces]
    settings: tuple[Any, ...]

    @property
    def tag(self) -> int:
        """A positive number that names the counter in any process."""
        text = repr((self.find.__name__, self.settings))
        return int.from_bytes(digest(text.encode())[:4], "little") >> 1 | 1


def read_bags(name: str, data: Data, counters: Sequence[Counter], slots: Any = None) -> Table:
    """Encode a collection of items, or accept rows that are encoded already."""
    is_table = isinstance(data, Array | np.ndarray) and data.ndim == 2 and data.dtype == np.int32
    if not is_table and isinstance(data, Array) and (data.ndim != 3 or is_traced(data)):
        raise JKMError(f"`{name}` is a JAX array of {data.dtype}. {Status.BAD_ENCODING.message}")
    rows = data if is_table else _encode(name, _as_items(name, data), counters, slots)
    if rows.size == 0 or rows.shape[1] % WORDS:
        raise JKMError(f"`{name}` has shape {rows.shape}. {Status.BAD_ENCODING.message}")
    return Table(name, jnp.array(rows), {}, None, False, ragged=True)


def _as_items(name: str, data: Data) -> list[Any]:
    if (frame := as_frame(name, data)) is not None:
        if (width := len(frame.columns)) != 1:
            raise JKMError(f"`{name}` has {width} columns. Pass the one with the items.")
        data = items_in(frame.columns[0])
    is_graph = hasattr(data, "adjacency") or (is_sparse(data) and data.ndim < 3)
    is_single = is_graph or isinstance(data, str | bytes | Mapping | Set)
    if is_single or not isinstance(data, Iterable) or getattr(data, "ndim", 1) == 0:
        raise JKMError(
            f"`{name}` is a single {type(data).__name__}. Pass a list with one item for each "
            f"sample, such as `[{name}]`."
        )
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,) and data.dtype.kind in "OUS":
        data = data[:, 0]
    items = list(np.asarray(data) if isinstance(data, Array) else data)
    if not items:
        raise JKMError(f"`{name}` is empty. Pass at least one item.")
    return items


def _encode(name: str, items: list[Any], counters: Sequence[Counter], slots: Any) -> np.ndarray:
    counters = sorted(set(counters), key=lambda counter: counter.tag)
    tallies = [_tally(counter.find(name, items, *counter.settings)) for counter in counters]
    sizes = [np.bincount(owner, minlength=len(items)) for owner, _, _ in tallies]
    needed = len(counters) + np.sum(sizes, axis=0)
    most = int(needed.max())
    slots = _rounded_up(most) if slots is None else as_count("slots", slots, least=most)
    if (size := 4 * WORDS * slots * len(items)) > MAX_BYTES:
        raise JKMError(
            f"`{name}[{needed.argmax()}]` has {most:,} distinct pieces, and {len(items):,} rows "
            f"of that width take {size / 2**30:.1f} GiB, above the limit of {MAX_BYTES >> 30}. "
            "Split or shorten the largest items, or pass fewer at once."
        )
    rows = np.zeros((len(items), slots, WORDS), np.int32)
    used = np.full(len(items), len(counters))
    for i, (counter, (owner, keys, counts)) in enumerate(zip(counters, tallies, strict=True)):
        rows[:, i, 0] = counter.tag
        slot = (used - np.cumsum(sizes[i]) + sizes[i])[owner] + np.arange(len(owner))
        words = np.full(len(owner), counter.tag), keys >> np.uint64(32), keys, counts
        rows[owner, slot] = np.stack([word.astype(np.int32) for word in words], axis=1)
        used += sizes[i]
    return rows.reshape(len(items), -1)


def _tally(pieces: Pieces) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct pairs of item and key, in order, and how often each occurs."""
    keys, codes = np.unique(pieces.keys, return_inverse=True)
    base = max(len(keys), 1)
    pairs, counts = np.unique(pieces.items * base + codes, return_counts=True)
    return pairs // base, keys[pairs % base], counts


def _rounded_up(slots: int) -> int:
    """Return one of a few widths, two for each doubling, since each one is a compilation."""
    step = max(2 ** (slots.bit_length() - 2), 16)
    return int(-(-slots // step) * step)


def unpack(rows: Array, counter: Counter) -> tuple[Array, Array, Array, Array]:
    """Return one counter's keys and counts, each (n, slots), and which rows were encoded for it."""
    tags, high, low, counts = (rows[:, word::WORDS] for word in range(WORDS))
    own = tags == counter.tag
    return high * own, low * own, counts * own, own.any(axis=1)
