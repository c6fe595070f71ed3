"""SciPy's sparse matrices and arrays, which are read as dense ones."""

import math
from typing import Any

from jkm.base.resources import Cost

# The conversion of a table and its checks hold about this many copies of it at one time.
COPIES = 6


def is_sparse(data: Any) -> bool:
    """Say whether this is a sparse matrix or array, without importing SciPy."""
    return hasattr(data, "toarray")


def densified(name: str, data: Any) -> Any:
    """Return sparse data as a NumPy array, if the budget allows it, and other data as they are."""
    if not is_sparse(data):
        return data
    Cost(COPIES * math.prod(data.shape) * max(data.dtype.itemsize, 4)).require(
        data.shape[0],
        f"`{name}` is sparse, of shape {data.shape}, and is read as a dense array. Drop its rare "
        "columns, or reduce them first with a truncated SVD.",
    )
    return data.toarray()
