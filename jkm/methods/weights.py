"""The reading and checking of sample weights."""

from collections.abc import Sequence

import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jkm.base.arguments import as_numbers
from jkm.base.status import Status, all_finite, unless
from jkm.base.tables import Data, Table, read_table, require_rows


def read_weights(weights: Data, tables: Sequence[Table], dtype: DTypeLike) -> Array:
    """Return one weight for each row of the tables, whose row counts must agree."""
    weights = np.ones(len(tables[0].numbers)) if weights is None else weights
    weights = as_numbers("weights", weights, dtype, (1,))
    require_rows([*tables, read_table("weights", weights)], 2)
    return weights


def weights_status(weights: Array) -> Array:
    """Check that the weights are finite and non-negative, and not all zero."""
    valid = all_finite(weights) & (weights >= 0).all() & (weights > 0).any()
    return unless(valid, Status.BAD_WEIGHTS)
