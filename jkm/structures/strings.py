"""The substrings of strings."""

from typing import Any

import numpy as np

from jkm.base.status import JKMError
from jkm.structures.keys import Pieces, label_keys, mix, owners


def substrings(name: str, items: list[Any], length: int) -> Pieces:
    """Return every run of `length` symbols in strings, bytes or sequences of tokens."""
    for position, item in enumerate(items):
        is_vector = isinstance(item, np.ndarray) and item.ndim == 1
        if not (is_vector or isinstance(item, str | bytes | list | tuple)):
            raise JKMError(
                f"`{name}[{position}]` is a {type(item).__name__}, not a string. Pass a string "
                "or a list of tokens for each sample, and drop missing ones."
            )
    symbols = label_keys(name, [symbol for item in items for symbol in item])
    owner = owners([len(item) for item in items])
    count = max(len(symbols) - length + 1, 0)
    keys = np.zeros(count, np.uint64)
    for offset in range(length if count else 0):
        keys = mix(keys + symbols[offset : offset + count])
    within_one_item = owner[:count] == owner[length - 1 :]
    return Pieces(owner[:count][within_one_item], keys[within_one_item])
