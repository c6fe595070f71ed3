"""64-bit keys for labels and their combinations.

A key depends on its piece alone, in any process. So there is no vocabulary, and items that were
encoded apart can be compared. Among p distinct pieces two share a key with probability p²/2⁶⁵.
"""

import hashlib
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jkm.base.status import JKMError


class Pieces(NamedTuple):
    """One entry for each occurrence of a piece: the position of its item, and its key."""

    items: np.ndarray
    keys: np.ndarray


def digest(data: bytes) -> bytes:
    """Return the eight bytes of a key."""
    return hashlib.blake2b(data, digest_size=8).digest()


def as_keys(digests: Sequence[bytes]) -> np.ndarray:
    """Return digests as unsigned integers."""
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def mix(keys: np.ndarray) -> np.ndarray:
    """Scramble keys one to one, with the SplitMix64 generator's step."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def label_digest(name: str, label: Any) -> bytes:
    """Return a label's digest. Labels that are equal in Python, like 1 and 1.0, share it."""
    parts = label if isinstance(label, tuple) else (label,)
    return digest(repr((isinstance(label, tuple), [_plain(name, p) for p in parts])).encode())


def _plain(name: str, label: Any) -> str | bytes | int | float:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str | bytes):
        return label[:]
    if label is None or (isinstance(label, numbers.Real) and label != label):
        raise JKMError(f"`{name}` has a missing label (None or NaN). Replace it with a symbol.")
    if isinstance(label, numbers.Integral):
        return int(label)
    if isinstance(label, numbers.Real):
        return int(float(label)) if float(label).is_integer() else float(label)
    raise JKMError(
        f"`{name}` has a label of type {type(label).__name__}. Use strings, numbers or flat "
        "tuples of them."
    )


def label_keys(name: str, labels: Sequence[Any]) -> np.ndarray:
    """Return the key of each label."""
    try:
        digests = {label: label_digest(name, label) for label in set(labels)}
    except TypeError as error:
        raise JKMError(f"`{name}` has a bad label ({error}). Use strings or numbers.") from None
    return as_keys([digests[label] for label in labels])


def owners(sizes: Sequence[int]) -> np.ndarray:
    """Return the position of the item that each element belongs to, for items of these sizes."""
    return np.repeat(np.arange(len(sizes)), sizes)
